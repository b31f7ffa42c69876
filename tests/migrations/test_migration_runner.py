"""The migrations, online and offline."""

import psycopg
import pytest
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from sqlalchemy.orm import Session

from tests.support.postgres import run_sql
from tests.support.samples import ROOT, get_ids, make_ticket
from ticketsearch import SchemaError, TicketRepository, connect, index
from ticketsearch.database import migration_runner

REMAINING_OBJECTS = """
    SELECT relname FROM pg_class WHERE relnamespace = 'ticketsearch'::regnamespace
        AND relname NOT LIKE 'alembic%'
    UNION SELECT proname FROM pg_proc WHERE pronamespace = 'ticketsearch'::regnamespace
"""


def can_save_and_search(url):
    with Session(connect(url)) as session:
        tickets = TicketRepository(session)
        tickets.save(make_ticket("1", "printer"), defer=True)
        return get_ids(tickets.search("printer", mode="keyword")) == ["1"]


def test_revision_list_matches_scripts():
    scripts = ScriptDirectory.from_config(migration_runner.build_alembic_config())
    assert tuple(script.revision for script in scripts.walk_revisions())[::-1] == migration_runner.REVISIONS


def test_configured_server_is_not_migrated_implicitly(empty_database_url, run_cli):
    for arguments in (["search", "printer"], ["export"], ["db", "status"], ["worker", "--once"]):
        result = run_cli(*arguments)
        assert result.code == 1 and "ticketsearch db upgrade" in result.err and result.err.count("\n") == 1
    assert run_sql(empty_database_url, "SELECT to_regnamespace('ticketsearch')") == [(None,)]


def test_upgrade_downgrade_round_trip(empty_database_url, run_cli):
    assert run_cli("db", "upgrade").code == run_cli("db", "upgrade").code == 0
    assert "--yes" in run_cli("db", "downgrade", "base").err and can_save_and_search(empty_database_url)
    assert run_cli("db", "downgrade", "base", "--yes").code == 0
    assert run_sql(empty_database_url, REMAINING_OBJECTS) == []
    command.upgrade(Config(ROOT / "alembic.ini"), "head")
    assert can_save_and_search(empty_database_url)


def test_offline_sql(empty_database_url, run_cli, monkeypatch):
    monkeypatch.setenv("TICKETSEARCH_DATABASE_URL", "host=/nowhere")
    monkeypatch.setenv("TICKETSEARCH_MODEL", "external:it's 100%:5")
    run_sql(empty_database_url, run_cli("db", "upgrade", "--sql").out)
    assert run_sql(empty_database_url, "SELECT name, dimensions FROM ticketsearch.models") == [
        ("external:it's 100%:5", 5)
    ]
    assert can_save_and_search(empty_database_url)
    run_sql(empty_database_url, run_cli("db", "downgrade", "base", "--sql").out)
    assert run_sql(empty_database_url, REMAINING_OBJECTS) == []


@pytest.mark.one_server("distributing drops one foreign key")
def test_mapped_classes_match_schema_with_index_enabled(engine, require_hnsw):
    index.enable(engine)
    with engine.connect() as connection:
        command.check(migration_runner.build_alembic_config(connection))  # raises on any difference
    assert index.status(engine).state == "on"


def test_newer_schema_raises_schema_error(url, run_cli):
    run_sql(url, "UPDATE ticketsearch.alembic_version SET version_num = '9999'")
    with pytest.raises(SchemaError, match=r"ahead.*Upgrade ticketsearch"):
        can_save_and_search(url)
    assert "ahead" in run_cli("db", "upgrade").err


def test_older_schema_raises_schema_error(url, monkeypatch):
    monkeypatch.setattr(migration_runner, "REVISIONS", (*migration_runner.REVISIONS, "9999"))
    with pytest.raises(SchemaError, match=r"behind 9999.*db upgrade"):
        can_save_and_search(url)


def test_application_alembic_history_is_preserved(empty_database_url, run_cli):
    run_sql(
        empty_database_url,
        "CREATE TABLE alembic_version AS SELECT 'application' AS version_num",
        "CREATE TABLE tickets (n int)",
    )
    assert run_cli("db", "upgrade").code == 0 and can_save_and_search(empty_database_url)
    assert run_cli("db", "downgrade", "base", "--yes").code == 0
    assert run_sql(empty_database_url, "TABLE tickets", "TABLE alembic_version") == [("application",)]


def test_migration_lock_timeout(tickets, session, run_cli):
    tickets.save(make_ticket("1"))
    assert "lock timeout" in run_cli("db", "downgrade", "base", "--yes").err
    session.commit()
    assert tickets.count() == 1


def test_non_utf8_database_is_rejected(cluster, run_cli, monkeypatch):
    with cluster.create_database(options="ENCODING SQL_ASCII LOCALE_PROVIDER libc LOCALE 'C'") as url:
        monkeypatch.setenv("TICKETSEARCH_DATABASE_URL", url)
        assert "encoded in SQL_ASCII" in run_cli("db", "upgrade").err


def test_keyword_search_in_c_locale(cluster):
    with cluster.create_database(options="ENCODING UTF8 LOCALE_PROVIDER libc LOCALE 'C'") as url:
        migration_runner.upgrade_schema(engine := connect(url))
        with Session(engine) as session:
            tickets = TicketRepository(session)
            tickets.save(make_ticket("1", "ÁRVÍZTŰRŐ gép"), defer=True)
            assert get_ids(tickets.search("árvíztűrő", mode="keyword")) == ["1"]


@pytest.mark.one_server("event triggers are not propagated")
def test_saving_and_searching_run_no_ddl(url, tickets):
    # An event trigger also sees the DDL inside functions, temporary tables included.
    run_sql(
        url,
        "CREATE FUNCTION reject_ddl() RETURNS event_trigger LANGUAGE plpgsql "
        "AS $$ BEGIN RAISE 'DDL is rejected: %', tg_tag; END $$",
        "CREATE EVENT TRIGGER reject_ddl ON ddl_command_start EXECUTE FUNCTION reject_ddl()",
    )
    with pytest.raises(psycopg.Error, match="DDL is rejected"):
        run_sql(url, "DO $$ BEGIN CREATE TEMP TABLE example (); END $$")
    tickets.save(make_ticket("1"), (1, 0, 0))
    tickets.refresh_statistics(force=True)
    assert get_ids(tickets.search("ticket", vector=(1, 0, 0))) == ["1"]
