"""A representative title for each group of tickets."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

import numpy as np

from ticketsearch.models import Ticket
from ticketsearch.repositories.tickets import TicketRepository
from ticketsearch.trends.similarity import Indexes, Points

MAX_CANDIDATES = 7
TICKETS_PER_CANDIDATE = 5
MAX_DESCRIPTION_LENGTH = 3000
MAX_TITLE_LENGTH = 120


def sort_by_centrality(points: Points, ids: Sequence[str], members: Indexes) -> list[str]:
    """Return the ids of `members`, starting with the one most similar to the others."""
    vectors = points.dense[members]
    return [ids[index] for index in members[np.argsort(-(vectors @ vectors.mean(axis=0)), kind="stable")]]


def choose_titles(tickets: TicketRepository, groups: Sequence[Sequence[str]]) -> list[str]:
    """Return the commonest cleaned, masked title among the first ids of each of `groups`.

    A ticket whose title is missing or generic is represented by the first line of its description.
    """
    candidate_ids = [
        group[: min(len(group) // TICKETS_PER_CANDIDATE + 1, MAX_CANDIDATES)] for group in groups
    ]
    stored = tickets.get_many(ticket_id for ids in candidate_ids for ticket_id in ids)
    candidates = [[stored[ticket_id] for ticket_id in ids if ticket_id in stored] for ids in candidate_ids]
    problems = iter(tickets.extract_problems(_truncate(ticket) for group in candidates for ticket in group))
    titles = []
    for group in candidates:
        counts = Counter(
            (problem.title or problem.description).strip().partition("\n")[0]
            for problem in islice(problems, len(group))
        )
        title = max(counts, key=counts.__getitem__, default="")
        titles.append(title if len(title) <= MAX_TITLE_LENGTH else title[: MAX_TITLE_LENGTH - 1] + "…")
    return titles


def _truncate(ticket: Ticket) -> Ticket:
    description = (ticket.description or "")[:MAX_DESCRIPTION_LENGTH]
    return Ticket(id=ticket.id, status=ticket.status, title=ticket.title, description=description)
