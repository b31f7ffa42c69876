"""A downgrade that the user's objects block."""

import pytest

from tests.support.postgres import run_sql
from ticketsearch.database import migration_runner


@pytest.mark.one_server("a local table cannot reference a distributed one")
def test_error_names_dependent_objects(url, run_cli):
    run_sql(
        url,
        "CREATE VIEW vpn_hits AS SELECT id FROM ticketsearch.search('vpn')",
        "CREATE VIEW open_tickets AS SELECT id FROM ticketsearch.tickets",
        "CREATE TABLE cases (ticket_id text REFERENCES ticketsearch.tickets)",
    )
    assert "the schema: view vpn_hits. " in run_cli("db", "downgrade", "0001").err
    assert (
        "the schema: constraint cases_ticket_id_fkey on table cases; view open_tickets; view vpn_hits. "
        in run_cli("db", "downgrade", "base", "--yes").err
    )
    assert run_sql(url, "TABLE ticketsearch.alembic_version") == [(migration_runner.REVISIONS[-1],)]
