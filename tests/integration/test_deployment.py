"""Poolers, autocommit, other schemas, and dumps."""

import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from psycopg import pq
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy.orm import Session

from tests.support.postgres import run_program, run_psql, run_sql, supports_hnsw
from tests.support.samples import BAG_OF_WORDS_MODEL, ROOT, get_ids, make_ticket, wait_until
from ticketsearch import LabelRepository, Query, TicketRepository, connect, index
from ticketsearch.admin import citus, model_switch
from ticketsearch.database import migration_runner
from ticketsearch.database.embedded.binaries import get_server_account
from ticketsearch.demo import load_demo_tickets
from ticketsearch.worker import Worker

pytestmark = [pytest.mark.model(BAG_OF_WORDS_MODEL), pytest.mark.usefixtures("embedding_server")]

CHANGED_SETTINGS = "SELECT name, setting FROM pg_settings WHERE source = 'session' AND setting <> reset_val"


def run_workload(engine):
    """Save, label, embed, index and switch the model. Return the result of `run_searches`."""
    with Session(engine) as session:
        tickets = TicketRepository(session)
        tickets.save_all(load_demo_tickets())
        tickets.save(make_ticket("late", "nyomtató"), defer=True)
        LabelRepository(session).judge(Query.of("nyomtató"), "late", 1, "me")
        session.commit()
        assert Worker(engine).drain() == 1
        if supports_hnsw(engine):
            index.enable(engine)
        model_switch.switch_model(engine, model_switch.add_model(engine, "openai:other:8").name)
        model_switch.drop_model(engine, BAG_OF_WORDS_MODEL)
    return run_searches(engine)


def run_searches(engine):
    with Session(engine) as session:
        tickets = TicketRepository(session)
        hits = [hit for _ in range(8) for hit in tickets.search("nyomtató", 3, before="2027-01-01")]
        assert len(hits) == 24 and len(tickets.similar("late")) == 10
    return [hit.to_dict() for hit in hits]


@pytest.fixture
def pooled_url(url):
    """The URL of the database behind PgBouncer in transaction mode."""
    if not (pgbouncer := shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")):
        pytest.skip("PgBouncer is not installed")
    parameters = conninfo_to_dict(url)
    target = " ".join(
        f"{key}={parameters[key]}"
        for key in ("host", "port", "dbname", "user", "password")
        if key in parameters
    )
    with tempfile.TemporaryDirectory() as directory:
        settings = Path(directory, "pgbouncer.ini")
        settings.write_text(
            f"[databases]\npooled = {target}\n"
            f"[pgbouncer]\nunix_socket_dir = {directory}\nlisten_port = 6432\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        if account := get_server_account():
            shutil.chown(directory, account["user"])
        pooler_url = make_conninfo(
            host=directory, port=6432, dbname="pooled", user="anyone", connect_timeout=10
        )
        with subprocess.Popen([pgbouncer, "-q", settings], **account) as process:
            try:
                wait_until(lambda: pq.PGconn.ping(pooler_url.encode()) == pq.Ping.OK)
                yield pooler_url
            finally:
                process.kill()


def test_pgbouncer_in_transaction_mode(pooled_url, engine):
    assert run_workload(connect(pooled_url)) == run_searches(engine)
    for _ in range(2):
        assert (
            run_sql(pooled_url, f"{CHANGED_SETTINGS} AND name NOT IN ('application_name', 'client_encoding')")
            == []
        )
        assert run_sql(pooled_url, "SELECT name FROM pg_prepared_statements") == []


def test_autocommit(url, engine):
    autocommit_engine = connect(url, isolation_level="AUTOCOMMIT", pool_size=1)
    assert run_workload(autocommit_engine) == run_searches(engine)
    with autocommit_engine.connect() as connection:
        assert connection.exec_driver_sql(CHANGED_SETTINGS).all() == []


def test_pgvector_in_another_schema_with_empty_search_path(empty_database_url, monkeypatch):
    monkeypatch.setenv("TICKETSEARCH_MODEL", BAG_OF_WORDS_MODEL)
    run_sql(empty_database_url, 'CREATE SCHEMA "Add ons"', 'CREATE EXTENSION vector SCHEMA "Add ons"')
    engine = connect(make_conninfo(empty_database_url, options="-c search_path="))
    migration_runner.upgrade_schema(engine)
    assert run_workload(engine)


@pytest.mark.one_server("a cluster is backed up node by node")
def test_dump_and_restore(engine, url, empty_database_url, tmp_path):
    expected = run_workload(engine)
    dump = tmp_path / "tickets.dump"
    run_program("pg_dump", "--format=custom", "--schema=ticketsearch", f"--file={dump}", url)
    run_sql(empty_database_url, "CREATE EXTENSION vector SCHEMA public")
    restore_command = ("pg_restore", "--no-owner", "--no-privileges", "--single-transaction", dump)
    if int(run_sql(url, "SHOW server_version_num")[0][0]) >= 170000:
        run_program(*restore_command, f"--dbname={empty_database_url}")
    else:
        run_psql(
            empty_database_url,
            run_program(*restore_command, "--file=-").replace("SET transaction_timeout = 0;", "", 1),
        )
    restored = connect(empty_database_url)
    assert run_searches(restored) == expected
    assert index.status(restored, 0).state == index.status(engine, 0).state
    with Session(restored) as session:
        tickets = TicketRepository(session)
        tickets.save(make_ticket("new", "plotter", resolution="Replaced the blade."))
        assert get_ids(tickets.search("plotter", 1)) == ["new"] and LabelRepository(session).progress() == (
            1,
            1,
        )


@pytest.mark.one_server("on Citus, creating a function distributes it")
def test_citus_functions_are_listed_in_dependency_order(engine, url):
    run_sql(
        url,
        "CREATE FUNCTION ticketsearch.caller() RETURNS bigint RETURN 1",
        "CREATE FUNCTION ticketsearch.wrapper() RETURNS bigint RETURN 1",
        "CREATE FUNCTION ticketsearch.leaf() RETURNS bigint RETURN length((NULL::ticketsearch.hit).id)",
        "CREATE FUNCTION ticketsearch.reader() RETURNS bigint "
        "RETURN (SELECT ef_search FROM ticketsearch.ranking)",
        "CREATE OR REPLACE FUNCTION ticketsearch.caller() RETURNS bigint RETURN ticketsearch.leaf()",
        "CREATE OR REPLACE FUNCTION ticketsearch.wrapper() RETURNS bigint RETURN ticketsearch.reader()",
    )
    with engine.connect() as connection:
        signatures = citus.list_distributable_functions(connection)
    assert signatures.index("ticketsearch.leaf()") < signatures.index("ticketsearch.caller()")
    assert not {"ticketsearch.reader()", "ticketsearch.wrapper()"}.intersection(signatures)


@pytest.mark.one_server("Compose runs one server")
def test_compose_owner_takes_over_superuser_schema(cluster, url, tickets, session, monkeypatch):
    tickets.save(make_ticket("1", "printer"))
    session.commit()
    role, password = f"owner_{secrets.token_hex(4)}", "it's $ \\ :secret"
    monkeypatch.setenv("OWNER_PASSWORD", password)
    script = (ROOT / "docker" / "create_owner.sql").read_text().replace("tickets_owner", role)
    try:
        run_psql(url, script * 2)
        engine = connect(make_conninfo(url, user=role, password=password))
        migration_runner.downgrade_schema(engine, "0001")
        migration_runner.upgrade_schema(engine)
        with Session(engine) as owner_session:
            assert get_ids(TicketRepository(owner_session).search("printer")) == ["1"]
        assert run_sql(url, f"SELECT rolsuper FROM pg_roles WHERE rolname = '{role}'") == [(False,)]
    finally:
        run_sql(url, f"DROP OWNED BY {role}", f"DROP ROLE {role}")
