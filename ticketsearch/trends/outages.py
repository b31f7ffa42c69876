"""Current outages, and whether a query describes one."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sqlalchemy import ColumnElement

from ticketsearch.errors import InputError
from ticketsearch.models.hit import Hit
from ticketsearch.models.ticket import parse_utc_time
from ticketsearch.repositories import features
from ticketsearch.repositories.embedding_models import get_stored_model
from ticketsearch.repositories.search_options import Mode
from ticketsearch.repositories.tickets import TicketRepository, get_connection
from ticketsearch.trends.constants import HISTORY_DAYS, MIN_OUTAGE_SIZE, WINDOW_HOURS
lazy from ticketsearch.trends import bursts, similarity, titles

MAX_WINDOW = timedelta(hours=max(WINDOW_HOURS))
# The ticketing system's clock may be ahead of this one.
MAX_CLOCK_SKEW = timedelta(minutes=5)
MAX_HISTORY_SAMPLE_SIZE = 5000
MAX_SEARCHED_TICKETS = 2000
MAX_HITS = 100
# A single strong hit can be a ticket that joined the group by chance.
MIN_STRONG_HITS = 2
# "The VPN is down" is a strong hit for "the intranet is down", but other tickets are much closer.
MIN_RELATIVE_CLOSENESS = 0.7
REFERENCE_HIT_COUNT = 5


@dataclass(frozen=True, kw_only=True)
class Outage:
    """Similar tickets that arrive far faster than that problem usually does."""

    title: str
    count: int
    window_hours: int  # the tickets were opened within this many hours
    expected_count: float  # the usual number in that time
    first_created_at: datetime
    last_created_at: datetime
    ticket_ids: list[str]  # most typical first

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values."""
        fields = asdict(self)
        return fields | {name: value.isoformat() for name, value in fields.items() if isinstance(value, date)}


def find_outages(
    tickets: TicketRepository,
    *,
    at: date | str | None = None,
    category: str | Iterable[str] | None = None,
    where: ColumnElement[bool] | None = None,
) -> list[Outage]:
    """Return the outages in progress, most significant first.

    It runs no model, and omits tickets that have no vector yet or no `created_at`.

    Args:
        at: The time to check, instead of now.
        category, where: As in `TicketRepository.search`.

    Raises:
        InputError: An argument is invalid.
    """
    time = datetime.now(UTC) if at is None else parse_utc_time("at", at)
    if not date.min.year < time.year < date.max.year:
        raise InputError(f"at must be between the years 2 and 9998; got {time.date()}.")
    end = time + (MAX_CLOCK_SKEW if at is None else timedelta.resolution)
    conditions = features.build_conditions(before=end, category=category, where=where)
    connection = get_connection(tickets.session)
    window_start = time - MAX_WINDOW
    if len(features.list_newest_ids(connection, window_start, conditions, MIN_OUTAGE_SIZE)) < MIN_OUTAGE_SIZE:
        return []
    history_start = window_start - timedelta(days=HISTORY_DAYS)
    history_count, oldest_time = features.summarize_history(
        connection, history_start, window_start, conditions
    )
    interval = max(math.ceil(history_count / MAX_HISTORY_SAMPLE_SIZE), 1)
    conditions += features.build_sample_conditions(history_start, window_start, interval)
    rows = features.read_features(connection, get_stored_model(tickets.current_model()).id, conditions)
    if rows is None or oldest_time is None:
        return []
    points = similarity.build_points(rows, bursts.WEIGHTS)
    ages = time.timestamp() - rows.timestamps
    multiplicities = np.where(ages > MAX_WINDOW.total_seconds(), float(interval), 1.0)
    detected = bursts.detect_bursts(
        bursts.Timeline(points, ages, multiplicities, (time - oldest_time).total_seconds())
    )
    groups = [titles.sort_by_centrality(points, rows.ids, burst.members) for burst in detected]
    return [
        Outage(
            title=title,
            count=len(ids),
            window_hours=burst.window_hours,
            expected_count=burst.expected_count,
            first_created_at=datetime.fromtimestamp(rows.timestamps[burst.members].min(), UTC),
            last_created_at=datetime.fromtimestamp(rows.timestamps[burst.members].max(), UTC),
            ticket_ids=ids,
        )
        for burst, ids, title in zip(detected, groups, titles.choose_titles(tickets, groups), strict=True)
    ]


def list_recent_ids(tickets: TicketRepository) -> list[str]:
    """Return the ids of the newest tickets that can be part of a current outage."""
    now = datetime.now(UTC)
    conditions = features.build_conditions(before=now + MAX_CLOCK_SKEW)
    connection = get_connection(tickets.session)
    return features.list_newest_ids(connection, now - MAX_WINDOW, conditions, MAX_SEARCHED_TICKETS)


def find_matching_outage(
    tickets: TicketRepository,
    text: str,
    *,
    vector: ArrayLike | None = None,
    mode: Mode | None = None,
    outages: Sequence[Outage] | None = None,
) -> Outage | None:
    """Return the current outage whose tickets match the query `text` strongly, if there is one.

    Args:
        vector, mode: As in `TicketRepository.search`, whose errors this shares.
        outages: A result of `find_outages` to choose from. Without it, outages are detected only if
            recent tickets match.
    """
    ids = (
        list_recent_ids(tickets) if outages is None else [key for item in outages for key in item.ticket_ids]
    )
    if len(ids) < MIN_OUTAGE_SIZE:
        return None
    search = partial(tickets.search, text, vector=vector, mode=mode, status="any")
    strong_hits = [hit for hit in search(MAX_HITS, ids=ids) if hit.strong]
    if len(strong_hits) < MIN_STRONG_HITS:
        return None
    close_ids = _list_close_ids(tickets, strong_hits, search(REFERENCE_HIT_COUNT))
    if close_ids and outages is None:
        outages = find_outages(tickets)
    strong_ids = {hit.ticket.id for hit in strong_hits}
    matches = [item for item in outages or () if len(strong_ids & {*item.ticket_ids}) >= MIN_STRONG_HITS]
    return next((outage for key in close_ids for outage in matches if key in outage.ticket_ids), None)


def _list_close_ids(tickets: TicketRepository, hits: list[Hit], best_hits: list[Hit]) -> list[str]:
    """Return the ids of the `hits` that are nearly as close to the query as the collection's `best_hits`."""
    if any(hit.cosine is not None for hit in hits):
        model_id = get_stored_model(tickets.current_model()).id
        baseline = features.get_mean_cosine(get_connection(tickets.session), model_id)
        closeness = {hit.ticket.id: (hit.cosine or 0) - baseline for hit in hits + best_hits}
    else:
        closeness = {hit.ticket.id: hit.keyword_match for hit in hits + best_hits}
    threshold = MIN_RELATIVE_CLOSENESS * max(closeness.values())
    return [hit.ticket.id for hit in hits if closeness[hit.ticket.id] >= threshold]
