"""What only the embedded database does: a log without ticket text, and a worker inside `serve`."""

import subprocess
import sys

import psycopg
import pytest

from tests.support.postgres import run_sql
from tests.support.samples import BAG_OF_WORDS_MODEL, wait_until
from ticketsearch import connect
from ticketsearch.testing.databases import create_embedded_server


@pytest.fixture(scope="module")
def server():
    with create_embedded_server() as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("TICKETSEARCH_HOME", str(server.home))
        server.start()
        yield server


def run_invalid_copy(url):
    with psycopg.connect(url) as connection, pytest.raises(psycopg.DataError, match="Kovács"):
        connection.execute("CREATE TEMPORARY TABLE rows (created_at timestamptz)")
        with connection.cursor().copy("COPY rows FROM STDIN") as copy:
            copy.write_row(["Kovács nem tud belépni"])


def test_failed_copy_is_not_logged(server):
    url = server.get_url("postgres")
    run_invalid_copy(url)
    assert "Kovács" not in server.log_path.read_text("utf-8")

    run_sql(url, "ALTER SYSTEM SET log_min_messages = warning", "SELECT pg_reload_conf()")  # as in 0.1.0
    wait_until(lambda: run_sql(url, "SHOW log_min_messages") == [("warning",)])
    run_invalid_copy(url)
    assert "Kovács" in server.log_path.read_text("utf-8")

    connect().dispose()  # migrates
    run_invalid_copy(url)
    assert "Kovács" not in server.log_path.read_text("utf-8")


def test_serve_embeds_queued_tickets(server, embedding_server, monkeypatch):
    monkeypatch.setenv("TICKETSEARCH_MODEL", BAG_OF_WORDS_MODEL)
    connect().dispose()
    run_sql(
        server.get_url(), "INSERT INTO ticketsearch.tickets (id, title, status) VALUES ('1', 'VPN', 'open')"
    )
    with subprocess.Popen([sys.executable, "-m", "ticketsearch", "serve", "--port", "0"]) as process:
        try:
            wait_until(lambda: not run_sql(server.get_url(), "SELECT 1 FROM ticketsearch.queue"), 120)
        finally:
            process.terminate()
    assert ["VPN"] in [request["input"] for request in embedding_server.requests]
