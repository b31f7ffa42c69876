"""Convert records to rows, and apply rows to stored tickets."""

import hashlib
import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from ticketsearch.errors import InputError
from ticketsearch.importing.columns import ColumnProfile, Layout, format_names
from ticketsearch.importing.options import ImportOptions
from ticketsearch.importing.statuses import MAX_REPORTED_NAMES, StatusResolver
from ticketsearch.importing.threads import ThreadReader
from ticketsearch.importing.values import (
    extract_text,
    get_first_value,
    get_raw_value,
    is_empty,
    is_flag_set,
    normalize_id,
)
from ticketsearch.importing.visibility import remove_restricted
from ticketsearch.models.ticket import FIELDS, STATUSES, Ticket
from ticketsearch.text.dates import parse_datetime, resolve_date_order
from ticketsearch.text.records import Record

_TEXT_FIELDS = ("title", "description", "resolution", "category")
_DATE_FIELDS = ("created_at", "resolved_at")


@dataclass(slots=True)
class Row:
    """One ticket's data in a file. `fields` omits the fields for which the file has no column."""

    location: str
    fields: dict[str, Any]
    attributes: dict[str, Any]  # None for an empty cell
    source_values: dict[str, Any]  # the unfiltered record
    vector: Any = None


class RowParser:
    """Converts the records of one file to rows and tickets."""

    def __init__(
        self, profile: ColumnProfile, layout: Layout, options: ImportOptions, has_nulls: bool
    ) -> None:
        """`has_nulls` is whether the format distinguishes null from empty text.

        Raises InputError if the date order of a column is ambiguous.
        """
        self._layout, self._options, self._has_nulls = layout, options, has_nulls
        self._columns = columns = layout.columns
        headers = list(profile.samples)
        self._threads = ThreadReader(layout, options.include_restricted)
        self.statuses = StatusResolver(layout, options, headers)
        self.zone = ZoneInfo(options.timezone or "UTC")
        self.date_orders = {
            column: options.date_order
            or resolve_date_order(column, profile.date_evidence, options.usual_date_order)
            for name in _DATE_FIELDS
            for column in columns.get(name, ())
        }

        # For dates that stay in attributes, an ambiguous order is no reason to reject the file.
        self.date_order = options.date_order or next(filter(None, self.date_orders.values()), None)
        for column in profile.date_evidence:
            with suppress(InputError):
                self.date_order = self.date_order or resolve_date_order(
                    column, profile.date_evidence, options.usual_date_order
                )

        # Comments, outcomes and the alternative columns of a text field are also kept as attributes.
        self._consumed_columns = {columns[name][0] for name in FIELDS if name in columns}
        self._consumed_columns |= {
            *self.date_orders,
            *layout.vector_columns,
            *["attributes"] * layout.is_native,
        }
        self.vector_column = None if options.ignore_vectors else next(iter(layout.vector_columns), None)
        self.attribute_columns = [
            column for column in headers if column not in self._consumed_columns and profile.samples[column]
        ]

        lacks_status = "status" not in columns and not options.default_status
        self.infers_status = lacks_status and bool(columns.keys() & {"resolution", "resolved_at"})
        self.missing_column_message: str | None = None  # set if the file can update tickets, but not add any
        if not (columns.keys() & {"title", "description"} or layout.hint_columns["whole_thread"]):
            self.missing_column_message = describe_missing_column("title", headers)
        elif lacks_status and not self.infers_status:
            message = describe_missing_column("status", headers)
            self.missing_column_message = f"{message}, or add --default-status solved"

        reasons = ("pull_request", "deleted", *["restricted"] * (not options.include_restricted))
        self._exclusion_columns = [(column, each) for each in reasons for column in layout.hint_columns[each]]
        self.event_counts: Counter[str] = Counter()  # keyed as reader.EVENT_MESSAGES
        self.untitled_ids: set[str] = set()

    def get_exclusion_reason(self, record: Record) -> str | None:
        """Return "pull_request", "deleted" or "restricted" if `record` is not to be imported."""
        values = record.values
        for column, reason in self._exclusion_columns:
            if is_flag_set(values.get(column)):
                return reason
        status = get_first_value(values, self._columns.get("status", ()))
        return "deleted" if status == "deleted" and status not in self._options.statuses else None

    def parse_identity(self, record: Record) -> Row:
        """Return a row with only the id, texts and dates of `record`. Raises InputError if one is invalid."""
        values = record.values
        fields = self._parse_texts(values) | self._parse_dates(values)
        fields["id"] = (self._options.id_prefix or "") + self._parse_id(values, fields)
        return Row(record.location, fields, {}, values)

    def parse_row(self, record: Record) -> Row:
        """Convert `record`. Raises InputError if one of its values is invalid."""
        row, values = self.parse_identity(record), record.values
        row.attributes = self._parse_attributes(values)
        if self._layout.is_native and "attributes" in values:
            row.fields["attributes"] = _decode_json(
                values["attributes"], dict, "attributes are not a JSON object"
            )
        if "status" in self._columns:
            row.fields["status"] = self.statuses.resolve_status(values)
            if not self._is_verbatim(values):
                self._clear_unsolved_fields(row)
        if self.vector_column:
            row.vector = _decode_json(values.get(self.vector_column), list, "vector is not a list") or None
        self.event_counts["truncated_thread"] += self._threads.is_truncated(values)
        self.event_counts["missing_date"] += "created_at" in self._columns and not row.fields.get(
            "created_at"
        )
        return row

    def build_ticket(self, row: Row, stored: Ticket | None = None) -> Ticket:
        """Return the unvalidated ticket that results from applying `row` to `stored`.

        Raises InputError if `stored` is None and the file lacks a required column.
        """
        if stored is None and self.missing_column_message:
            raise InputError(f"it is a new ticket, and {self.missing_column_message}")
        fields = {name: getattr(stored, name) for name in FIELDS} if stored else {}
        fields |= row.fields
        fields["attributes"] = {
            name: value
            for name, value in ((fields.get("attributes") or {}) | row.attributes).items()
            if value is not None or name not in row.attributes
        }
        if self._is_closed_without_text(fields) and (stored is None or stored.title == stored.id):
            fields["title"] = fields["id"]
            if len(self.untitled_ids) < MAX_REPORTED_NAMES:
                self.untitled_ids.add(fields["id"])
        if self.infers_status and fields.get("status", "open") == "open":
            is_closed = row.fields.get("resolution") or row.fields.get("resolved_at")
            fields["status"] = "solved" if is_closed else "open"
        fields.setdefault("status", self._options.default_status)
        if stored and fields["status"] == "solved" and self._remains_rejected(row, stored):
            fields["status"] = "rejected"
        self._threads.apply_comments(fields, row.source_values, stored, bool(row.fields.get("resolution")))
        return Ticket(**fields)

    def _is_verbatim(self, values: dict[str, Any]) -> bool:
        """Rows in the native format are stored without normalisation."""
        return self._layout.is_native and values.get("status") in STATUSES

    def _parse_texts(self, values: dict[str, Any]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        is_verbatim = self._is_verbatim(values)
        for name in _TEXT_FIELDS:
            for column in self._columns.get(name, ()):
                if column in values and not fields.get(name):
                    value = values[column]
                    keeps_value = is_verbatim and (value or self._has_nulls)
                    fields[name] = value if keeps_value else extract_text(value) or None
        if "description" not in self._columns and (description := self._threads.get_description(values)):
            fields["description"] = description
        return fields

    def _parse_dates(self, values: dict[str, Any]) -> dict[str, datetime | None]:
        fields: dict[str, datetime | None] = {}
        for name in _DATE_FIELDS:
            for column in self._columns.get(name, ()):
                if column in values and not fields.get(name):
                    # The raw value is in UTC; the display value is in the API user's zone and format.
                    raw_value = get_raw_value(values[column])
                    text, zone = extract_text(raw_value or values[column]), UTC if raw_value else self.zone
                    try:
                        fields[name] = parse_datetime(text, self.date_orders[column], zone)
                    except InputError as error:
                        raise InputError(f"{error}, in the column {column!r:.60}") from None
        return fields

    def _parse_id(self, values: dict[str, Any], fields: dict[str, Any]) -> str:
        if self._options.make_ids:
            day = fields.get("created_at") and fields["created_at"].astimezone(self.zone).date()
            content = json.dumps([day, fields.get("title"), fields.get("description")], default=str)
            return hashlib.sha256(content.encode()).hexdigest()[:12]
        value = values.get(column := self._columns["id"][0])
        ticket_id = value if isinstance(value, str) and self._is_verbatim(values) else normalize_id(value)
        if not ticket_id.strip():
            raise InputError(f"it has no id in the column {column!r:.60}")
        return ticket_id

    def _parse_attributes(self, values: dict[str, Any]) -> dict[str, Any]:
        attributes = {}
        removed: list[dict[str, Any]] = []
        for name, value in values.items():
            if name not in self._consumed_columns:
                if isinstance(value, dict | list) and not self._options.include_restricted:
                    value = remove_restricted(value, removed)
                attributes[name] = None if is_empty(value) else value
        self.event_counts["restricted_comment"] += len({str(item.get("id", id(item))) for item in removed})
        return attributes

    def _clear_unsolved_fields(self, row: Row) -> None:
        """Move the closing note of an unsolved ticket to its attributes, and clear an open one's date."""
        fields = row.fields
        if "resolution" in fields:
            closing_note = None if fields["status"] == "solved" else fields["resolution"]
            row.attributes[self._columns["resolution"][0]] = closing_note
            if closing_note:
                fields["resolution"] = None
        if fields["status"] == "open" and "resolved_at" in fields:
            fields["resolved_at"] = None

    def _is_closed_without_text(self, fields: dict[str, Any]) -> bool:
        """Return whether `fields` are those of a real ticket whose text was erased.

        This applies only to the native format: in others, the text's column is more likely not exported.
        """
        if not self._layout.is_native or not self._columns.keys() >= {"title", "description"}:
            return False
        has_text = any(str(fields.get(name) or "").strip() for name in ("title", "description"))
        return not has_text and bool(fields.get("created_at") and fields.get("resolved_at"))

    def _remains_rejected(self, row: Row, stored: Ticket) -> bool:
        """An export without the outcome column must not change Won't Do to solved."""
        if stored.status != "rejected" or "outcome" in self._columns or self._layout.is_native:
            return False
        retained = {name: value for name, value in stored.attributes.items() if name not in row.attributes}
        return self.statuses.has_rejecting_outcome(retained)


def describe_missing_column(name: str, headers: list[str]) -> str:
    """Return the message for a file whose `headers` include no column for the field `name`."""
    return f"no column holds the {name}. Add --map {name}=COLUMN, with one of {format_names(headers)}"


def _decode_json[T](value: Any, expected_type: type[T], error_message: str) -> T:
    """Return `value` as `expected_type`, decoding it if it is JSON text in a CSV cell."""
    try:
        decoded = json.loads(value) if value and isinstance(value, str) else value
    except ValueError, RecursionError:
        decoded = value
    if isinstance(decoded, expected_type):
        return decoded
    if is_empty(decoded):
        return expected_type()
    raise InputError(f"its {error_message}")
