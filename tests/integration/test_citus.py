"""Behaviour specific to Citus. Runs when TICKETSEARCH_TEST_DATABASE_URL names a coordinator."""

import secrets

import pytest
from psycopg.conninfo import make_conninfo
from sqlalchemy import text
from sqlalchemy.orm import Session

from tests.support.postgres import run_sql
from tests.support.samples import BAG_OF_WORDS_MODEL, generate_vectors, get_ids, make_ticket
from ticketsearch import LabelRepository, Query, TicketRepository, connect, index
from ticketsearch.admin import citus
from ticketsearch.database import migration_runner
from ticketsearch.demo import load_demo_tickets

pytestmark = pytest.mark.usefixtures("embedding_server")


@pytest.fixture(autouse=True)
def _require_citus(cluster):
    if not cluster.is_citus:
        pytest.skip("needs a Citus coordinator")


def run_searches(engine):
    with Session(engine) as session:
        tickets = TicketRepository(session)
        return [
            hit.to_dict()
            for query in ("halozati nyomtato", "forgot my password", "ORA-00942")
            for mode in ("hybrid", "semantic", "keyword")
            for hit in tickets.search(query, mode=mode, before="2027-01-01")
        ]


def test_distribution_preserves_ranking(cluster, empty_database_url, run_cli, monkeypatch):
    monkeypatch.setenv("TICKETSEARCH_MODEL", BAG_OF_WORDS_MODEL)
    migration_runner.upgrade_schema(engine := connect())
    with Session(engine) as session, session.begin():
        TicketRepository(session).save_all(load_demo_tickets())
        LabelRepository(session).judge(Query.of("vpn"), "DEMO-16", 1, "me")
    expected = run_searches(engine)
    assert "CREATE EXTENSION citus" in run_cli("db", "distribute").err
    cluster.join_workers(empty_database_url)

    with monkeypatch.context() as patch:
        misconfigured_url = make_conninfo(empty_database_url, options="-c citus.propagate_set_commands=none")
        patch.setenv("TICKETSEARCH_DATABASE_URL", misconfigured_url)
        assert "set citus.propagate_set_commands = local" in run_cli("db", "distribute").err
    assert "create_distributed_table" in run_cli("db", "distribute", "--sql").out
    for _ in range(2):
        assert (result := run_cli("db", "distribute")).code == 0, result.err
    assert "distributed" in run_cli("db", "status").out
    assert run_cli("db", "refresh").code == run_cli("db", "upgrade").code == 0
    assert run_searches(engine) == expected
    with Session(engine) as session:
        tickets = TicketRepository(session)
        tickets.save(make_ticket("new", "plotter"))
        assert get_ids(tickets.search("plotter", 1)) == ["new"] and LabelRepository(session).progress() == (
            1,
            1,
        )
    assert run_cli("db", "downgrade", "base", "--yes").code == 0


@pytest.mark.model("external:test:16")
def test_limit_and_index_settings_reach_shards(engine, tickets, session):
    tickets.save_all((make_ticket(str(n)) for n in range(4000)), generate_vectors(4000, 16))
    session.commit()
    index.enable(engine)
    commands = []
    session.connection().connection.driver_connection.add_notice_handler(
        lambda notice: commands.append(notice.message_primary)
    )
    session.execute(text("SET LOCAL citus.log_remote_commands = on"))
    assert len(tickets.search(generate_vectors(1, 16)[0], 300, mode="semantic")) == 300
    index_scans = [command for command in commands if "halfvec" in command]
    # Each of four shards is scanned in three rounds: for 20, 80 and 320 tickets.
    assert len(index_scans) == 12 and all(
        "ORDER BY" in command and "LIMIT" in command for command in index_scans
    )
    assert any("hnsw.ef_search = '480'" in command for command in commands)


@pytest.mark.model(BAG_OF_WORDS_MODEL)
def test_policy_applies_on_shards(cluster, url, tickets, session):
    tickets.save_all(
        make_ticket(f"{kind}{n}", "printer", category=kind) for kind in ("own", "other") for n in range(9)
    )
    session.commit()
    role = f"reader_{secrets.token_hex(4)}"
    run_sql(
        url,
        f"CREATE ROLE {role} LOGIN",
        f"GRANT USAGE ON SCHEMA ticketsearch TO {role}",
        f"GRANT SELECT ON ALL TABLES IN SCHEMA ticketsearch TO {role}",
        "ALTER TABLE ticketsearch.tickets ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY own ON ticketsearch.tickets USING (category = 'own')",
    )
    try:
        reader = make_conninfo(url, user=role)
        with Session(connect(reader)) as reader_session:
            assert get_ids(TicketRepository(reader_session).search("printer", 9)) == [
                f"own{n}" for n in range(9)
            ]
        for table in ("embeddings", "keywords"):
            assert run_sql(reader, f"SELECT count(*) FROM ticketsearch.{table}") == [(9,)]
    finally:
        run_sql(url, "DROP POLICY own ON ticketsearch.tickets", f"DROP OWNED BY {role}", f"DROP ROLE {role}")


@pytest.mark.model(BAG_OF_WORDS_MODEL)
def test_distributed_database_downgrades_and_upgrades(engine, url, tickets, session):
    tickets.save_all(load_demo_tickets())
    session.commit()
    tickets.refresh_statistics(force=True)
    session.commit()
    expected = run_searches(engine)

    migration_runner.downgrade_schema(engine, "0001")
    run_sql(url, "INSERT INTO ticketsearch.tickets (id, status, title) VALUES ('new', 'solved', 'plotter')")
    assert run_sql(url, "SELECT id FROM ticketsearch.search('plotter', k => 1)") == [("new",)]
    migration_runner.upgrade_schema(engine)
    run_sql(url, "DELETE FROM ticketsearch.tickets WHERE id = 'new'")
    run_sql(url, "SELECT ticketsearch.refresh_statistics(true)")
    assert run_searches(engine) == expected


def test_repository_refreshes_statistics_of_large_collection(url):
    def get_counted_tickets():
        return run_sql(url, "SELECT ticket_count FROM ticketsearch.collection")[0][0]

    engine = connect(url, isolation_level="REPEATABLE READ")
    for ids in (range(1000), range(1000, 1200)):
        with Session(engine) as session, session.begin():
            TicketRepository(session).save_all(
                [make_ticket(str(n)) for n in ids], generate_vectors(len(ids), 3)
            )
    assert get_counted_tickets() == 1200
    with Session(engine) as session, session.begin():
        TicketRepository(session).delete_all(map(str, range(300)))
    assert get_counted_tickets() == 900


def test_added_worker_gets_functions_and_shards(cluster, empty_database_url, monkeypatch):
    url, (host, port) = empty_database_url, cluster.workers[-1]
    monkeypatch.setenv("TICKETSEARCH_MODEL", BAG_OF_WORDS_MODEL)
    cluster.join_workers(url)
    run_sql(url, f"SELECT citus_remove_node('{host}', {port})")
    migration_runner.upgrade_schema(engine := connect())
    citus.distribute_tables(engine)

    run_sql(url, f"SELECT citus_add_node('{host}', {port})")
    run_sql(url, "SELECT rebalance_table_shards(shard_transfer_mode => 'block_writes')")
    assert (port,) in run_sql(url, "SELECT nodeport FROM citus_shards WHERE citus_table_type = 'distributed'")
    with Session(engine) as session:
        tickets = TicketRepository(session)
        tickets.save_all(make_ticket(str(n), "plotter") for n in range(20))
        assert len(tickets.search("plotter", 20, mode="keyword")) == 20


def test_refresh_repairs_distributed_tickets(url, tickets, session, run_cli):
    tickets.save(make_ticket("1", "plotter"), (1, 0, 0))
    session.commit()
    run_sql(url, "DELETE FROM ticketsearch.keywords")
    assert run_cli("db", "status").code == 1
    assert "Repaired 1 tickets" in run_cli("db", "refresh").err
    assert get_ids(tickets.search("plotter", mode="keyword")) == ["1"]
