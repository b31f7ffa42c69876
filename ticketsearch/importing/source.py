"""The interface that the reader of every file format provides."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ticketsearch.text.records import BadRow, Record


@dataclass
class Pagination:
    """What an API response states about the tickets that it does not contain."""

    total_count: int = 0
    has_next_page: bool = False


@dataclass
class Source:
    """An open export. `pagination` and `display_names` are complete after one pass over the records."""

    format_description: str
    headers: list[str]
    read_records: Callable[[], Iterator[Record | BadRow]]  # each call restarts at the first record
    has_nulls: bool = False  # the format distinguishes null from empty text
    notes: list[str] = field(default_factory=list)
    pagination: Pagination = field(default_factory=Pagination)
    display_names: dict[str, str] = field(default_factory=dict)  # keys that the records have under a new name
