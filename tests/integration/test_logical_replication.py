"""Tickets that arrive by logical replication, and the repair of tickets written with triggers disabled."""

import pytest
from psycopg import sql
from sqlalchemy.orm import Session

from tests.support.postgres import run_sql
from tests.support.samples import get_ids, make_ticket, wait_until
from ticketsearch import LabelRepository, Query, TicketRepository, connect
from ticketsearch.database import migration_runner
from ticketsearch.testing.databases import create_embedded_server

pytestmark = pytest.mark.one_server("a distributed table cannot be subscribed to, or disable its triggers")

SEARCH = "SELECT id FROM ticketsearch.search('printer') ORDER BY id"
INSERT = "INSERT INTO ticketsearch.tickets (id, status, title) VALUES ('{}', 'solved', 'printer')"


def test_subscriptions_to_tickets_and_to_whole_schema(monkeypatch):
    monkeypatch.setenv("TICKETSEARCH_MODEL", "external:test:3")
    with create_embedded_server() as server:
        server.start()
        run_sql(
            server.get_url("postgres"), "ALTER SYSTEM SET wal_level = logical", "ALTER SYSTEM SET fsync = off"
        )
        migration_runner.upgrade_schema(connect(server.get_url("template1")))
        server.stop()
        server.start()
        publications = {"tickets_only": "tickets", "all_rows": "tickets, keywords, embeddings"}
        run_sql(
            server.get_url("postgres"), *(f"CREATE DATABASE {name}" for name in ("source", *publications))
        )
        source = server.get_url("source")
        run_sql(source, INSERT.format("copied"), INSERT.format("deleted"))
        for name, tables in publications.items():
            run_sql(
                source,
                "SET search_path = ticketsearch",
                f"CREATE PUBLICATION {name} FOR TABLE {tables}",
                f"SELECT pg_create_logical_replication_slot('{name}', 'pgoutput')",
            )
            run_sql(
                server.get_url(name),
                f"CREATE SUBSCRIPTION {name} CONNECTION {sql.quote(source)} PUBLICATION {name} "
                "WITH (create_slot = false)",
            )

        def wait_for_hits(*ids):
            for name in publications:
                wait_until(lambda name=name: run_sql(server.get_url(name), SEARCH) == [(key,) for key in ids])

        wait_for_hits("copied", "deleted")
        run_sql(source, INSERT.format("streamed"), "DELETE FROM ticketsearch.tickets WHERE id = 'deleted'")
        wait_for_hits("copied", "streamed")
        subscriber = server.get_url("tickets_only")
        assert run_sql(subscriber, "SELECT ticket_id FROM ticketsearch.queue ORDER BY 1") == [
            ("copied",),
            ("streamed",),
        ]
        assert run_sql(subscriber, "SELECT ticket_count FROM ticketsearch.collection") == [(2,)]


def test_status_finds_and_refresh_repairs_incomplete_tickets(engine, url, run_cli):
    with Session(engine) as session, session.begin():
        names = ("unchanged", "edited", "solved", "deleted")
        new_tickets = [
            make_ticket(key, "vpn", status="open" if key == "solved" else "solved") for key in names
        ]
        TicketRepository(session).save_all(new_tickets, [(1, 0, 0)] * 4)
        LabelRepository(session).judge(Query.of("vpn"), "deleted", 1, "me")
    run_sql(
        url,
        "ALTER TABLE ticketsearch.tickets DISABLE TRIGGER ALL",
        INSERT.format("inserted"),
        "UPDATE ticketsearch.tickets SET title = 'printer' WHERE id = 'edited'",
        "UPDATE ticketsearch.tickets SET status = 'solved' WHERE id = 'solved'",
        "DELETE FROM ticketsearch.tickets WHERE id = 'deleted'",
        "ALTER TABLE ticketsearch.tickets ENABLE TRIGGER ALL",
    )
    result = run_cli("db", "status")
    assert result.code == 1 and "2 tickets were written with triggers disabled" in result.err

    assert "Repaired 4 tickets" in run_cli("db", "refresh").err
    assert run_cli("db", "status").code == 0
    assert run_sql(url, SEARCH) == [("edited",), ("inserted",)]
    assert run_sql(url, "SELECT ticket_id FROM ticketsearch.queue ORDER BY 1") == [("edited",), ("inserted",)]
    assert run_sql(url, "SELECT count(*) FROM ticketsearch.labels") == [(0,)]
    with Session(engine) as session:
        assert sorted(get_ids(TicketRepository(session).search((1, 0, 0)))) == ["solved", "unchanged"]


def test_replicated_deletion_removes_labels_and_their_query(tickets, session, url):
    tickets.save(make_ticket("1"), (1, 0, 0))
    LabelRepository(session).judge(Query.of("vpn"), "1", 1, "me")
    session.commit()
    run_sql(url, "SET session_replication_role = replica", "DELETE FROM ticketsearch.tickets")
    for table in ("keywords", "embeddings", "labels", "queries", "query_embeddings"):
        assert run_sql(url, f"SELECT count(*) FROM ticketsearch.{table}") == [(0,)]
