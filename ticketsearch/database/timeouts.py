"""Statement timeouts and cancellation."""

from contextlib import suppress
from typing import Any

import psycopg
from sqlalchemy import Connection, func, select

from ticketsearch.database.statements import execute_statement

QUERY_CANCELED_SQLSTATE = "57014"
_CANCEL_TIMEOUT_SECONDS = 5


def set_statement_timeout(connection: Connection, seconds: float) -> None:
    """Limit each statement of the current transaction to `seconds`, lock waits included.

    Raises:
        DatabaseError: The database is unreachable.
    """
    execute_statement(connection, select(func.set_config("statement_timeout", f"{seconds * 1000:.0f}", True)))


def cancel_statement(connection: Connection) -> None:
    """Ask the server to cancel the statement that `connection` is running in another thread, if any."""
    if connection.closed or connection.invalidated:
        return
    driver_connection: Any = connection.connection.driver_connection
    with suppress(psycopg.Error):  # the server is unreachable, which fails the statement too
        driver_connection.cancel_safe(timeout=_CANCEL_TIMEOUT_SECONDS)
