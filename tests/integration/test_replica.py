"""A real streaming replica: searches on the standby, and failover with a multi-host URL."""

import os
import signal

import httpx2
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy import text
from sqlalchemy.orm import Session

from tests.support.postgres import run_program, run_sql
from tests.support.samples import BAG_OF_WORDS_MODEL, get_ids, make_ticket, wait_until
from tests.support.web_server import run_server
from ticketsearch import DatabaseError, TicketRepository, connect, index
from ticketsearch.database.embedded.binaries import get_server_account
from ticketsearch.database.engines import connect_embedded
from ticketsearch.demo import load_demo_tickets
from ticketsearch.testing.databases import create_embedded_server


@pytest.fixture
def servers(monkeypatch, embedding_server):
    with create_embedded_server() as primary, create_embedded_server() as standby:
        monkeypatch.setenv("TICKETSEARCH_HOME", str(primary.home))
        monkeypatch.setenv("TICKETSEARCH_MODEL", BAG_OF_WORDS_MODEL)
        with Session(engine := connect_embedded("ticketsearch")) as session, session.begin():
            TicketRepository(session).save_all(load_demo_tickets())
        index.enable(engine)
        backup_options = ("--write-recovery-conf", "--checkpoint=fast", "--no-sync")
        run_program(
            "pg_basebackup",
            *backup_options,
            f"--pgdata={standby.data_directory}",
            f"--dbname={primary.get_url()}",
        )
        if account := get_server_account():
            for path in (standby.data_directory, *standby.data_directory.rglob("*")):
                os.chown(path, account["user"], account["group"])
        standby.start()
        yield primary, standby


def test_standby_search_and_failover(servers, run_cli, monkeypatch):
    primary, standby = servers
    hosts = ",".join(conninfo_to_dict(server.get_url())["host"] for server in servers)
    multi_host_url = make_conninfo(primary.get_url(), host=hosts)
    read_engine = connect(make_conninfo(multi_host_url, load_balance_hosts="random"), pool_recycle=0)
    write_engine = connect(make_conninfo(multi_host_url, target_session_attrs="read-write"))

    def save_ticket(key):
        with Session(write_engine) as session, session.begin():
            TicketRepository(session).save(make_ticket(key, f"plotter {key}"))

    def search_plotter(**options):
        with Session(read_engine) as session:
            hits = TicketRepository(session).search("plotter", 2, **options)
            return session.scalar(text("SELECT pg_is_in_recovery()")), tuple(sorted(get_ids(hits)))

    save_ticket("one"), save_ticket("two")
    wait_until(lambda: len(run_sql(standby.get_url(), "SELECT id FROM ticketsearch.search('plotter')")) == 2)
    for options in ({}, {"mode": "keyword"}, {"exact": True}):
        assert {search_plotter(**options) for _ in range(25)} == {
            (False, ("one", "two")),
            (True, ("one", "two")),
        }

    monkeypatch.setenv("TICKETSEARCH_DATABASE_URL", standby.get_url())
    for arguments in (
        ["search", "plotter", "--explain"],
        ["similar", "one"],
        ["classify", "vpn"],
        ["db", "status"],
    ):
        assert (result := run_cli(*arguments)).code == 0, result.err
    assert "read-only" in run_cli("delete", "one").err
    with run_server(connect()) as address, httpx2.Client(base_url=address, trust_env=False) as client:
        assert "plotter one" in client.post("/api/search", json={"text": "plotter"}).text

    os.kill(int((primary.data_directory / "postmaster.pid").read_text().split()[0]), signal.SIGQUIT)
    wait_until(lambda: not primary.is_running())
    assert search_plotter() == (True, ("one", "two"))
    with pytest.raises(DatabaseError, match="Cannot reach"):
        save_ticket("lost")
    assert run_sql(standby.get_url(), "SELECT pg_promote()") == [(True,)]
    save_ticket("three")
    assert run_sql(standby.get_url(), "SELECT count(*) FROM ticketsearch.search('plotter')") == [(3,)]
