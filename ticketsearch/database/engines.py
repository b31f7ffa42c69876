"""Engines for the configured server or the embedded one, and connection URL handling."""

import os
import re
from typing import Any
from urllib.parse import quote, urlencode
from weakref import WeakSet

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Engine, create_engine, event
from sqlalchemy.exc import OperationalError
lazy from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from ticketsearch.database import migration_runner
from ticketsearch.database.embedded.server import EmbeddedServer
from ticketsearch.database.statements import translate_errors
from ticketsearch.errors import InputError
from ticketsearch.settings import get_data_directory, get_setting

_SECRET_PARAMETER = re.compile("password|secret|^scram_")
_engines: WeakSet[Engine] = WeakSet()


def connect(url: str | None = None, **engine_options: Any) -> Engine:
    """Return an engine for url, else for TICKETSEARCH_DATABASE_URL, else for the embedded server.

    Args:
        url: A libpq URI or connection string. Only the embedded server is started and migrated.
        engine_options: Passed to SQLAlchemy's `create_engine`.

    Raises:
        InputError: The URL is invalid.
        DatabaseError: The embedded server cannot be started or migrated.
    """
    if url := url or get_setting("DATABASE_URL"):
        return _create_tracked_engine(url, engine_options)
    return connect_embedded("ticketsearch", **engine_options)


def connect_async(url: str | None = None, **engine_options: Any) -> AsyncEngine:
    """`connect` for asyncio. It blocks while the embedded server starts, so call it before serving."""
    if not (url := url or get_setting("DATABASE_URL")):
        connect_embedded("ticketsearch").dispose()
        url = EmbeddedServer(get_data_directory()).get_url()
    engine = create_async_engine("postgresql+psycopg://", **_build_engine_options(url, engine_options))
    _engines.add(engine.sync_engine)
    return engine


def connect_unmigrated(url: str | None = None) -> Engine:
    """`connect` for migration commands: it does not upgrade the embedded database."""
    if not (url := url or get_setting("DATABASE_URL")):
        server = EmbeddedServer(get_data_directory())
        server.start()
        with translate_errors(), server.acquire_lock():
            server.restrict_logging()
            _create_database(server, "ticketsearch")
        url = server.get_url()
    return _create_tracked_engine(url, {})


def connect_embedded(database: str, **engine_options: Any) -> Engine:
    """Start the embedded server, create and migrate database if needed, and return an engine for it."""
    server = EmbeddedServer(get_data_directory())
    server.start()
    engine = _create_tracked_engine(server.get_url(database), engine_options)
    with translate_errors():
        try:
            with engine.connect() as connection:
                is_current = migration_runner.get_revision(connection) == migration_runner.REVISIONS[-1]
        except OperationalError:
            is_current = False  # the database may not exist yet; any other cause is raised again below
        if not is_current:
            with server.acquire_lock():
                server.restrict_logging()
                _create_database(server, database)
                migration_runner.upgrade_schema(engine)
    # If the server has stopped, the next connection restarts it.
    event.listen(engine, "do_connect", lambda *_: server.start())
    return engine


def parse_connection_url(url: str) -> dict[str, Any]:
    """Return libpq's parameters for url. Raises InputError without quoting url, which may have a password."""
    try:
        arguments = _parse_conninfo(url)
    except psycopg.Error, ValueError:
        arguments = None
    # An unescaped @ or / in a password is parsed as part of the host, port or database, which errors quote.
    if (
        arguments is None
        or "@" in str(arguments.get("host", ""))[1:]
        or not re.fullmatch(r"[\d,]*", str(arguments.get("port", "")))
        or ("@" in str(arguments.get("dbname", "")) and "://" in url)
    ):
        raise InputError(
            "The database URL is not valid. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "and in the password write @ as %40, / as %2F and % as %25."
        )
    return {"connect_timeout": 10, "application_name": "ticketsearch", **arguments, "client_encoding": "utf8"}


def redact_url(url: str) -> str:
    """Return url without its passwords and secrets. Raises InputError if it is invalid."""
    parse_connection_url(url)  # rejects a URL whose password would be parsed as another component
    arguments = _parse_conninfo(url)
    public_arguments = {
        name: value for name, value in arguments.items() if not _SECRET_PARAMETER.search(name)
    }
    if public_arguments == arguments and url.startswith(("postgresql://", "postgres://")):
        return url
    return f"postgresql://?{urlencode(public_arguments, safe='/,', quote_via=quote)}"


def _parse_conninfo(url: str) -> dict[str, Any]:
    return conninfo_to_dict(re.sub(r"^(postgres(?:ql)?)\+\w+://", r"\1://", url))


def _build_engine_options(url: str, overrides: dict[str, Any]) -> dict[str, Any]:
    # Prepared statements are session state, which a pooler in transaction mode may not preserve.
    arguments = {**parse_connection_url(url), "prepare_threshold": None, **overrides.get("connect_args", {})}
    return {"pool_pre_ping": True, "hide_parameters": True, **overrides, "connect_args": arguments}


def _create_tracked_engine(url: str, options: dict[str, Any]) -> Engine:
    engine = create_engine("postgresql+psycopg://", **_build_engine_options(url, options))
    _engines.add(engine)
    return engine


def _create_database(server: EmbeddedServer, name: str) -> None:
    with psycopg.connect(server.get_url("postgres"), autocommit=True) as connection:
        if not connection.execute("SELECT FROM pg_database WHERE datname = %s", [name]).rowcount:
            connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))


def _discard_inherited_connections() -> None:
    for engine in _engines:
        engine.dispose(close=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_discard_inherited_connections)
