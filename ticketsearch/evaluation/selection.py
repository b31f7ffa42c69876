"""Choosing the stored queries whose labels are complete enough to measure precision."""

from typing import Unpack

from ticketsearch.repositories.labels import LabelRepository, Qrels, Query
from ticketsearch.repositories.search_options import SearchOptions
from ticketsearch.repositories.tickets import TicketRepository

JUDGED_DEPTH = 3


def select_measurable_queries(
    tickets: TicketRepository, qrels: Qrels, max_searches: int, **options: Unpack[SearchOptions]
) -> list[Query]:
    """Return the labelled queries that were pooled, then those whose first JUDGED_DEPTH hits are all judged.

    A vote cast while searching leaves the other hits unjudged, and may depend on filters that are not
    stored, so its query would only lower every measure.

    Args:
        tickets: The repository to search.
        qrels: The stored labels.
        max_searches: The maximum number of queries, among those not pooled, whose hits are checked.
        options: Passed to `TicketRepository.search`.
    """
    labels = LabelRepository(tickets.session)
    pooled_ids = labels.get_pooled_query_ids()
    queries = [query for query in labels.queries() if query.id in qrels]
    candidates = [
        query for query in queries if query.id not in pooled_ids and len(qrels[query.id]) >= JUDGED_DEPTH
    ]
    return [query for query in queries if query.id in pooled_ids] + [
        query
        for query in candidates[:max_searches]
        if all(hit.ticket.id in qrels[query.id] for hit in query.search(tickets, JUDGED_DEPTH, **options))
    ]
