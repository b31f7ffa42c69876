"""The search result type."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from ticketsearch.models.ticket import FIELDS, Ticket


@dataclass(frozen=True)
class Hit:
    """A matching ticket and the components of its score. None of them is a probability."""

    ticket: Ticket
    # The sort key. In hybrid mode: the cosine plus the bonuses, minus the penalties.
    score: float
    # Exact. None when the query or the ticket has no vector.
    cosine: float | None
    # BM25 as a fraction of the query's maximum, from 0 to 1.
    keyword_match: float
    keyword_bonus: float
    age_penalty: float
    # Whether the ticket is significantly closer to the query than unrelated tickets are.
    strong: bool
    # Compensation for the keywords that a ticket in the other language cannot match.
    language_bonus: float = 0.0
    rerank_bonus: float = 0.0
    # Whether the resolution says what was done.
    has_fix: bool = False
    # With distinct_fixes, the other matching tickets with this fix, best first; otherwise empty.
    same_fix_ids: list[str] = field(default_factory=list, hash=False)
    # Puts a ticket without a fix below the relevant ones that have one.
    fix_penalty: float = 0.0
    # Raises a ticket to the score of a match that was closed as its duplicate.
    duplicate_bonus: float = 0.0
    # From the votes on this ticket for similar queries; negative if they are against it.
    vote_bonus: float = 0.0

    @classmethod
    def from_row(cls, row: Mapping[Any, Any]) -> Self:
        """Build a hit from a row with the columns of the SQL type `ticketsearch.hit`."""
        return cls(Ticket.from_row(row), **{name: row[name] for name in row if name not in FIELDS})

    def to_dict(self) -> dict[str, Any]:
        """Return the ticket's fields and the score components as JSON values."""
        components = dict(vars(self))
        return {**components.pop("ticket").to_dict(), **components}
