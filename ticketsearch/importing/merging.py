"""Apply a row to the stored ticket without losing newer data or undoing a deletion or redaction."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from ticketsearch.importing.reader import TicketFile
from ticketsearch.importing.rows import Row
from ticketsearch.importing.versions import is_outdated
from ticketsearch.models import Removal, Ticket
from ticketsearch.repositories.removals import find_redacted_fields

TEXT_FIELDS = ("title", "description", "resolution")

_MAX_CREATION_TIME_ERROR = timedelta(days=2)  # covers any time zone, and a date without a time

type Protection = Literal["outdated", "deleted", "redacted"]


class MergeResult(NamedTuple):
    """The ticket to store, or None to skip the row, and the rule that prevented a change, if any."""

    ticket: Ticket | None
    protection: Protection | None = None


def merge_row(
    connection: Connection, file: TicketFile, row: Row, stored: Ticket | None, removal: Removal | None
) -> MergeResult:
    """Apply `row` of `file` to `stored`. Raises InputError if the file cannot create a ticket.

    `removal` is the ticket's record of deletion and redactions, if it has one.
    """
    if "*" in file.options.restore or row.fields["id"] in file.options.restore:
        return MergeResult(file.parser.build_ticket(row, stored))
    if stored is None:
        if removal and removal.deleted_at and not _has_other_creation_time(row, removal.created_at):
            return MergeResult(None, "deleted")
        return MergeResult(file.parser.build_ticket(row))
    # The update time and solution of a ticket that is being replaced by another say nothing about the row.
    if not (file.options.overwrite and _has_other_creation_time(row, stored.created_at)):
        if is_outdated(row, stored, file.parser):
            return MergeResult(None, "outdated")
        row = _drop_empty_resolution(row, stored)
    ticket = file.parser.build_ticket(row, stored)
    is_redacted = removal is not None and _reapply_redactions(connection, ticket, stored, removal)
    return MergeResult(ticket, "redacted" if is_redacted else None)


def _has_other_creation_time(row: Row, created_at: datetime | None) -> bool:
    """Return whether `row` is provably not the ticket that was created at `created_at`."""
    row_time = row.fields.get("created_at")
    return bool(row_time and created_at and abs(row_time - created_at) > _MAX_CREATION_TIME_ERROR)


def _drop_empty_resolution(row: Row, stored: Ticket) -> Row:
    is_empty = not str(row.fields.get("resolution") or "").strip()
    # The closing note of an unsolved ticket moves to its attributes.
    if is_empty and stored.resolution and stored.resolution not in row.attributes.values():
        return replace(
            row, fields={name: value for name, value in row.fields.items() if name != "resolution"}
        )
    return row


def _reapply_redactions(connection: Connection, ticket: Ticket, stored: Ticket, removal: Removal) -> bool:
    """Reset each field and attribute of `ticket` that contains removed text. Return whether any did."""
    new_fields = ticket.to_validated_row()
    redacted_fields = find_redacted_fields(
        connection,
        removal,
        {name: getattr(stored, name) for name in TEXT_FIELDS},
        {name: new_fields[name] for name in TEXT_FIELDS},
    )
    for name in redacted_fields:
        setattr(ticket, name, getattr(stored, name))
    redacted_keys = find_redacted_fields(connection, removal, stored.attributes, new_fields["attributes"])
    ticket.attributes = {
        **{key: value for key, value in new_fields["attributes"].items() if key not in redacted_keys},
        **{key: value for key, value in stored.attributes.items() if key in redacted_keys},
    }
    return bool(redacted_fields or redacted_keys)
