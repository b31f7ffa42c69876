"""Dumping and restoring."""

import secrets

import pytest
from psycopg.conninfo import make_conninfo
from sqlalchemy.orm import Session

from tests.support.postgres import run_program, run_sql
from tests.support.samples import get_ids, make_ticket
from ticketsearch import TicketRepository, connect, index
from ticketsearch.database import migration_runner

pytestmark = pytest.mark.one_server("a cluster is backed up node by node")

# Text that looks like the SQL of a dump.
DESCRIPTION = "public.vector\n\\.\nCOPY ticketsearch.tickets FROM stdin;\n\\restrict x"


@pytest.fixture
def dump_path(tickets, session, tmp_path):
    new_tickets = [make_ticket("1", "nyomtató", description=DESCRIPTION), make_ticket("2", "vpn")]
    tickets.save_all(new_tickets, [(1, 0, 0), (0, 1, 0)])
    session.commit()
    return tmp_path / "tickets.dump"


def dump_database(url, path):
    run_program("pg_dump", "--format=custom", "--schema=ticketsearch", f"--file={path}", url)


@pytest.mark.parametrize("revision", migration_runner.REVISIONS)
def test_restore_with_pgvector_in_another_schema(
    dump_path, engine, url, require_hnsw, empty_database_url, run_cli, revision
):
    index.enable(engine)
    migration_runner.downgrade_schema(engine, revision)
    dump_database(url, dump_path)
    run_sql(empty_database_url, 'CREATE SCHEMA "Add ons"', 'CREATE EXTENSION vector SCHEMA "Add ons"')

    assert (result := run_cli("db", "restore", dump_path)).code == 0, result.err

    with Session(restored_engine := connect()) as session:
        tickets = TicketRepository(session)
        tickets.save(make_ticket("3", "plotter"), (0, 0, 1))
        assert get_ids(tickets.search("plotter", vector=(0.1, 0, 1))) == ["3", "1", "2"]
        assert tickets.get("1").description == DESCRIPTION
    assert index.status(restored_engine, 0).state == "on"
    assert "already has" in run_cli("db", "restore", dump_path).err


def test_invalid_archive_restores_nothing(dump_path, url, empty_database_url, run_cli):
    dump_database(url, dump_path)
    archive = dump_path.read_bytes()
    for content in (archive[:-200], b"id,title\n", b""):
        dump_path.write_bytes(content)
        result = run_cli("db", "restore", dump_path)
        assert result.code == 1 and result.err.startswith("Cannot restore") and result.err.count("\n") == 1
    run_program("pg_dump", "--format=custom", f"--file={dump_path}", empty_database_url)
    assert "does not contain" in run_cli("db", "restore", dump_path).err
    assert run_sql(empty_database_url, "SELECT to_regnamespace('ticketsearch')") == [(None,)]


@pytest.mark.parametrize(("attribute", "options"), [("BYPASSRLS", []), ("", ["--enable-row-security"])])
def test_read_only_role_dumps_every_row(dump_path, url, attribute, options):
    role = f"backup_{secrets.token_hex(4)}"
    run_sql(url, f"CREATE ROLE {role} LOGIN PASSWORD '{role}' {attribute} IN ROLE pg_read_all_data")
    try:
        dumps = [
            run_program("pg_dump", "--data-only", *options, dump_url).splitlines()
            for dump_url in (url, make_conninfo(url, user=role, password=role))
        ]
    finally:
        run_sql(url, f"DROP ROLE {role}")
    expected_rows, actual_rows = ([line for line in dump if "\t" in line] for dump in dumps)
    assert actual_rows == expected_rows and sum("[0,1,0]" in row for row in actual_rows) == 1
