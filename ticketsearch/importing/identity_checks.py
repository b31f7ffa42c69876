"""Check that a file's ids, id prefix and time zone agree with the stored tickets."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import batched
from typing import NamedTuple

from sqlalchemy import Connection

from ticketsearch.errors import InputError
from ticketsearch.importing.options import ImportOptions, get_saved_timezones
from ticketsearch.importing.reader import TicketFile
from ticketsearch.importing.rows import Row
from ticketsearch.importing.versions import get_row_update_time, is_same_time, is_zone_shift
from ticketsearch.models.ticket import sanitize_text
from ticketsearch.repositories import bulk_import, removals
from ticketsearch.repositories.bulk_import import IDENTITY_TEXT_LENGTH, TicketIdentity

_PAGE_SIZE = 2000
_NEW_TICKET_SAMPLE_SIZE = 200


class _FileTicket(NamedTuple):
    location: str
    identity: TicketIdentity
    has_update_time: bool


@dataclass
class _Comparison:
    """How the rows of a file relate to the stored tickets that have their ids."""

    match_count: int = 0
    conflict_count: int = 0
    first_conflict: str = ""
    dated_match_count: int = 0
    shifted_count: int = 0
    first_shift: str = ""
    new_ticket_sample: list[TicketIdentity] = field(default_factory=list)


def check_identities(connection: Connection, file: TicketFile, given_options: ImportOptions) -> None:
    """Raise InputError if importing `file` would overwrite other tickets, duplicate tickets or shift times.

    The whole file is rejected: its other rows would be duplicated when it is imported with another prefix.
    `given_options` are the user's own, without the remembered ones.
    """
    comparison = _compare_tickets(connection, file)
    if comparison.conflict_count and not given_options.overwrite:
        others = f", as do {comparison.conflict_count - 1:,} more" if comparison.conflict_count > 1 else ""
        message = (
            f"{comparison.first_conflict}{others}. Add --id-prefix PREFIX if the file comes from another "
            "system, or --overwrite if these are the same tickets."
        )
    elif given_options.timezone is None and comparison.shifted_count > comparison.dated_match_count / 2:
        message = f"{comparison.first_shift}. Add --timezone with the zone of the file's times."
    elif given_options.id_prefix is None and not (comparison.match_count or comparison.conflict_count):
        message = _describe_missing_prefix(connection, file, comparison.new_ticket_sample)
    else:
        message = ""
    if message:
        raise InputError(f"{file.name} was not imported: {message}")


def _compare_tickets(connection: Connection, file: TicketFile) -> _Comparison:
    comparison = _Comparison()
    for page in batched(_read_identities(file), _PAGE_SIZE, strict=False):
        stored_by_id = bulk_import.get_identities(connection, [each.identity.id for each in page])
        for location, new, has_update_time in page:
            if (stored := stored_by_id.get(new.id)) is None:
                if len(comparison.new_ticket_sample) < _NEW_TICKET_SAMPLE_SIZE:
                    comparison.new_ticket_sample.append(new)
            elif _is_same_ticket(new, stored, file, has_update_time) or _is_redacted(connection, new, stored):
                comparison.match_count += 1
                comparison.dated_match_count += bool(new.created_at and stored.created_at)
                if is_zone_shift(new.created_at, stored.created_at, file.parser.zone):
                    comparison.shifted_count += 1
                    comparison.first_shift = comparison.first_shift or (
                        f"{location} would move the creation time of {new.id!r:.60} from "
                        f"{_format_time(stored.created_at)} to {_format_time(new.created_at)}"
                    )
            else:
                comparison.conflict_count += 1
                comparison.first_conflict = comparison.first_conflict or (
                    f"the id {new.id!r:.60} on {location} belongs to a ticket with another title and no "
                    f"matching creation time ({stored.title or stored.description!r:.60})"
                )
    return comparison


def _read_identities(file: TicketFile) -> Iterator[_FileTicket]:
    for row in file:
        if isinstance(row, Row):
            title, description = (
                sanitize_text(str(row.fields.get(name) or ""))[:IDENTITY_TEXT_LENGTH]
                for name in ("title", "description")
            )
            identity = TicketIdentity(
                sanitize_text(row.fields["id"]), title, description, row.fields.get("created_at")
            )
            yield _FileTicket(row.location, identity, get_row_update_time(row, file.parser) is not None)


def _is_same_ticket(
    new: TicketIdentity, stored: TicketIdentity, file: TicketFile, has_update_time: bool
) -> bool:
    has_same_title = _is_same_text(new.title, stored.title)
    has_same_description = _is_same_text(new.description, stored.description)
    is_comparable = has_same_title is not None or (
        has_same_description is not None and "title" in file.columns
    )
    # Descriptions count only without titles, because unrelated tickets can share a template.
    if has_same_title or (has_same_title is None and has_same_description):
        return True
    if new.created_at and stored.created_at:
        has_text = bool(new.title or new.description)
        return not has_text or is_same_time(new.created_at, stored.created_at, file.parser.zone)
    return has_update_time or not is_comparable


def _is_same_text(first: str, second: str) -> bool | None:
    """Compare two texts, ignoring case and whitespace. Return None if either is empty."""
    return first.casefold().split() == second.casefold().split() if first and second else None


def _is_redacted(connection: Connection, new: TicketIdentity, stored: TicketIdentity) -> bool:
    """Return whether the stored text has been edited since it was imported."""
    removal = removals.get_removals(connection, [new.id]).get(new.id)
    stored_fields, new_fields = (
        {"title": each.title, "description": each.description} for each in (stored, new)
    )
    return bool(removal and removals.find_redacted_fields(connection, removal, stored_fields, new_fields))


def _describe_missing_prefix(connection: Connection, file: TicketFile, sample: list[TicketIdentity]) -> str:
    """Return why a file that has no stored ticket needs an explicit prefix, or "" if it needs none."""
    prefix = file.options.id_prefix or ""
    sample = [each._replace(id=each.id.removeprefix(prefix)) for each in sample]
    for new, stored in bulk_import.find_prefixed_tickets(connection, sample):
        stored_prefix = stored.id.removesuffix(new.id)
        is_longer_number = stored_prefix[-1:].isdigit() and new.id[0].isdigit()
        times = new.created_at, stored.created_at
        is_other_time = times[0] and times[1] and abs(times[0] - times[1]).days > 1
        if not (is_longer_number or is_other_time):
            return (
                f"its ticket {new.id!r:.60} is already stored as {stored.id!r:.60}. "
                f"Add --id-prefix {stored_prefix!r:.60}."
            )
    if sample and any(saved_prefixes := get_saved_timezones(file.saved_options)):
        return (
            "it has only new tickets, and files with these headers were imported with the id prefixes "
            f"{', '.join(map(repr, saved_prefixes))}. Add --id-prefix PREFIX, or --id-prefix '' for none."
        )
    return ""


def _format_time(time: datetime | None) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC" if time else "none"
