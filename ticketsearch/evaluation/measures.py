"""Retrieval measures as trec_eval defines them, and the evaluation of labelled queries."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Unpack

from ticketsearch.errors import InputError
from ticketsearch.evaluation.intervals import Interval, compute_interval, compute_paired_p_value
from ticketsearch.repositories.labels import Qrels, Query
from ticketsearch.repositories.search_options import SearchOptions
from ticketsearch.repositories.tickets import TicketRepository
from ticketsearch.vectors import validate_k

DEPTH = 10  # the minimum number of hits retrieved for each query
_MEASURE_PATTERN = re.compile(r"(P|Success|R|nDCG|Judged)@([1-9][0-9]*)|MRR")


def compute_measure(name: str, ranked_ids: Sequence[str], labels: Mapping[str, int]) -> float:
    """Return one query's value of a measure.

    Args:
        name: P@k, Success@k, R@k, nDCG@k, Judged@k or MRR.
        ranked_ids: The ids of the hits, best first.
        labels: Relevance by ticket id. A ticket without a label counts as not relevant.

    Raises:
        InputError: name is not a known measure.
    """
    if not _MEASURE_PATTERN.fullmatch(name):
        raise InputError(f"measure must be P@k, Success@k, R@k, nDCG@k, Judged@k or MRR; got {name!r:.40}.")
    kind, _, depth = name.partition("@")
    k = int(depth or len(ranked_ids))
    gains = [max(labels.get(ticket_id, 0), 0) for ticket_id in ranked_ids[:k]]
    ideal_gains = sorted((relevance for relevance in labels.values() if relevance > 0), reverse=True)
    relevant_count = sum(gain > 0 for gain in gains)
    if kind == "Judged":
        return sum(ticket_id in labels for ticket_id in ranked_ids[:k]) / max(len(gains), 1)
    if not relevant_count:
        return 0.0
    match kind:
        case "P":
            return relevant_count / k
        case "Success":
            return 1.0
        case "R":
            return relevant_count / len(ideal_gains)
        case "MRR":
            return next(1 / rank for rank, gain in enumerate(gains, 1) if gain)
        case _:
            return _compute_dcg(gains) / _compute_dcg(ideal_gains[:k])


@dataclass(frozen=True)
class Evaluation:
    """The hits of labelled queries, from which any measure can be computed.

    Attributes:
        queries: The queries that have labels.
        qrels: Relevance by query id and ticket id.
        hits: The ranked ticket ids by query id, to a depth of max(k, 10).
        k: An additional depth to report.
        missing: The number of relevant tickets that are not in the database.
    """

    queries: list[Query]
    qrels: Qrels
    hits: dict[str, list[str]]
    k: int = DEPTH
    missing: int = 0

    @property
    def names(self) -> list[str]:
        """The names of the measures that reports show."""
        depths = {"nDCG": {DEPTH}, "P": {1, 3, 5, DEPTH}, "Success": {1, 3, 5, DEPTH}, "R": {DEPTH}}
        names = [f"{kind}@{k}" for kind, defaults in depths.items() for k in sorted({*defaults, self.k})]
        return [*names, "MRR", f"Judged@{self.k}"]

    @property
    def unjudged(self) -> int:
        """The number of top-k hits that have no label."""
        return sum(
            ticket_id not in self.qrels[query_id]
            for query_id, ticket_ids in self.hits.items()
            for ticket_id in ticket_ids[: self.k]
        )

    def get_values(self, name: str) -> list[float]:
        """Return each query's value of the measure name.

        Raises:
            InputError: name is unknown, or its depth exceeds the number of hits retrieved.
        """
        values = [compute_measure(name, self.hits[query.id], self.qrels[query.id]) for query in self.queries]
        if int(name.partition("@")[2] or 0) > (depth := max(self.k, DEPTH)):
            raise InputError(f"{name} exceeds the evaluation depth of {depth}; evaluate with a larger k.")
        return values

    def measure(self, name: str) -> Interval:
        """Return the mean of the measure name, with its 95% interval."""
        return compute_interval(self.get_values(name))

    def compare(self, other: Evaluation, name: str = "nDCG@10") -> tuple[Interval, float]:
        """Return the mean of other minus self on the measure name, and the p value of a paired test.

        Raises:
            InputError: other evaluates different queries.
        """
        if self.queries != other.queries:
            raise InputError("other must be an evaluation of the same queries.")
        differences = [
            new - old for old, new in zip(self.get_values(name), other.get_values(name), strict=True)
        ]
        return compute_interval(differences, minimum=-1), compute_paired_p_value(differences)

    def find_worst_queries(self, count: int, name: str = "nDCG@10") -> list[tuple[Query, float]]:
        """Return the count queries that score lowest on the measure name, with their values."""
        return sorted(zip(self.queries, self.get_values(name), strict=True), key=lambda pair: pair[1])[:count]


def evaluate(
    tickets: TicketRepository,
    queries: Iterable[Query],
    qrels: Qrels,
    k: int = DEPTH,
    *,
    progress: Callable[[int], object] = lambda _: None,
    **options: Unpack[SearchOptions],
) -> Evaluation:
    """Search for each labelled query, as of the query's creation time.

    Args:
        tickets: The repository to search.
        queries: The queries; those without a label are skipped.
        qrels: Relevance by query id and ticket id.
        k: An additional depth to report.
        progress: Called with 1 after each query.
        options: Passed to `TicketRepository.search`.

    Raises:
        InputError: No query has a label, or two have the same id.
    """
    depth = max(validate_k(k), DEPTH)
    labelled_queries = filter_labelled_queries(queries, qrels)
    hits = {}
    for query in labelled_queries:
        hits[query.id] = [hit.ticket.id for hit in query.search(tickets, depth, **options)]
        progress(1)
    relevant_ids = {
        ticket_id
        for query in labelled_queries
        for ticket_id, relevance in qrels[query.id].items()
        if relevance > 0
    }
    missing_ids = relevant_ids - tickets.get_many(relevant_ids).keys()
    return Evaluation(labelled_queries, qrels, hits, k, len(missing_ids))


def filter_labelled_queries(queries: Iterable[Query], qrels: Qrels) -> list[Query]:
    """Return the queries that have a label in qrels.

    Raises:
        InputError: There are none, or two have the same id.
    """
    if not (labelled_queries := [query for query in queries if qrels.get(query.id)]):
        raise InputError(
            "No query has a label. Pass files whose query ids match, or judge hits with `ticketsearch label`."
        )
    if len({query.id for query in labelled_queries}) < len(labelled_queries):
        raise InputError("Two queries have the same id.")
    return labelled_queries


def _compute_dcg(gains: Sequence[int]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))
