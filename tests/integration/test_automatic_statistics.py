"""Every way of writing tickets leaves current statistics and calibration."""

import psycopg
import pytest
from sqlalchemy.orm import Session

from tests.support.postgres import run_sql
from tests.support.samples import generate_vectors, make_ticket
from ticketsearch import TicketRepository, connect

pytestmark = pytest.mark.one_server("a shard cannot refresh the statistics")

STATISTICS = """
    SELECT ticket_count, sample_size, mean_cosine, cosine_stddev,
        (SELECT sum(term::bigint * ticket_count) FROM ticketsearch.term_statistics)
    FROM ticketsearch.collection, ticketsearch.models
"""
INSERT = """
    INSERT INTO ticketsearch.tickets (id, status, title)
    SELECT n, 'solved', '{word} code' || n % 7 FROM generate_series({first}, {last}) AS n
"""


def build_insert(first, last, word="printer"):
    return INSERT.format(first=first, last=last, word=word)


def assert_statistics_are_current(url, ticket_count):
    [statistics] = run_sql(url, STATISTICS)
    assert statistics[0] == ticket_count
    assert run_sql(url, "SELECT ticketsearch.refresh_statistics(true)", STATISTICS) == [statistics]


def test_copy_then_vectors_in_sql(url):
    with psycopg.connect(url) as connection:
        with connection.cursor().copy("COPY ticketsearch.tickets (id, status, title) FROM STDIN") as copy:
            for n in range(150):
                copy.write_row((n, "solved", f"printer code{n % 7}"))
        connection.commit()
        assert_statistics_are_current(url, 150)
        connection.execute(
            "SELECT ticketsearch.store_vectors('external:test:3', %s, %s::real[])",
            [list(map(str, range(150))), [[1, 0, 0], [0, 1, 0]] * 75],
        )
    assert_statistics_are_current(url, 150)
    assert run_sql(url, STATISTICS)[0][1:3] == (150, 0)  # equal vectors count as repeats


@pytest.mark.parametrize("isolation", ["REPEATABLE READ", "SERIALIZABLE"])
def test_isolation_level(url, isolation):
    with Session(connect(url, isolation_level=isolation)) as session, session.begin():
        TicketRepository(session).save_all(map(make_ticket, map(str, range(50))), generate_vectors(50, 3))
    assert_statistics_are_current(url, 50)


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
def test_concurrent_writers_both_commit(url, isolation):
    with psycopg.connect(url) as first, psycopg.connect(url) as second:
        for n, connection in enumerate((first, second)):
            connection.execute(f"SET TRANSACTION ISOLATION LEVEL {isolation}")
            connection.execute(build_insert(n, n))
    assert run_sql(url, "SELECT count(*) FROM ticketsearch.keywords") == [(2,)]


def test_single_row_writes_refresh_at_every_fifth(url):
    run_sql(url, build_insert(1, 100), *(build_insert(n, n) for n in range(101, 151)))
    assert run_sql(url, STATISTICS)[0][0] == 144  # 100, 120, 144


@pytest.mark.parametrize(
    ("statement", "ticket_count"),
    [
        ("DELETE FROM ticketsearch.tickets WHERE id::int > 10", 10),
        ("UPDATE ticketsearch.tickets SET title = 'scanner'", 50),
        (f"DELETE FROM ticketsearch.tickets; {build_insert(51, 100, 'scanner')}", 50),
        ("TRUNCATE ticketsearch.tickets CASCADE", 0),
    ],
    ids=["delete", "update", "replace", "truncate"],
)
def test_mass_change(url, statement, ticket_count):
    run_sql(url, build_insert(1, 50), statement)
    assert_statistics_are_current(url, ticket_count)


def test_defer_statistics_leaves_refresh_to_next_write(url):
    deferred_insert = f"SET LOCAL ticketsearch.defer_statistics = on; {build_insert(1, 50)}"
    assert run_sql(url, deferred_insert, STATISTICS)[0][0] == 0
    run_sql(url, build_insert(51, 51))
    assert_statistics_are_current(url, 51)


def test_refresh_skips_locked_model(url):
    with psycopg.connect(url) as holder:
        holder.execute("SELECT FROM ticketsearch.models FOR UPDATE")
        assert run_sql(url, build_insert(1, 5), STATISTICS)[0][0] == 5


def test_growth_repeats_learning_only_after_doubling(url):
    states = []
    for first, last in ((1, 500), (501, 700), (701, 1000)):
        run_sql(url, build_insert(first, last))
        states += run_sql(url, "SELECT ticket_count, sample_checksum FROM ticketsearch.collection")
    counts, checksums = zip(*states, strict=True)
    assert counts == (500, 700, 1000) and checksums[0] == checksums[1] != checksums[2]
