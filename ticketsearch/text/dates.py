"""Parse the date formats of exports. The order of day and month is never guessed."""

import re
import tomllib
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from importlib.resources import files
from zoneinfo import ZoneInfo

from ticketsearch.errors import InputError
from ticketsearch.text.folding import fold_text

ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

_VOCABULARY = tomllib.loads((files(__package__) / "dates.toml").read_text("utf-8"))
_MISSING = frozenset(_VOCABULARY["missing"])
_MONTHS = {
    name[:length]: number
    for number, names in enumerate(_VOCABULARY["months"], 1)
    for name in names
    for length in range(3, len(name) + 1)
}
del _MONTHS["jui"]  # juin or juillet
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:$|[T ]\d\d:\d\d[\d:.,+Z-]*$)")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?")
_AMBIGUOUS_DATE = re.compile(
    r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?=\.?(?:$|,? +(?:\w\w\.? )?\d\d?[:h]))"
)
_ZONE_NAME = re.compile(r"[(\[]?\b([A-Z][a-z]+(?:/[A-Z][\w-]+){1,2})[)\]]?$")
_TIME_OF_DAY = re.compile(r"(?<!\d)(\d\d?)[:h](\d\d)(?::(\d\d)(?:[.,](\d+))?)?")
_OFFSET = re.compile(r"([+-])(\d\d?):?(\d\d)?\s*$")
_DOTTED_MERIDIEM = re.compile(r"\b([ap])\.\s?m\b\.?")
_PREPOSITION = re.compile(r"\bde (?=[a-z]{3}|\d{4}\b)")  # 4 de marzo de 2025; in Hungarian, "de" is a.m.
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)


class DateOrderEvidence:
    """The orders of day, month and year that are consistent with a column's dates."""

    def __init__(self) -> None:
        self.possible_orders = set(ORDER_NAMES)
        self.ambiguous_example = ""  # a date whose meaning depends on the order
        self.has_dates = False

    def add_date(self, text: str) -> None:
        """Exclude the orders in which `text` is not a valid date."""
        if (match := _AMBIGUOUS_DATE.match(text)) and (
            dates_by_order := _parse_in_each_order(*match.groups())
        ):
            self.has_dates = True
            self.possible_orders &= dates_by_order.keys()
            if not self.ambiguous_example and len(set(dates_by_order.values())) > 1:
                self.ambiguous_example = text


def resolve_date_order(
    column: str, evidence: dict[str, DateOrderEvidence], default_order: str | None
) -> str | None:
    """Return the date order of `column`, or None if it has no order-dependent dates.

    The column's own `evidence` decides, then that of all columns, then `default_order`.
    Raises InputError if the order is ambiguous or inconsistent.
    """
    column_evidence = evidence.get(column)
    if column_evidence is None or not column_evidence.has_dates:
        return None
    possible_orders = column_evidence.possible_orders
    if len(possible_orders) > 1:
        possible_orders = possible_orders.intersection(
            *(other.possible_orders for other in evidence.values() if other.possible_orders)
        )
    if len(possible_orders) == 1 or (
        column_evidence.possible_orders and not column_evidence.ambiguous_example
    ):
        return min(possible_orders or column_evidence.possible_orders)
    if not column_evidence.possible_orders:
        raise InputError(
            f"the column {column!r:.60} mixes day-first and month-first dates. Specify the order with "
            "--date-order dmy or --date-order mdy; rows in the other order will be reported."
        )
    orders = sorted(possible_orders or column_evidence.possible_orders)
    if default_order in orders:
        return default_order
    raise InputError(
        f"the date {column_evidence.ambiguous_example!r:.40} in the column {column!r:.60} could be "
        f"{' or '.join(ORDER_NAMES[order] for order in orders)}, and no other date determines the order. "
        f"Add {' or '.join(f'--date-order {order}' for order in orders)}."
    )


def parse_datetime(text: str, order: str | None, zone: tzinfo) -> datetime | None:
    """Return `text` as a time in UTC, or None if it is empty or a placeholder.

    Args:
        text: A date with an optional time, a spreadsheet serial number or a Unix time.
        order: "dmy", "mdy" or "ymd", for a numeric date that does not start with a four-digit year.
        zone: The time zone, if `text` specifies none.

    Raises:
        InputError: `text` is not a date.
    """
    try:
        if text.lower() in _MISSING or text.startswith(("0000-00-00", "0001-01-01")):
            return None
        if _ISO.match(text):
            timestamp = datetime.fromisoformat(text)
        elif len(text) > 80:
            raise ValueError
        elif _NUMBER.fullmatch(text):
            timestamp = _parse_number(text)
        else:
            timestamp = _parse_tokens(text, order)
        return (timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=zone)).astimezone(UTC)
    except ValueError, OverflowError, KeyError, OSError:
        suffix = f" when read {ORDER_NAMES[order]}" if order and _AMBIGUOUS_DATE.match(text) else ""
        raise InputError(f"{text!r:.60} is not a date{suffix}") from None


@lru_cache(maxsize=8192)
def _parse_in_each_order(first: str, separator: str, second: str, third: str) -> dict[str, date]:
    dates_by_order = {}
    for order in ORDER_NAMES:
        # Year-first dates with a two-digit year occur as 25.04.03 (Hungarian), but not with slashes.
        if order == "ymd" and (separator == "/" or len(first) != 2 or len(third) != 2):
            continue
        try:
            day = _build_date([first, second, third], order)
        except ValueError:
            continue
        dates_by_order[order] = day
    # Prefer the orders that give a year between 2000 and the current year.
    plausible = {order: day for order, day in dates_by_order.items() if 2000 <= day.year <= date.today().year}
    return plausible or dates_by_order


def _build_date(numbers: list[str], order: str) -> date:
    parts = dict(zip(order, numbers, strict=True))
    year = int(parts["y"])
    if len(parts["y"]) == 2:
        year += 2000 if year < 70 else 1900
    elif len(parts["y"]) != 4:
        raise ValueError
    return date(year, int(parts["m"]), int(parts["d"]))


def _parse_number(text: str) -> datetime:
    number = float(text.replace(",", "."))
    if 25_569 <= number < 73_051:  # a spreadsheet serial number, 1970 to 2099
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    if text.isdigit() and len(text) in (8, 14):
        return datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}")
    if 1e8 <= number < 4e9 or 1e11 <= number < 4e12:  # Unix time, in seconds or milliseconds
        return datetime.fromtimestamp(number if number < 4e9 else number / 1000, UTC)
    raise ValueError


def _parse_tokens(text: str, order: str | None) -> datetime:
    zone: tzinfo | None = None
    if zone_match := _ZONE_NAME.search(text):
        zone, text = ZoneInfo(zone_match[1]), text[: zone_match.start()]
    text = fold_text(text).replace("−", "-")
    text = _PREPOSITION.sub(" ", _DOTTED_MERIDIEM.sub(r"\1m", text))
    hour, minute, second, fraction = 0, 0, 0, ""
    if time_match := _TIME_OF_DAY.search(text):
        hour, minute, second, fraction = (
            int(time_match[1]),
            int(time_match[2]),
            int(time_match[3] or 0),
            time_match[4] or "",
        )
        text, rest = text[: time_match.start()], text[time_match.end() :]
        if offset := _OFFSET.search(rest):
            utc_offset = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
            zone, rest = timezone(-utc_offset if offset[1] == "-" else utc_offset), rest[: offset.start()]
        text += " " + rest

    month = None
    for word in re.findall(r"[^\W\d]+", text):
        if word in _MONTHS and month is None:
            month = _MONTHS[word]
        elif word in _VOCABULARY["morning"] or word in _VOCABULARY["afternoon"]:
            hour = hour % 12 + (12 if word in _VOCABULARY["afternoon"] else 0)
        elif word not in _VOCABULARY["ignored"]:
            named_zone = timezone(timedelta(hours=_VOCABULARY["zones"][word]))
            zone = zone or named_zone

    numbers = re.findall(r"\d+", text)
    year_first = bool(numbers) and len(numbers[0]) == 4
    if month:
        numbers.insert(1, str(month))
        order = "ymd" if year_first or order == "ymd" else "dmy"
    elif year_first:
        order = "ymd"
    day = _build_date(numbers, order or "")
    return datetime(day.year, day.month, day.day, hour, minute, second, int(fraction[:6].ljust(6, "0")), zone)
