"""The output of the file readers: records and invalid rows, each with its location in the file."""

from typing import Any, NamedTuple


class BadRow(NamedTuple):
    """An invalid row: its location (`place`, such as "line 7") and the `reason`."""

    place: str
    reason: str


class Record(NamedTuple):
    """A row's `values` by column name."""

    location: str
    values: dict[str, Any]


def format_scalar(value: object) -> str:
    """Return a cell or a JSON scalar as stripped text. None is empty, and 7.0 is "7"."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return "" if value is None else str(value).strip()
