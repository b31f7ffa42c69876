"""Running the migrations, and checking that a database has them."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakSet

from psycopg.errors import DependentObjectsStillExist
from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError
lazy from alembic import command
lazy from alembic.config import Config

from ticketsearch.database import catalog
from ticketsearch.database.statements import connect_autocommit, execute_sql, translate_errors
from ticketsearch.errors import DatabaseError, InputError, SchemaError

# Listed here so that checking a database need not import Alembic. A test compares it with migrations/.
REVISIONS = ("0001", "0002")

_checked_engines: WeakSet[Engine] = WeakSet()


def get_revision(connection: Connection) -> str | None:
    """Return the schema revision, or None if there is no schema. The transaction stays usable."""
    if execute_sql(connection, "SELECT to_regclass('ticketsearch.alembic_version')").scalar() is None:
        return None
    return execute_sql(connection, "SELECT version_num FROM ticketsearch.alembic_version").scalar()


def check_revision(connection: Connection) -> None:
    """Raise SchemaError unless the schema is at the newest revision. Success is cached for each engine."""
    if connection.engine in _checked_engines:
        return
    revision = _get_known_revision(connection)
    if revision != REVISIONS[-1]:
        state = f"is at revision {revision}, behind {REVISIONS[-1]}" if revision else "is missing"
        raise SchemaError(
            f"The ticketsearch schema {state}. Run `ticketsearch db upgrade`, "
            "or give a DBA the output of `ticketsearch db upgrade --sql`."
        )
    _checked_engines.add(connection.engine)


@contextmanager
def connect_checked(engine: Engine) -> Iterator[Connection]:
    """Yield an autocommit connection of engine, after `check_revision`."""
    with connect_autocommit(engine) as connection:
        check_revision(connection)
        yield connection


def upgrade_schema(engine: Engine, target: str = "head") -> None:
    """Upgrade to revision target in one transaction. Raises SchemaError if the schema is ahead."""
    with _begin_migration(engine) as connection:
        command.upgrade(build_alembic_config(connection), target)


def downgrade_schema(engine: Engine, target: str) -> None:
    """Downgrade to revision target; "base" drops every table. Raises InputError if target is unknown."""
    _checked_engines.discard(engine)
    with _begin_migration(engine, drops_schema=target == "base") as connection:
        command.downgrade(build_alembic_config(connection), _validate_revision(target))


def build_upgrade_sql(start: str = "base") -> str:
    """Return the SQL that upgrades a database from revision start. Needs no connection."""
    output = io.StringIO()
    command.upgrade(build_alembic_config(output=output), f"{_validate_revision(start)}:head", sql=True)
    return output.getvalue()


def build_downgrade_sql(target: str) -> str:
    """Return the SQL that downgrades from the newest revision to target. Needs no connection."""
    output = io.StringIO()
    command.downgrade(build_alembic_config(output=output), f"head:{_validate_revision(target)}", sql=True)
    return output.getvalue()


def build_alembic_config(connection: Connection | None = None, output: io.StringIO | None = None) -> Config:
    package = Path(__file__).parents[1]
    # The wheel holds the migrations inside the package, a checkout beside it.
    directory = package / "migrations" if (package / "migrations").is_dir() else package.parent / "migrations"
    config = Config(output_buffer=output, attributes={"connection": connection})
    config.set_main_option("script_location", str(directory).replace("%", "%%"))
    return config


@contextmanager
def _begin_migration(engine: Engine, *, drops_schema: bool = False) -> Iterator[Connection]:
    """Yield a transaction. If the user's objects block it, raise a DatabaseError that names them."""
    with translate_errors(), engine.connect() as connection:
        try:
            with connection.begin():
                _get_known_revision(connection)
                yield connection
        except DBAPIError as error:
            if not isinstance(error.orig, DependentObjectsStillExist):
                raise
            # PostgreSQL names only the dependents of the statement that failed.
            details = (error.orig.diag.message_detail or "").splitlines()
            names = {line.partition(" depends on ")[0] for line in details}
            if drops_schema:
                names.update(catalog.list_dependent_objects(connection))
            raise DatabaseError(
                "Nothing was changed, because these objects depend on the schema: "
                f"{'; '.join(sorted(names))}. Drop them, and run this again.",
                error.orig.sqlstate,
            ) from error


def _validate_revision(name: str) -> str:
    if name not in ("base", *REVISIONS):
        raise InputError(f"There is no revision {name!r}; choose from base, {', '.join(REVISIONS)}.")
    return name


def _get_known_revision(connection: Connection) -> str | None:
    revision = get_revision(connection)
    if revision is not None and revision not in REVISIONS:
        raise SchemaError(
            f"The ticketsearch schema is at revision {revision}, ahead of this version's {REVISIONS[-1]}. "
            f"Upgrade ticketsearch, or run `ticketsearch db downgrade {REVISIONS[-1]}` with the newer one."
        )
    return revision
