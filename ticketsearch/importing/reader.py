"""Read an export as a stream of rows, without a database."""

import hashlib
import json
import sqlite3
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import time
from pathlib import Path
from typing import Any

from ticketsearch.errors import InputError
from ticketsearch.importing.columns import ColumnProfile, format_names, get_candidate_fields, resolve_layout
from ticketsearch.importing.formats import open_source
from ticketsearch.importing.options import ImportOptions, format_arguments
from ticketsearch.importing.rows import Row, RowParser, describe_missing_column
from ticketsearch.models.ticket import STATUSES
from ticketsearch.text.dates import ORDER_NAMES
from ticketsearch.text.escaping import format_single_line
from ticketsearch.text.folding import fold_names
from ticketsearch.text.records import BadRow, Record

WITHDRAWN_TITLE_LENGTH = 200

EVENT_MESSAGES = {
    "pull_request": "Pull requests are not tickets: {:,} skipped.",
    "deleted": "Tickets flagged as deleted: {:,} left out.",
    "restricted": "Restricted or private tickets: {:,} left out. --include-restricted imports them.",
    "restricted_comment": "Restricted comments: {:,} left out. --include-restricted imports them.",
    "truncated_thread": "Tickets with only part of their comments: {:,}. No solution is taken from those.",
    "missing_date": "Rows without a creation date: {:,}.",
    "repeated_id": "Rows that repeat an earlier id: {:,}. The newest row of each counts.",
}


class TicketFile:
    """An export. Iterating yields its rows; `summarize_rows` and `withdrawn_rows` describe the last pass."""

    def __init__(
        self,
        path: str | Path,
        options: ImportOptions | None = None,
        load_saved_options: Callable[[str], dict[str, Any]] = lambda header_digest: {},
        name: str | None = None,
    ) -> None:
        """Open the file at `path` and profile its columns.

        Args:
            path: A regular file; it is read more than once.
            options: The user's options.
            load_saved_options: Returns the options saved under a digest of the headers.
            name: The file's name in messages, if not `path`.

        Raises:
            InputError: The file is unreadable, or its format, id column or date order cannot be determined.
        """
        self.path = Path(path)
        self.name = name or str(path)
        options = options or ImportOptions()
        with self._translate_errors():
            self._source = open_source(self.path, options)
        folded_headers = sorted(fold_names(self._source.headers))
        self.header_digest = hashlib.sha256(json.dumps(folded_headers).encode()).hexdigest()
        self.saved_options = {} if options.forget else load_saved_options(self.header_digest)
        self.options = options.merge_remembered(self.saved_options)
        with self._translate_errors():
            self._profile_columns()
        self.withdrawn_rows: dict[str, Row] = {}  # the deleted and restricted tickets, by id

    def __iter__(self) -> Iterator[Row | BadRow]:
        self.parser.statuses.name_counts.clear()
        self.parser.event_counts.clear()
        self.withdrawn_rows.clear()
        # The ids are kept in a temporary database, so that memory does not grow with the file.
        with self._translate_errors(), closing(sqlite3.connect("")) as seen_ids:
            seen_ids.execute("CREATE TABLE seen (id PRIMARY KEY, title, created, location) WITHOUT ROWID")
            for record in self._source.read_records():
                if isinstance(record, BadRow):
                    yield record
                elif reason := self.parser.get_exclusion_reason(record):
                    self._record_exclusion(record, reason)
                else:
                    try:
                        row = self.parser.parse_row(record)
                        self._check_repeated_id(row, seen_ids)
                    except InputError as error:
                        yield BadRow(record.location, str(error))
                    else:
                        self.withdrawn_rows.pop(row.fields["id"], None)  # the last row of an id counts
                        yield row

    @property
    def has_vectors(self) -> bool:
        return self.parser.vector_column is not None

    @property
    def is_partial(self) -> bool:
        """Whether the file states that it is one page of a longer response."""
        pagination = self._source.pagination
        return pagination.has_next_page or pagination.total_count > self.row_count

    def describe_layout(self) -> Iterator[str]:
        """Yield the lines that report the file's format and the column of each field."""
        parser = self.parser
        rows = f"{self.row_count:,} row{'s' * (self.row_count != 1)}"
        yield f"{self.name}: {rows} of {self._source.format_description}"
        if self.options.make_ids:
            yield _format_mapping("id", "made from the day, title and description")
        for name, columns in self.columns.items():
            order = parser.date_orders.get(columns[0])
            yield _format_mapping(name, ", ".join(columns) + (f" ({ORDER_NAMES[order]})" if order else ""))
        if parser.vector_column:
            yield _format_mapping("vector", parser.vector_column)
        if parser.attribute_columns:
            yield _format_mapping("attributes", format_names(parser.attribute_columns, quoted=False))
        yield from (f"  {note}" for note in (*self._iter_layout_notes(), *self._source.notes))

    def summarize_rows(self) -> Iterator[str]:
        """Yield the lines that report the statuses and exclusions of the last pass."""
        statuses = self.parser.statuses
        for status in STATUSES:
            counts = [
                f"{name} ({count:,})"
                for (name, each), count in statuses.name_counts.items()
                if each == status
            ]
            if counts:
                yield _format_mapping(status, ", ".join(counts))
        if outcomes := sorted(statuses.unknown_outcomes):
            yield f"  Closed as {format_names(outcomes)}: counted as solved, unless you add --rejected WORD."
        if untitled_ids := sorted(self.parser.untitled_ids):
            yield f"  Closed tickets without text get their id as the title: {format_names(untitled_ids)}."
        for event, message in EVENT_MESSAGES.items():
            if count := self.parser.event_counts[event]:
                yield f"  {message.format(count)}"

    def _iter_layout_notes(self) -> Iterator[str]:
        if self.is_partial:
            total_count = self._source.pagination.total_count
            extent = (
                f"of {total_count:,} tickets" if total_count > self.row_count else "tickets, and more follow"
            )
            yield f"This is a partial reply: {self.row_count:,} {extent}. Import the other pages too."
        if self.row_count and "created_at" not in self.columns and "created_at" not in self.options.columns:
            candidates = [
                column
                for column in self.parser.attribute_columns
                if "created_at" in get_candidate_fields(column) or self._profile.has_dates(column)
            ]
            advice = f" Add --map created_at=COLUMN, with one of {format_names(candidates)}."
            yield "No column holds the creation date, so new tickets get none." + advice * bool(candidates)
        if self.parser.infers_status:
            yield "No status column: tickets with a solution or a closing date count as solved (see --map)."
        if arguments := format_arguments(self.saved_options, self.options.id_prefix or ""):
            yield f"Remembered for these headers: {arguments} (--forget drops this)."

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        except OSError as error:
            raise InputError(f"{self.name} cannot be read: {error.strerror or error}.") from None
        except UnicodeError as error:
            raise InputError(
                f"{self.name} is not valid {getattr(error, 'encoding', 'text')} throughout; "
                "name its --encoding, such as utf-8 or windows-1250."
            ) from None
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            raise InputError(f"{self.name} is damaged ({error}); export it again.") from None
        except sqlite3.OperationalError as error:
            raise InputError(f"{self.name} needs space in the temporary directory: {error}.") from None

    def _profile_columns(self) -> None:
        display_names = self._source.display_names
        self._profile = profile = ColumnProfile(
            display_names.get(each, each) for each in self._source.headers
        )
        bad_row_count = 0
        for record in self._source.read_records():
            if isinstance(record, Record):
                profile.add_record(record.values)
            else:
                bad_row_count += 1
        self.row_count = profile.row_count + bad_row_count
        headers = list(profile.samples)
        mapped_columns = {name: display_names.get(each, each) for name, each in self.options.columns.items()}
        if self.options.make_ids:
            mapped_columns["id"] = ""
        self._layout = resolve_layout(profile, mapped_columns if headers else {})
        self.columns = self._layout.columns
        if (headers or profile.row_count) and "id" not in self.columns and not self.options.make_ids:
            raise InputError(f"{describe_missing_column('id', headers)}, or add --make-ids.")
        self.parser = RowParser(profile, self._layout, self.options, self._source.has_nulls)

    def _record_exclusion(self, record: Record, reason: str) -> None:
        self.parser.event_counts[reason] += 1
        if reason == "pull_request":
            return
        with suppress(InputError):  # an invalid row was never stored
            fields = self.parser.parse_identity(record).fields
            title = str(fields.get("title") or fields.get("description") or "")[:WITHDRAWN_TITLE_LENGTH]
            identity = {"id": fields["id"], "title": title, "created_at": fields.get("created_at")}
            update_times = {each: record.values.get(each) for each in self._layout.hint_columns["updated"]}
            self.withdrawn_rows[fields["id"]] = Row(record.location, identity, update_times, {})

    def _check_repeated_id(self, row: Row, seen_ids: sqlite3.Connection) -> None:
        """Raise InputError if an earlier row has the id of `row` and appears to be another ticket."""
        created_at = row.fields.get("created_at")
        key = row.fields["id"].encode(errors="surrogatepass")
        title_hash = hash(str(row.fields.get("title") or row.fields.get("description")))
        timestamp = created_at and created_at.timestamp()
        insert = "INSERT OR IGNORE INTO seen VALUES (?, ?, ?, ?)"
        if seen_ids.execute(insert, (key, title_hash, timestamp, row.location)).rowcount:
            return
        select = "SELECT title, created, location FROM seen WHERE id = ?"
        first_title_hash, first_timestamp, first_location = seen_ids.execute(select, (key,)).fetchone()
        # A date without a time does not identify a ticket: manually numbered sheets reuse ids within a day.
        has_time = created_at and created_at.astimezone(self.parser.zone).time() != time()
        has_same_time = (self._layout.is_native or has_time) and timestamp == first_timestamp
        if title_hash != first_title_hash and not has_same_time:
            raise InputError(
                f"the id {row.fields['id']!r:.60} already belongs to another ticket, on {first_location}"
            )
        self.parser.event_counts["repeated_id"] += 1


def _format_mapping(name: str, source: str) -> str:
    return f"  {name:<12} ← {format_single_line(source)}"
