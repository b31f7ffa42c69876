"""The `db` commands: the schema, its health and the embedded server."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ticketsearch.cli.common import Json, Sql, create_group, open_session, print_sql
from ticketsearch.cli.health_report import format_health
from ticketsearch.cli.output import print_message
from ticketsearch.errors import InputError
from ticketsearch.settings import get_data_directory, get_setting
from ticketsearch.text.escaping import format_json, format_single_line
lazy from ticketsearch.admin import citus, health, repair, restore
lazy from ticketsearch.database import engines, migration_runner
lazy from ticketsearch.database.embedded.binaries import get_binary_directory
lazy from ticketsearch.database.embedded.server import EmbeddedServer
lazy from ticketsearch.database.engines import connect
lazy from ticketsearch.encoders.loading import preload_default_encoder
lazy from ticketsearch.index.maintenance import rebuild_bloated_indexes
lazy from ticketsearch.repositories.queue import QueueRepository
lazy from ticketsearch.repositories.tickets import TicketRepository

app = create_group("The schema, its health and the embedded server.")


@app.command("upgrade")
def upgrade_schema(
    sql: Sql = False,
    start: Annotated[str, Option("--from", help="With --sql: the current revision.")] = "base",
) -> None:
    """Create the schema, or upgrade it to the newest revision."""
    if sql:
        print(migration_runner.build_upgrade_sql(start))
        return
    migration_runner.upgrade_schema(engines.connect_unmigrated())
    print_message(f"The schema is at revision {migration_runner.REVISIONS[-1]}.")


@app.command("downgrade")
def downgrade_schema(
    revision: Annotated[str, Argument(metavar="REVISION", help="A revision, or base to drop everything.")],
    sql: Sql = False,
    yes: Annotated[bool, Option("--yes", help="Confirm that base deletes every ticket.")] = False,
) -> None:
    """Downgrade the schema to an earlier revision."""
    if sql:
        print(migration_runner.build_downgrade_sql(revision))
        return
    if revision == "base" and not yes:
        raise InputError("Downgrading to base deletes every ticket and label. To confirm, add --yes.")
    migration_runner.downgrade_schema(engines.connect_unmigrated(), revision)
    print_message(f"The schema is at revision {revision}.")


@app.command("restore")
def restore_dump(
    path: Annotated[
        Path, Argument(metavar="FILE", exists=True, dir_okay=False, help="From pg_dump --format=custom.")
    ],
) -> None:
    """Restore a dump into a database that has no ticketsearch schema, and upgrade it."""
    restore.restore_dump(engines.connect_unmigrated(), path)
    print_message(f"Restored {path}. Grants are not restored.")


@app.command("status")
def print_status(as_json: Json = False) -> None:
    """Show versions, queue, sizes and index. Exits with 1 if there is a problem."""
    preload_default_encoder()  # to verify it against the database's probe
    report = health.check_health(connect())
    print(format_json(report.to_dict(), indent=2) if as_json else format_health(report))
    if report.problems:
        print_message(format_single_line(report.problems[0]))
        raise Exit(1)


@app.command("url")
def print_url(
    programs: Annotated[bool, Option("--programs", help="Print the directory of psql and pg_dump.")] = False,
) -> None:
    """Print a libpq URI for psql, without any password. Starts the embedded server if that is in use."""
    if programs:
        print(get_binary_directory(EmbeddedServer(get_data_directory()).get_major_version()))
    elif configured_url := get_setting("DATABASE_URL"):
        print(engines.redact_url(configured_url))
    else:
        connect().dispose()
        print(EmbeddedServer(get_data_directory()).get_url())


@app.command("stop")
def stop_server() -> None:
    """Stop the embedded server. The next command starts it again."""
    print_message(
        "Stopped the embedded server."
        if EmbeddedServer(get_data_directory()).stop()
        else "The embedded server is not running."
    )


@app.command("update-server")
def update_server(
    major: Annotated[
        int | None, Option(metavar="VERSION", help="Upgrade to this major version of PostgreSQL.")
    ] = None,
) -> None:
    """Restart the embedded server on the newest PostgreSQL and pgvector."""
    if get_setting("DATABASE_URL"):
        raise InputError("TICKETSEARCH_DATABASE_URL is set, so the embedded server is not in use.")
    server = EmbeddedServer(get_data_directory())
    backup_directory = server.update(major)
    print_message(
        f"The embedded server runs the newest PostgreSQL {server.get_major_version()} and pgvector."
    )
    if backup_directory:
        print_message(f"Delete {backup_directory}, the previous data directory, once you no longer need it.")


@app.command("refresh")
def refresh_database() -> None:
    """Repair missing keywords and queue rows, and recompute the ranking statistics."""
    if repaired_count := repair.repair_tickets(connect()):
        print_message(
            f"Repaired {repaired_count:,} tickets; `ticketsearch worker` embeds any that lack a vector."
        )
    with open_session() as session:
        refreshed = TicketRepository(session).refresh_statistics(force=True)
    with migration_runner.connect_checked(connect()) as connection:
        QueueRepository(connection).reindex_all()
    print_message(
        "Refreshed the statistics." if refreshed else "Another process is refreshing the statistics."
    )
    rebuild_bloated_indexes(connect())


@app.command("distribute")
def distribute_tables(sql: Sql = False) -> None:
    """On a Citus coordinator, distribute the tickets over its workers."""
    if sql:
        print_sql(citus.build_distribute_sql(connect()))
        return
    citus.distribute_tables(connect())
    print_message("The tickets are distributed.")
