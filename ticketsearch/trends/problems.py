"""The recurring problems of a collection, with their trends and fixes."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement

from ticketsearch.repositories import fixes
from ticketsearch.repositories.embedding_models import get_stored_model
from ticketsearch.repositories.features import build_conditions, read_features
from ticketsearch.repositories.masking import mask_texts
from ticketsearch.repositories.tickets import TicketRepository, get_connection
from ticketsearch.text.markup import render_markup
from ticketsearch.trends.clustering import cluster_points
from ticketsearch.trends.similarity import SimilarityWeights, build_points
from ticketsearch.trends.titles import choose_titles, sort_by_centrality
from ticketsearch.vectors import validate_k

WEIGHTS = SimilarityWeights(vector=0.4, keywords=0.6, fix=0.2, category=0.1)
MIN_SIMILARITY = 0.14
MAX_FIXES = 3
MAX_MARKUP_LENGTH = 2000
MAX_RESOLUTION_LENGTH = 300
MAX_PLOT_MONTHS = 24


@dataclass(frozen=True, kw_only=True)
class Fix:
    """One way in which a problem was solved."""

    resolution: str  # a masked excerpt from the ticket `source_id`
    source_id: str
    is_internal: bool  # whether the resolution is an agents-only note
    count: int
    ticket_ids: list[str]


@dataclass(frozen=True, kw_only=True)
class RecurringProblem:
    """Two or more tickets about one problem."""

    title: str
    count: int
    open_count: int
    share_without_fix: float | None  # of the closed tickets; None if all are open
    monthly_counts: dict[str, int]  # by "YYYY-MM" in UTC, omitting empty months and undated tickets
    fixes: list[Fix]  # commonest first
    ticket_ids: list[str]  # most typical first

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values."""
        return asdict(self)


def find_problems(
    tickets: TicketRepository,
    k: int | None = None,
    *,
    after: date | str | None = None,
    before: date | str | None = None,
    category: str | Iterable[str] | None = None,
    where: ColumnElement[bool] | None = None,
) -> list[RecurringProblem]:
    """Group the tickets of any status by their problem, and return the groups, largest first.

    It runs no model, and omits tickets that have no vector yet.

    Args:
        k: The maximum number of problems; None for all.
        after, before, category, where: As in `TicketRepository.search`.

    Raises:
        InputError: An argument is invalid.
    """
    k = None if k is None else validate_k(k)
    conditions = build_conditions(after=after, before=before, category=category, where=where)
    connection = get_connection(tickets.session)
    features = read_features(connection, get_stored_model(tickets.current_model()).id, conditions)
    if features is None:
        return []
    points = build_points(features, WEIGHTS)
    clusters = [cluster for cluster in cluster_points(points, MIN_SIMILARITY) if len(cluster) > 1]
    clusters = sorted(clusters, key=lambda cluster: (-len(cluster), cluster[0]))[:k]
    groups = [sort_by_centrality(points, features.ids, cluster) for cluster in clusters]
    closed_ids = {
        features.ids[index] for cluster in clusters for index in cluster[features.is_closed[cluster]]
    }
    sources = fixes.read_fix_sources(connection, list(closed_ids))
    common_fixes = _describe_fixes(
        tickets, fixes.group_by_fix(connection, groups, sources, MAX_FIXES), sources
    )
    problems = []
    for cluster, ids, title, problem_fixes in zip(
        clusters, groups, choose_titles(tickets, groups), common_fixes, strict=True
    ):
        lacks_fix = [ticket_id not in sources for ticket_id in ids if ticket_id in closed_ids]
        problems.append(
            RecurringProblem(
                title=title,
                count=len(ids),
                open_count=len(ids) - len(lacks_fix),
                share_without_fix=sum(lacks_fix) / len(lacks_fix) if lacks_fix else None,
                monthly_counts=_count_by_month(features.timestamps[cluster]),
                fixes=problem_fixes,
                ticket_ids=ids,
            )
        )
    return problems


def list_plot_months(problems: Sequence[RecurringProblem]) -> list[str]:
    """Return a common axis for `problems`: consecutive months up to their latest, but no future one."""
    months = np.array([month for problem in problems for month in problem.monthly_counts], "datetime64[M]")
    if not len(months := months[months <= np.datetime64("now", "M")]):
        return []
    return list(map(str, np.arange(months.min(), months.max() + np.timedelta64(1, "M"))[-MAX_PLOT_MONTHS:]))


def _count_by_month(timestamps: NDArray[np.float64]) -> dict[str, int]:
    times = np.floor(timestamps[~np.isnan(timestamps)]).astype("datetime64[s]")
    months, counts = np.unique(times.astype("datetime64[M]"), return_counts=True)
    return dict(zip(map(str, months), counts.tolist(), strict=True))


def _describe_fixes(
    tickets: TicketRepository, groups: list[list[list[str]]], sources: dict[str, fixes.FixSource]
) -> list[list[Fix]]:
    stored = tickets.get_many({sources[ids[0]].ticket_id for group in groups for ids in group})
    resolutions = [(ticket.resolution or "")[:MAX_MARKUP_LENGTH] for ticket in stored.values()]
    masked = dict(zip(stored, mask_texts(tickets.session, resolutions), strict=True))

    def describe_fix(ids: list[str], source_id: str) -> Fix:
        text = " ".join(render_markup(masked[source_id]).split())
        return Fix(
            resolution=text
            if len(text) <= MAX_RESOLUTION_LENGTH
            else text[: MAX_RESOLUTION_LENGTH - 1] + "…",
            source_id=source_id,
            is_internal=stored[source_id].attributes.get("resolution_internal") is True,
            count=len(ids),
            ticket_ids=ids,
        )

    return [
        [describe_fix(ids, source_id) for ids in group if (source_id := sources[ids[0]].ticket_id) in stored]
        for group in groups
    ]
