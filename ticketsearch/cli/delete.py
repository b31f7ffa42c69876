"""The `delete` command."""

import re
import sys
from datetime import UTC, datetime, timedelta
from typing import Annotated

from typer import Argument, Option, confirm
lazy from sqlalchemy.orm import Session

from ticketsearch.cli.common import open_session
from ticketsearch.cli.output import print_message
from ticketsearch.errors import InputError
lazy from ticketsearch.repositories.labels import LabelRepository
lazy from ticketsearch.repositories.tickets import TicketRepository

MAX_UNCONFIRMED_COUNT = 10

_AGE_PATTERN = re.compile(r"([0-9]{1,4}) ?(d|w|m|y|days?|weeks?|months?|years?)")
_MAX_AGE_DAYS = 700_000  # keeps the cutoff within the range of datetime
_DAYS_PER_UNIT = {"d": 1, "w": 7, "m": 30.4375, "y": 365.25}


def delete_tickets(
    ids: Annotated[list[str] | None, Argument(metavar="[ID]...", help="The tickets' ids.")] = None,
    before: Annotated[str | None, Option(metavar="TIME", help="Those created before this.")] = None,
    older_than: Annotated[str | None, Option(metavar="AGE", help="Those older than 90d, 18m or 5y.")] = None,
    queries: Annotated[
        bool, Option("--queries", help="Delete labelled queries instead; age counts from the latest label.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count them.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
) -> None:
    """Delete tickets by id or by age, with their vectors, keywords and labels.

    Later imports skip them; `import --restore` brings them back.
    """
    if [bool(ids), before is not None, older_than is not None].count(True) != 1:
        raise InputError("Pass exactly one of: ids, --before, --older-than.")
    cutoff = before if older_than is None else _compute_cutoff(older_than)
    singular, plural = ("query", "queries") if queries else ("ticket", "tickets")
    with open_session() as session:
        ids, total_count = (_find_queries if queries else _find_tickets)(session, set(ids or ()), cutoff)
    count = len(ids)
    needs_confirmation = count > MAX_UNCONFIRMED_COUNT and sys.stdin.isatty() and not (yes or dry_run)
    # Outside a transaction, which would block migrations and vacuum while the prompt waits.
    if needs_confirmation and not confirm(f"Delete {count:,} of {total_count:,} {plural}?", err=True):
        raise InputError(f"No {singular} was deleted.")
    if count and not dry_run:
        with open_session() as session:
            if queries:
                count = LabelRepository(session).delete_queries(ids)
            else:
                count = TicketRepository(session).delete_all(ids)
                TicketRepository(session).refresh_statistics()
    print_message(
        f"{'Would delete' if dry_run else 'Deleted'} {count:,} {singular if count == 1 else plural}."
    )


def _find_tickets(session: Session, ids: set[str], cutoff: datetime | str | None) -> tuple[list[str], int]:
    """Return ids, or the ids of the tickets before cutoff, and the number of all tickets."""
    tickets = TicketRepository(session)
    if missing_ids := ids - tickets.get_many(ids).keys():
        raise InputError(f"There is no ticket {min(missing_ids)!r:.80}, so none was deleted.")
    return list(ids) if cutoff is None else tickets.ids_before(cutoff), tickets.count()


def _find_queries(session: Session, ids: set[str], cutoff: datetime | str | None) -> tuple[list[str], int]:
    """`_find_tickets` for labelled queries."""
    labels = LabelRepository(session)
    stored_ids = {query.id for query in labels.queries()}
    if missing_ids := ids - stored_ids:
        raise InputError(f"There is no query {min(missing_ids)!r:.80}, so none was deleted.")
    return list(ids) if cutoff is None else labels.query_ids_before(cutoff), len(stored_ids)


def _compute_cutoff(age: str) -> datetime:
    """Return the current time minus age, such as "90d"."""
    if not (match := _AGE_PATTERN.fullmatch(age.strip().lower())):
        raise InputError(
            f"--older-than must be a number with a unit, such as 90d, 6w, 18m or 5y; got {age!r:.60}."
        )
    days = int(match[1]) * _DAYS_PER_UNIT[match[2][:1]]
    return datetime.now(UTC) - timedelta(min(days, _MAX_AGE_DAYS))
