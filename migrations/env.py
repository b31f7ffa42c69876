"""Alembic's entry point, for `alembic upgrade head` and `ticketsearch db upgrade` alike."""

from typing import Any

from alembic import context
from alembic.util import CommandError
from sqlalchemy import Connection

from ticketsearch.database.engines import connect_unmigrated
from ticketsearch.database.statements import translate_errors
from ticketsearch.errors import TicketSearchError
from ticketsearch.models import Base
from ticketsearch.models.base import OPTIONAL_INDEX_PREFIX
from ticketsearch.repositories.embedding_models import get_initial_model

PREAMBLE = (
    # Serialises concurrent migrations.
    "DO $$ BEGIN PERFORM pg_advisory_xact_lock(hashtext('ticketsearch.migrate')); END $$",
    # A pending lock request blocks every writer that queues behind it.
    "SET LOCAL lock_timeout = '5s'",
    # IF NOT EXISTS would need the CREATE privilege on the database, even if the schema exists.
    "DO $$ BEGIN IF to_regnamespace('ticketsearch') IS NULL THEN CREATE SCHEMA ticketsearch; END IF; END $$",
    # Alembic's comparison omits the schema name of tables on the search path.
    """DO $$ BEGIN PERFORM set_config('search_path', concat_ws(', ', 'pg_catalog', (
        SELECT nullif(extnamespace::regnamespace::text, 'ticketsearch')
        FROM pg_extension WHERE extname = 'vector'
    )), true); END $$""",
)


def is_managed_object(name: str | None, kind: str, _parents: Any) -> bool:
    if kind == "schema":
        return name == "ticketsearch"
    return not (kind == "index" and str(name).startswith(OPTIONAL_INDEX_PREFIX))


def run_migrations(connection: Connection | None) -> None:
    context.configure(
        connection=connection,
        dialect_name="postgresql",
        dialect_opts={"paramstyle": "named"},
        literal_binds=connection is None,
        target_metadata=Base.metadata,
        version_table_schema="ticketsearch",
        initial_model=get_initial_model(),  # revision 0001 stores it
        include_schemas=True,
        include_name=is_managed_object,
        autogenerate_plugins=["alembic.autogenerate.*", "~alembic.autogenerate.comments"],
    )
    with context.begin_transaction():
        for statement in PREAMBLE:
            context.execute(statement)
        context.run_migrations()


if context.is_offline_mode():
    run_migrations(None)
elif (caller_connection := context.config.attributes.get("connection")) is not None:
    run_migrations(caller_connection)
else:
    try:
        engine = connect_unmigrated(context.config.get_main_option("sqlalchemy.url"))
        with translate_errors(), engine.connect() as new_connection:
            run_migrations(new_connection)
        engine.dispose()
    except TicketSearchError as error:
        raise CommandError(str(error)) from None
