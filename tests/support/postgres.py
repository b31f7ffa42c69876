"""The PostgreSQL server for tests, and temporary databases on it."""

import os
import shutil
import subprocess
import sysconfig
from contextlib import contextmanager

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
lazy from testcontainers.community.postgres import PostgresContainer

from ticketsearch import connect
from ticketsearch.admin import citus
from ticketsearch.database import catalog, migration_runner
from ticketsearch.database.embedded.binaries import get_binary_directory
from ticketsearch.settings import get_setting
from ticketsearch.testing.databases import TemporaryDatabases, start_test_server


@contextmanager
def start_database_server():
    """Yield a superuser's connection string. A container takes the place of the temporary server."""
    if not get_setting("TEST_DATABASE_URL") and has_docker():
        with PostgresContainer("pgvector/pgvector:pg18", driver=None) as container:
            yield container.get_connection_url()
    else:
        with start_test_server() as url:
            yield url


def has_docker():
    return shutil.which("docker") and subprocess.run(["docker", "info"], capture_output=True).returncode == 0


def run_sql(url, *statements):
    """Execute statements in autocommit mode, and return the rows of the last one."""
    with psycopg.connect(url, autocommit=True) as connection:
        for statement in statements:
            cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


class Cluster(TemporaryDatabases):
    """A server, or a Citus coordinator whose workers accept the same credentials."""

    def __init__(self, url):
        super().__init__(url)
        self.is_citus = bool(run_sql(url, "SELECT 1 FROM pg_extension WHERE extname = 'citus'"))
        self.workers = run_sql(url, "SELECT * FROM citus_get_active_worker_nodes()") if self.is_citus else []
        self.nodes += [make_conninfo(url, host=host, port=port) for host, port in self.workers]

    def join_workers(self, url):
        name = conninfo_to_dict(url)["dbname"]
        for node in self.nodes:
            run_sql(make_conninfo(node, dbname=name), "CREATE EXTENSION citus")
        [(host, port)] = run_sql(self.url, "SELECT nodename, nodeport FROM pg_dist_node WHERE groupid = 0")
        run_sql(
            make_conninfo(self.url, dbname=name),
            f"ALTER DATABASE {name} SET citus.shard_count = 4",
            f"SELECT citus_set_coordinator_host('{host}', {port})",
            *(f"SELECT citus_add_node('{host}', {port})" for host, port in self.workers),
        )

    def create_snapshot(self, url):
        """Copy the database at url, which must have no connections, and return the copy's name."""
        return self._create(conninfo_to_dict(url)["dbname"], "")

    def restore_snapshot(self, url, snapshot_name):
        """Replace the database at url by a copy of snapshot_name."""
        name = conninfo_to_dict(url)["dbname"]
        run_sql(
            self.url, f"DROP DATABASE {name} WITH (FORCE)", f"CREATE DATABASE {name} TEMPLATE {snapshot_name}"
        )

    def _create_migrated(self, options):
        if not self.is_citus:
            return super()._create_migrated(options)
        name = self._create("template0", options)  # a distributed database cannot be a template
        self.join_workers(url := make_conninfo(self.url, dbname=name))
        engine = connect(url)
        migration_runner.upgrade_schema(engine)
        citus.distribute_tables(engine)
        engine.dispose()
        return name


def run_program(name, *arguments, input=None):
    """Run a PostgreSQL binary, with `ticketsearch` on PATH, and return its output."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    process = subprocess.run(
        [get_binary_directory() / name, *map(str, arguments)],
        input=input,
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, "PATH": path},
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def run_psql(url, script):
    """Run script in psql, and return its output as rows of strings."""
    output = run_program("psql", "-XAtq", "-v", "ON_ERROR_STOP=1", url, input=script)
    return [line.split("|") for line in output.splitlines()]


def supports_hnsw(engine):
    """Whether the server's pgvector is recent enough for `index.enable`."""
    with engine.connect() as connection:
        return catalog.get_pgvector_version(connection) >= (0, 8)
