"""Statement execution and translation of driver errors."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, overload

import psycopg
from sqlalchemy import Connection, CursorResult, Engine, Executable, exc
from sqlalchemy.sql.selectable import TypedReturnsRows

from ticketsearch.database.adapters import register_dumpers
from ticketsearch.errors import DatabaseError, InputError, ModelError, SchemaError, TicketSearchError

# The exception classes for the SQLSTATEs that the schema's functions raise.
_CUSTOM_SQLSTATES: dict[str | None, type[TicketSearchError]] = {"TS001": InputError, "TS002": ModelError}
_MISSING_OBJECT_SQLSTATES = ("3F000", "42P01")

type Parameters = Mapping[str, Any]


@overload
def execute_statement[*Columns](
    connection: Connection,
    statement: TypedReturnsRows[*Columns],
    parameters: Parameters | Sequence[Parameters] | None = None,
) -> CursorResult[*Columns]: ...
@overload
def execute_statement(
    connection: Connection, statement: Executable, parameters: Parameters | Sequence[Parameters] | None = None
) -> CursorResult[*tuple[Any, ...]]: ...
def execute_statement(
    connection: Connection, statement: Executable, parameters: Parameters | Sequence[Parameters] | None = None
) -> Any:
    """Execute a SQLAlchemy statement, once for each mapping if parameters is a sequence.

    The result has plain rows, also for `select(MappedClass)`. Raises what `translate_errors` raises.
    """
    with translate_errors():
        register_dumpers(connection)
        return connection.execute(statement, parameters)


def execute_sql(
    connection: Connection, statement: str, parameters: Parameters | list[Parameters] | None = None
) -> CursorResult[*tuple[Any, ...]]:
    """Execute SQL text with %(name)s placeholders. Reserved for catalogue queries and DDL."""
    with translate_errors():
        register_dumpers(connection)
        return connection.exec_driver_sql(statement, parameters, {"no_parameters": parameters is None})


@contextmanager
def connect_autocommit(engine: Engine) -> Iterator[Connection]:
    """Yield a connection of engine on which each statement is its own transaction."""
    with translate_errors(), engine.connect() as connection:
        yield connection.execution_options(isolation_level="AUTOCOMMIT")


@contextmanager
def translate_errors() -> Iterator[None]:
    """Re-raise SQLAlchemy's and psycopg's database errors as subclasses of TicketSearchError."""
    try:
        yield
    except exc.DBAPIError as error:
        raise _translate_error(error.orig or error) from error
    except psycopg.Error as error:
        raise _translate_error(error) from error
    except exc.TimeoutError as error:
        raise DatabaseError("Every connection to the database is in use; try again.") from error


def _translate_error(error: BaseException) -> TicketSearchError:
    sqlstate = getattr(error, "sqlstate", None)
    # Only the primary message is used, because the detail can contain a whole row.
    message = error.diag.message_primary if isinstance(error, psycopg.Error) else None
    message = (message or str(error).strip().partition("\n")[0]).rstrip(".")
    if sqlstate in _CUSTOM_SQLSTATES:
        return _CUSTOM_SQLSTATES[sqlstate](f"{message}.")
    # A missing table outside the schema's functions can be the application's own, in a `where` condition.
    is_in_function = isinstance(error, psycopg.Error) and error.diag.context is not None
    if sqlstate in _MISSING_OBJECT_SQLSTATES and (is_in_function or "ticketsearch" in message):
        return SchemaError(f"The schema is incomplete ({message}). Run `ticketsearch db upgrade`.", sqlstate)
    if sqlstate is None and isinstance(error, psycopg.OperationalError):
        return DatabaseError(f"Cannot reach the database: {message}.")
    return DatabaseError(f"The database refused: {message}.", sqlstate)
