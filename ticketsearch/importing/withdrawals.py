"""Delete the stored tickets that a newer export flags as deleted or restricted."""

from itertools import batched

from sqlalchemy import Engine
from sqlalchemy.orm import Session

from ticketsearch.database.statements import translate_errors
from ticketsearch.importing.reader import WITHDRAWN_TITLE_LENGTH, TicketFile
from ticketsearch.importing.rows import Row
from ticketsearch.importing.versions import is_outdated, is_same_time
from ticketsearch.models.ticket import Ticket, sanitize_text
from ticketsearch.repositories import bulk_import
from ticketsearch.repositories.tickets import TicketRepository, get_connection

_BATCH_SIZE = 256


def delete_withdrawn_tickets(engine: Engine, file: TicketFile) -> list[str]:
    """Delete the stored copies of `file.withdrawn_rows`, except in a dry run, and return their ids."""
    deleted_ids = []
    for rows in batched(file.withdrawn_rows.values(), _BATCH_SIZE, strict=False):
        rows_by_id = {sanitize_text(row.fields["id"]): row for row in rows}
        with translate_errors(), Session(engine) as session, session.begin():
            repository = TicketRepository(session)
            stored = repository.get_many(rows_by_id).values()
            ids = [ticket.id for ticket in stored if _applies_to(rows_by_id[ticket.id], ticket, file)]
            if ids and not file.options.dry_run:
                bulk_import.begin_import(get_connection(session))
                repository.delete_all(ids)
            deleted_ids += ids
    return sorted(deleted_ids)


def _applies_to(row: Row, stored: Ticket, file: TicketFile) -> bool:
    """Return whether `row` is the ticket `stored`, not another system's with its id, and is not outdated."""
    title, created_at = row.fields["title"], row.fields["created_at"]
    has_same_title = title and (stored.title or stored.description or "")[:WITHDRAWN_TITLE_LENGTH] == title
    has_same_time = (
        created_at and stored.created_at and is_same_time(created_at, stored.created_at, file.parser.zone)
    )
    return bool(has_same_title or has_same_time) and not is_outdated(row, stored, file.parser)
