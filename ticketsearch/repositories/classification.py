"""Category suggestions by a weighted vote of the nearest tickets."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ticketsearch.models.hit import Hit


@dataclass(frozen=True)
class Suggestion:
    """A category, with the hits that voted for it."""

    category: str
    share: float  # of the vote; not a probability
    voters: list[Hit]

    def to_dict(self) -> dict[str, Any]:
        return {
            "category": self.category,
            "share": self.share,
            "voters": [hit.to_dict() for hit in self.voters],
        }


def suggest_categories(hits: Sequence[Hit]) -> list[Suggestion]:
    """Return the categories of hits, best first. Votes are weighted by rank, which suits every model."""
    votes: dict[str, float] = defaultdict(float)
    voters = defaultdict(list)
    for rank, hit in enumerate(hits, 1):
        if (category := hit.ticket.category) and not category.isspace():
            votes[category] += 1 / (rank + 2)
            voters[category].append(hit)
    total = sum(votes.values())
    suggestions = [Suggestion(name, votes[name] / total, voters[name]) for name in votes]
    return sorted(suggestions, key=lambda suggestion: -suggestion.share)
