"""What searches leave out of tickets and queries, and the DBA's patterns for it."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import BigInteger, Connection, Text, delete, select, true
from sqlalchemy.dialects.postgresql import insert

from ticketsearch.database import functions
from ticketsearch.database.statements import execute_statement
from ticketsearch.errors import DatabaseError, InputError
from ticketsearch.models import BoilerplatePattern, Ticket
from ticketsearch.models.ticket import sanitize_text

INVALID_REGULAR_EXPRESSION = "2201B"
CHECK_VIOLATION = "23514"


class Problem(NamedTuple):
    """A ticket's text as it is searched: without markup, secrets and boilerplate. One part may be empty."""

    title: str
    description: str


class BoilerplateEntry(NamedTuple):
    """A row of `ticketsearch.list_boilerplate()`."""

    kind: str
    content: str
    ticket_count: int


def extract_problems(connection: Connection, tickets: Iterable[Ticket]) -> list[Problem]:
    """Return the problem that each of tickets states."""
    tickets = list(tickets)
    rows = functions.unnest_texts(
        title=[sanitize_text(ticket.title or "") for ticket in tickets],
        description=[sanitize_text(ticket.description or "") for ticket in tickets],
    )
    problem = functions.call_table_function(
        "extract_problem", rows.c.title, rows.c.description, title=Text, description=Text
    )
    statement = select(problem).select_from(rows.join(problem, true())).order_by(rows.c.row_number)
    return [Problem(**row) for row in execute_statement(connection, statement).mappings()]


def list_boilerplate(connection: Connection) -> list[BoilerplateEntry]:
    """Return the boilerplate in a sample of the visible tickets, most frequent first."""
    entries = functions.call_table_function(
        "list_boilerplate", kind=Text, content=Text, ticket_count=BigInteger
    )
    return [BoilerplateEntry(**row) for row in execute_statement(connection, select(entries)).mappings()]


def add_pattern(connection: Connection, pattern: str) -> None:
    """Store a regular expression. Raises InputError if it is invalid, too long, or matches empty text."""
    statement = insert(BoilerplatePattern).values(pattern=sanitize_text(pattern)).on_conflict_do_nothing()
    try:
        execute_statement(connection, statement)
    except DatabaseError as error:
        if error.sqlstate not in (INVALID_REGULAR_EXPRESSION, CHECK_VIOLATION):
            raise
        raise InputError(
            "pattern must be a PostgreSQL regular expression of at most 1,000 characters "
            f"that does not match empty text; got {pattern!r:.80}."
        ) from error


def remove_pattern(connection: Connection, pattern: str) -> None:
    """Delete a stored regular expression. Raises InputError if there is none."""
    statement = delete(BoilerplatePattern).where(BoilerplatePattern.pattern == sanitize_text(pattern))
    if not execute_statement(connection, statement).rowcount:
        raise InputError(f"There is no pattern {pattern!r:.80}; `ticketsearch boilerplate` lists them.")
