"""Temporary PostgreSQL servers and databases."""

import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo
from sqlalchemy import update

from ticketsearch.database import migration_runner
from ticketsearch.database.embedded.server import EmbeddedServer
from ticketsearch.database.engines import connect, parse_connection_url
from ticketsearch.database.statements import execute_statement
from ticketsearch.encoders import normalize_model_name
from ticketsearch.models import EmbeddingModel
from ticketsearch.repositories.embedding_models import get_known_dimensions
from ticketsearch.settings import get_setting


@contextmanager
def create_embedded_server() -> Iterator[EmbeddedServer]:
    """Yield a server in a temporary directory, not yet started. It is stopped and deleted on exit."""
    with tempfile.TemporaryDirectory(prefix="ticketsearch-") as home:
        Path(home).chmod(0o711)  # under root, the server runs as another user
        server = EmbeddedServer(Path(home))
        try:
            yield server
        finally:
            server.stop()


@contextmanager
def start_test_server() -> Iterator[str]:
    """Yield the connection string of TICKETSEARCH_TEST_DATABASE_URL, or else of a temporary server."""
    if url := get_setting("TEST_DATABASE_URL"):
        yield make_conninfo(**parse_connection_url(url))
        return
    with create_embedded_server() as server:
        server.start()
        with psycopg.connect(server.get_url("postgres"), autocommit=True) as connection:
            connection.execute("ALTER SYSTEM SET fsync = off")
            connection.execute("SELECT pg_reload_conf()")
        yield server.get_url("postgres")


class TemporaryDatabases:
    """Creates and drops databases on the server at url. Migrations run once, into a template."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.nodes = [url]  # the servers on which each database is created
        self._names: set[str] = set()
        self._template_name: str | None = None

    @contextmanager
    def create_database(self, model: str | None = None, options: str = "ENCODING UTF8") -> Iterator[str]:
        """Yield the connection string of a new database, which is dropped on exit.

        Args:
            model: The name of its embedding model. Without one, the database has no schema.
            options: SQL for the options of CREATE DATABASE.
        """
        name = self._create_migrated(options) if model else self._create("template0", options)
        url = make_conninfo(self.url, dbname=name)
        try:
            if model:
                _replace_model(url, normalize_model_name(model))
            yield url
        finally:
            self._drop(name)

    def drop_all(self) -> None:
        """Drop every remaining database, including the template."""
        for name in list(self._names):
            self._drop(name)
        self._template_name = None

    def _create_migrated(self, options: str) -> str:
        if self._template_name is None:
            name = self._create("template0", "ENCODING UTF8")
            engine = connect(make_conninfo(self.url, dbname=name))
            migration_runner.upgrade_schema(engine)
            engine.dispose()
            self._template_name = name
        return self._create(self._template_name, options)

    def _create(self, template_name: str, options: str) -> str:
        name = f"ticketsearch_test_{secrets.token_hex(6)}"
        statement = sql.SQL("CREATE DATABASE {} TEMPLATE {} {}")
        self._execute(statement.format(sql.Identifier(name), sql.Identifier(template_name), sql.SQL(options)))
        self._names.add(name)
        return name

    def _drop(self, name: str) -> None:
        self._names.discard(name)
        self._execute(sql.SQL("DROP DATABASE {} WITH (FORCE)").format(sql.Identifier(name)))

    def _execute(self, statement: sql.Composed) -> None:
        for node_url in self.nodes:
            with psycopg.connect(node_url, autocommit=True) as connection:
                connection.execute(statement)


def _replace_model(url: str, name: str) -> None:
    engine = connect(url)
    with engine.begin() as connection:
        execute_statement(
            connection, update(EmbeddingModel).values(name=name, dimensions=get_known_dimensions(name))
        )
    engine.dispose()
