"""Grid search for the keyword and age weights, cross-validated on a helpdesk's own labels."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Unpack

import numpy as np
from sqlalchemy.orm import Session

from ticketsearch.errors import InputError
from ticketsearch.evaluation.intervals import compute_paired_p_value
from ticketsearch.evaluation.measures import DEPTH, compute_measure, filter_labelled_queries
from ticketsearch.models import Hit
from ticketsearch.repositories.labels import Qrels, Query
from ticketsearch.repositories.ranking import RankingRepository, Weights
from ticketsearch.repositories.search_options import SearchOptions
from ticketsearch.repositories.tickets import TicketRepository
from ticketsearch.vectors import Vectors

FOLD_COUNT = 5
KEYWORD_WEIGHTS = (0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.35, 0.5, 0.7, 1, 1.5)
AGE_WEIGHTS = (0, 0.0025, 0.005, 0.0075, 0.01, 0.0125, 0.015, 0.02, 0.03)
# Each query is searched with both of these; the grid then reorders the union of the hits.
PROBE_WEIGHTS = (Weights(0.1, 0.002), Weights(0.7, 0.02))
CANDIDATES_PER_PROBE = 50
# The test is two-sided, so the false positive rate for an improvement is 5%.
SIGNIFICANCE_LEVEL = 0.1


@dataclass(frozen=True)
class Tuning:
    """The result of `tune`.

    Attributes:
        current: The weights stored before tuning.
        fitted: The weights that score best on all queries.
        before: nDCG@10 with the current weights.
        after: Cross-validated nDCG@10 of fitting.
        p: The p value of the difference.
        queries: The number of labelled queries.
        better: Whether the improvement is significant.
        stored: Whether the fitted weights were stored.
    """

    current: Weights
    fitted: Weights
    before: float
    after: float
    p: float
    queries: int
    better: bool
    stored: bool


def tune(
    tickets: TicketRepository,
    queries: Iterable[Query],
    qrels: Qrels,
    *,
    store: bool = True,
    progress: Callable[[int], object] = lambda _: None,
    **options: Unpack[SearchOptions],
) -> Tuning:
    """Fit the weights by grid search, and store them if they are significantly better on held-out queries.

    Args:
        tickets: The repository to search.
        queries: The queries; those without a label are skipped.
        qrels: Relevance by query id and ticket id.
        store: If false, only report.
        progress: Called with 1 after each query.
        options: Passed to `TicketRepository.search`.

    Raises:
        InputError: The mode is not hybrid, rerank is set, fewer than five queries have labels, or the
            model is external.
    """
    if (options.get("mode") or "hybrid") != "hybrid" or options.get("rerank"):
        raise InputError("Tuning requires mode='hybrid' and rerank=False.")
    labelled_queries = filter_labelled_queries(queries, qrels)
    if (query_count := len(labelled_queries)) < FOLD_COUNT:
        raise InputError(f"Tuning requires at least {FOLD_COUNT} labelled queries; got {query_count}.")
    if not tickets.current_model().embeds:
        raise InputError("Tuning embeds the queries, which an external model cannot do.")
    ranking = RankingRepository(tickets.session)
    current = ranking.get_weights()
    grid = [current, *(Weights(*pair) for pair in product(KEYWORD_WEIGHTS, AGE_WEIGHTS))]
    # argmax returns the first maximum, so ties resolve to the weights nearest the current ones.
    grid.sort(key=lambda weights: _compute_distance(weights, current))

    ndcg = np.empty((query_count, len(grid)))
    vectors = []
    for index, query in enumerate(labelled_queries):
        vectors.append(tickets.embed(query.text))
        ndcg[index] = _estimate_grid_ndcg(tickets, query, vectors[index], qrels[query.id], grid, options)
        progress(1)
    folds = np.random.default_rng(0).permutation(query_count) % FOLD_COUNT
    best_by_fold = np.array([ndcg[folds != fold].mean(axis=0).argmax() for fold in range(FOLD_COUNT)])
    # The grid only chooses. The reported values come from real searches.
    before, after = np.array(
        [
            [
                _measure_ndcg(tickets, query, vector, qrels[query.id], weights, options)
                for weights in (current, grid[best])
            ]
            for query, vector, best in zip(labelled_queries, vectors, best_by_fold[folds], strict=True)
        ]
    ).T

    fitted = grid[ndcg.mean(axis=0).argmax()]
    p_value = compute_paired_p_value(after - before)
    better = bool(after.mean() > before.mean()) and p_value <= SIGNIFICANCE_LEVEL and fitted != current
    if better and store:
        ranking.set_weights(fitted)
    return Tuning(
        current=current,
        fitted=fitted,
        before=float(before.mean()),
        after=float(after.mean()),
        p=p_value,
        queries=query_count,
        better=better,
        stored=better and store,
    )


def reset_weights(session: Session) -> None:
    """Restore the default weights in the session's transaction."""
    RankingRepository(session).reset_weights()


def _compute_distance(first: Weights, second: Weights) -> float:
    """Return the L1 distance, with age_weight scaled by the ratio of the two defaults."""
    return abs(first.keyword_weight - second.keyword_weight) + 25 * abs(first.age_weight - second.age_weight)


def _search_with_weights(
    tickets: TicketRepository, query: Query, vector: Vectors, k: int, weights: Weights, options: SearchOptions
) -> list[Hit]:
    options = {**options, "keyword_weight": weights.keyword_weight, "age_weight": weights.age_weight}
    return query.search(tickets, k, vector, **options)


def _measure_ndcg(
    tickets: TicketRepository,
    query: Query,
    vector: Vectors,
    labels: Mapping[str, int],
    weights: Weights,
    options: SearchOptions,
) -> float:
    hits = _search_with_weights(tickets, query, vector, DEPTH, weights, options)
    return compute_measure("nDCG@10", [hit.ticket.id for hit in hits], labels)


def _estimate_grid_ndcg(
    tickets: TicketRepository,
    query: Query,
    vector: Vectors,
    labels: Mapping[str, int],
    grid: list[Weights],
    options: SearchOptions,
) -> list[float]:
    """Return the query's nDCG@10 at each grid point.

    A score is nearly linear in the weights: the adjustments for fixes and exact matches are not.
    """
    coefficients = {}
    for probe in PROBE_WEIGHTS:
        for hit in _search_with_weights(tickets, query, vector, CANDIDATES_PER_PROBE, probe, options):
            coefficients[hit.ticket.id] = (
                hit.score - hit.keyword_bonus - hit.language_bonus + hit.age_penalty,
                (hit.keyword_bonus + hit.language_bonus) / probe.keyword_weight,
                -hit.age_penalty / probe.age_weight,
            )
    ticket_ids = sorted(coefficients)
    points = np.array([(1, weights.keyword_weight, weights.age_weight) for weights in grid])
    scores = points @ np.array([coefficients[ticket_id] for ticket_id in ticket_ids]).reshape(-1, 3).T
    rankings = np.argsort(-scores, axis=1, kind="stable")[:, :DEPTH]
    return [compute_measure("nDCG@10", [ticket_ids[index] for index in row], labels) for row in rankings]
