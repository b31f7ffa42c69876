"""PostgreSQL's planner statistics contain no ticket text."""

import pytest

from tests.support.postgres import run_sql
from ticketsearch import connect
from ticketsearch.database import migration_runner

INSERT_TICKETS = """
    INSERT INTO ticketsearch.tickets (id, status, title, description, resolution, attributes)
    SELECT n, 'open', 'Kovács', 'Kovács', 'Kovács', '{"caller": "Kovács"}' FROM generate_series(1, 5) AS n;
    INSERT INTO ticketsearch.queries (id, text, ticket_id)
    SELECT n, 'Kovács', n FROM generate_series(1, 5) AS n;
    UPDATE ticketsearch.embeddings SET error = 'Kovács'
"""
COUNT_SAMPLES = (
    "SELECT count(*) FROM pg_stats AS s WHERE schemaname = 'ticketsearch' AND s::text LIKE '%Kovács%'"
)


@pytest.mark.one_server("each node has its own statistics")
def test_upgrade_removes_samples_and_analyze_adds_none(empty_database_url):
    url, engine = empty_database_url, connect()
    migration_runner.upgrade_schema(engine, "0001")
    run_sql(url, INSERT_TICKETS, "CREATE VIEW titles AS SELECT title FROM ticketsearch.tickets")
    assert run_sql(url, "ANALYZE", COUNT_SAMPLES) == [(6,)]
    migration_runner.upgrade_schema(engine)
    engine.dispose()
    assert run_sql(url, COUNT_SAMPLES) == run_sql(url, "ANALYZE", COUNT_SAMPLES) == [(0,)]
