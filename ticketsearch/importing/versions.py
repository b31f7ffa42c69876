"""Decide whether a row is an older version of a stored ticket."""

from datetime import UTC, datetime, time, timedelta, tzinfo
from functools import lru_cache
from typing import Any

from ticketsearch.errors import InputError
from ticketsearch.importing.rows import Row, RowParser
from ticketsearch.importing.values import extract_text, get_raw_value
from ticketsearch.importing.vocabulary import HINTS
from ticketsearch.models.ticket import Ticket
from ticketsearch.text.dates import parse_datetime
from ticketsearch.text.folding import fold_name

_MAX_ZONE_DIFFERENCE = timedelta(hours=26)
_ZONE_GRANULARITY = timedelta(minutes=15)
_PRECISION = timedelta(minutes=1)  # many exports omit the seconds


def is_outdated(row: Row, stored: Ticket, parser: RowParser) -> bool:
    """Return whether `row` shows an earlier state than `stored`, by update time or else resolution time."""
    row_time, stored_time = get_row_update_time(row, parser), get_update_time(stored.attributes, parser)
    if row_time and stored_time and _is_earlier(row_time, stored_time, parser.zone):
        return True
    if row_time and stored_time and row.fields.get("status") != "open":
        return False
    # If the time zone is being corrected, the stored resolution time is shifted and not comparable.
    if is_zone_shift(row.fields.get("created_at"), stored.created_at, parser.zone):
        return False
    row_time = row_time or row.fields.get("resolved_at")
    return bool(row_time and stored.resolved_at and _is_earlier(row_time, stored.resolved_at, parser.zone))


def get_row_update_time(row: Row, parser: RowParser) -> datetime | None:
    """Return when the source last changed `row`, if it says so."""
    return get_update_time(row.fields.get("attributes", {}) | row.attributes, parser)


def get_update_time(attributes: dict[str, Any], parser: RowParser) -> datetime | None:
    """Return the latest update time in `attributes`, where imports keep the source's column as given."""
    times = (_parse_time(value, parser) for name, value in attributes.items() if _is_update_column(name))
    return max(filter(None, times), default=None)


def is_same_time(first: datetime, second: datetime, zone: tzinfo) -> bool:
    """Compare two times, either of which an export may have truncated to the minute or the day."""
    earlier, later = sorted((first.astimezone(zone), second.astimezone(zone)))
    return later - earlier < _PRECISION or (earlier.date() == later.date() and earlier.time() == time())


def is_zone_shift(first: datetime | None, second: datetime | None, zone: tzinfo) -> bool:
    """Return whether two times differ as one local time does when it is read in two time zones."""
    if not first or not second or is_same_time(first, second, zone):
        return False
    difference = abs(first - second)
    return (
        difference <= _MAX_ZONE_DIFFERENCE and (difference + _PRECISION) % _ZONE_GRANULARITY < 2 * _PRECISION
    )


def _is_earlier(first: datetime, second: datetime, zone: tzinfo) -> bool:
    is_truncated = first.second == first.microsecond == 0 and is_same_time(first, second, zone)
    return first < second.replace(microsecond=0) and not is_truncated


@lru_cache(maxsize=8192)
def _is_update_column(name: str) -> bool:
    return fold_name(name[:200].partition("(")[0]) in HINTS["updated"]  # "Updated (UTC)" too


def _parse_time(value: Any, parser: RowParser) -> datetime | None:
    """Return `value` as a time, or None if it is invalid or its order of day and month is unknown."""
    raw_value = get_raw_value(value)
    try:
        zone = UTC if raw_value else parser.zone
        return parse_datetime(extract_text(raw_value or value), parser.date_order, zone)
    except InputError:
        return None
