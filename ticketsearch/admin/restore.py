"""Restoring a pg_dump archive into a database whose pgvector may be in another schema."""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine

from ticketsearch.database import catalog, migration_runner
from ticketsearch.database.embedded.binaries import get_binary_directory
from ticketsearch.database.statements import execute_sql, translate_errors
from ticketsearch.errors import InputError

_PREPARE = """
    DO $$ BEGIN IF to_regnamespace('ticketsearch') IS NULL THEN CREATE SCHEMA ticketsearch; END IF; END $$;
    DROP TABLE IF EXISTS ticketsearch.alembic_version;
    CREATE EXTENSION IF NOT EXISTS vector SCHEMA public
"""
_SOURCE_SCHEMA = re.compile(r'^    embedding ("(?:[^"]|"")+"|\w+)\.vector,', re.MULTILINE)
# Commands for psql, and a setting that PostgreSQL 16 does not have.
_SKIPPED_PREFIXES = (b"\\restrict ", b"\\unrestrict ", b"SET transaction_timeout ")


def restore_dump(engine: Engine, path: Path) -> None:
    """Restore the schema ticketsearch in one transaction, and then upgrade it to the newest revision.

    The connected role owns the restored objects. Grants are not restored.

    Args:
        engine: A database without the schema, or with one that was downgraded to base.
        path: An archive of `pg_dump --format=custom`, from a trusted source, since it contains SQL.

    Raises:
        InputError: The database has the schema already, or path is not a complete archive of it.
        DatabaseError: The database refused a statement. Nothing was restored.
    """
    with translate_errors(), engine.connect() as connection:
        if migration_runner.get_revision(connection) is not None:
            raise InputError(
                "This database already has a ticketsearch schema. "
                "`ticketsearch db downgrade base --yes` deletes it, with every ticket."
            )
        try:
            execute_sql(connection, _PREPARE)
            _run_script(connection, _read_script(path))
            if migration_runner.get_revision(connection) is None:
                raise InputError(f"{path} does not contain the schema ticketsearch.")
            connection.commit()
        finally:
            connection.invalidate()  # the script changes session settings
    migration_runner.upgrade_schema(engine)


def _read_script(path: Path) -> Iterator[bytes]:
    options = ["--schema=ticketsearch", "--no-owner", "--no-privileges", "--no-tablespaces", "--file=-"]
    command = [str(get_binary_directory() / "pg_restore"), *options, str(path.absolute())]
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as process:
            yield from process.stdout or ()
        if process.returncode:
            log.seek(0)
            raise InputError(f"Cannot restore {path}: {log.readline().strip()}")


def _run_script(connection: Connection, lines: Iterator[bytes]) -> None:
    driver: Any = connection.connection.driver_connection
    pending_lines: list[bytes] = []
    source_schema = None

    def execute_pending() -> None:
        nonlocal source_schema
        script = b"".join(pending_lines).decode()
        pending_lines.clear()
        if match := _SOURCE_SCHEMA.search(script):
            source_schema = match[1]
        driver.execute(_relocate_pgvector(connection, script, source_schema) if source_schema else script)

    for line in lines:
        if line.startswith(b"COPY ticketsearch."):
            execute_pending()
            with driver.cursor().copy(line) as copy:
                while (row := next(lines)) != b"\\.\n":
                    copy.write(row)
        elif not line.startswith(_SKIPPED_PREFIXES):
            pending_lines.append(line)
    execute_pending()


def _relocate_pgvector(connection: Connection, script: str, source_schema: str) -> str:
    """Replace source_schema in the names of pgvector's objects and in the functions' search paths."""
    target_schema = catalog.get_pgvector_schema(connection)
    names = "|".join(map(re.escape, catalog.list_extension_members(connection, "vector")))
    qualifier = rf"(?<![\w.]){re.escape(source_schema)}(?=\.(?:{names})(?!\w))"
    search_path = r"(?<=SET search_path TO 'ticketsearch', )'.+'(?=, 'pg_temp')"
    return re.sub(f"{qualifier}|{search_path}", lambda _: target_schema, script)
