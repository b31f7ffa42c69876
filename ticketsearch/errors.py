"""The exception classes. Each message is one line that names the cause."""


class TicketSearchError(Exception):
    """The base class of every exception that ticketsearch raises."""


class InputError(TicketSearchError, ValueError):
    """A ticket, query, vector, file or option is invalid. Nothing was written."""


class ModelError(TicketSearchError):
    """A model cannot be loaded or run, or differs from the database's model."""


class DatabaseError(TicketSearchError):
    """PostgreSQL is unreachable or rejected a statement.

    `sqlstate` is the server's error code, if any; `__cause__` is the driver's exception.
    """

    def __init__(self, message: str, sqlstate: str | None = None) -> None:
        super().__init__(message)
        self.sqlstate = sqlstate


class SchemaError(DatabaseError):
    """The schema is missing, or its revision is older or newer than this version's."""
