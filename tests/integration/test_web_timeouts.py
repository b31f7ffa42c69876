"""Searches that wait for a lock: timeout, cancellation, and the connections left for other requests."""

import json
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection

import httpx2
import psycopg
import pytest

from tests.support.samples import make_ticket, wait_until
from tests.support.web_server import run_server
from ticketsearch import connect

QUERY = {"text": "printer"}
POOL_SIZE = 3

pytestmark = pytest.mark.one_server("counts the coordinator's lock waits")


@pytest.fixture
def small_engine(url, tickets):
    tickets.save(make_ticket("1", "Printer offline"))
    tickets.session.commit()
    engine = connect(url, pool_size=POOL_SIZE, max_overflow=0)
    yield engine
    engine.dispose()


@contextmanager
def lock_tickets(url):
    """Lock the ticket table, and yield a function that counts the statements waiting for it."""
    with psycopg.connect(url) as connection:
        connection.execute("LOCK ticketsearch.tickets")
        count_waiting = """
            SELECT count(*) FROM pg_locks JOIN pg_database AS d ON d.oid = database
            WHERE NOT granted AND datname = current_database()
        """
        yield lambda: connection.execute(count_waiting).fetchone()[0]


def test_abandoned_searches_are_cancelled_and_leave_a_connection(url, small_engine):
    with (
        run_server(small_engine, search_timeout_seconds=600) as base_url,
        httpx2.Client(base_url=f"{base_url}api", trust_env=False, timeout=20) as api,
    ):
        with lock_tickets(url) as count_waiting:
            with ExitStack() as clients:
                for _ in range(50):  # more than the server has threads
                    client = clients.enter_context(closing(HTTPConnection("127.0.0.1", api.base_url.port)))
                    client.request(
                        "POST", "/api/search", json.dumps(QUERY), {"Content-Type": "application/json"}
                    )
                wait_until(lambda: count_waiting() == POOL_SIZE - 1)
                assert api.get("health").status_code == 200
            wait_until(lambda: count_waiting() == 0 == small_engine.pool.checkedout())
        assert [hit["id"] for hit in api.post("search", json=QUERY).json()["hits"]] == ["1"]


def test_blocked_search_times_out(url, small_engine):
    with (
        run_server(small_engine, search_timeout_seconds=0.2) as base_url,
        httpx2.Client(base_url=f"{base_url}api", trust_env=False, timeout=20) as api,
        lock_tickets(url) as count_waiting,
    ):
        for path, body in [("search", QUERY), ("display/similar", {"id": "1"})]:
            response = api.post(path, json=body)
            assert (response.status_code, response.headers["Error-Code"]) == (503, "timeout")
            assert "--search-timeout" in response.json()["error"]
        assert count_waiting() == 0
