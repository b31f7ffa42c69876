"""An unprivileged role cannot run code as the owner of the SECURITY DEFINER functions."""

import re
import secrets

import psycopg
import pytest

from tests.support.postgres import run_sql
from tests.support.samples import make_ticket
from ticketsearch.database import migration_runner

pytestmark = pytest.mark.one_server("the functions are the same on Citus")

FUNCTIONS = """
    SELECT proname, prosecdef, prorettype = 'trigger'::regtype, provolatile = 'v', proconfig::text,
        pg_get_functiondef(oid)
    FROM pg_proc WHERE pronamespace = 'ticketsearch'::regnamespace
"""


@pytest.fixture
def reader_role(url):
    role = f"reader_{secrets.token_hex(4)}"
    # pg_restore --no-privileges leaves every function executable.
    run_sql(
        url,
        f"CREATE ROLE {role} IN ROLE pg_read_all_data",
        "GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA ticketsearch TO PUBLIC",
    )
    yield role
    run_sql(url, f"DROP OWNED BY {role}", f"DROP ROLE {role}")


def test_reachable_functions_exclude_pgvector_schema(url):
    functions = {name: rest for name, *rest in run_sql(url, FUNCTIONS)}
    pending = [name for name, (is_definer, *_) in functions.items() if is_definer]
    assert [name for name in pending if "search_path" not in (functions[name][3] or "")] == []
    reachable = set(pending)
    while pending:
        definition = re.sub("--.*", "", functions[pending.pop()][4])
        callees = (set(re.findall(r'(\w+)"?\(', definition)) & functions.keys()) - reachable
        reachable |= callees
        pending += callees
    assert "calibrate_model" in reachable
    assert sorted(name for name in reachable if "public" in (functions[name][3] or "")) == []


def test_volatile_definer_functions_check_their_caller(url):
    assert [
        name
        for name, is_definer, is_trigger, is_volatile, _, definition in run_sql(url, FUNCTIONS)
        if is_definer
        and is_volatile
        and ("check_trigger_table(" if is_trigger else "check_privilege(") not in definition
    ] == []


def test_overloads_in_public_are_not_called(url):
    signatures = {
        "array_remove(integer[], integer)": "integer[]",
        "cardinality(text[])": "integer",
        "cardinality(integer[])": "integer",
        "unnest(text[])": "SETOF text",
        "unnest(integer[])": "SETOF integer",
    }
    run_sql(
        url,
        *(
            f"CREATE FUNCTION public.{signature} RETURNS {result_type} LANGUAGE plpgsql "
            "AS $$ BEGIN RAISE 'overload called'; END $$"
            for signature, result_type in signatures.items()
        ),
    )
    with pytest.raises(psycopg.Error, match="overload called"):
        run_sql(url, "SELECT array_remove(ARRAY[1], 1)")
    assert run_sql(
        url,
        "INSERT INTO ticketsearch.tickets (id, status, title, category) VALUES ('1', 'open', 'Gép', 'IT')",
        "UPDATE ticketsearch.embeddings SET embedding = '[1,0,0]'",
        "SELECT ticketsearch.refresh_statistics(true), ticketsearch.repair_tickets('{1}')",
    ) == [(True, 1)]


def test_trigger_functions_reject_other_tables(url, tickets, session, reader_role):
    tickets.save(make_ticket("1"), (1, 0, 0))
    session.commit()
    names = [
        name for name, is_definer, is_trigger, *_ in run_sql(url, FUNCTIONS) if is_definer and is_trigger
    ]
    assert "sync_ticket_rows" in names
    for name in names:
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="only for tables in the schema"):
            run_sql(
                url,
                f"SET ROLE {reader_role}",
                "CREATE TEMP TABLE tickets AS TABLE ticketsearch.tickets",
                "CREATE TRIGGER copy AFTER UPDATE ON tickets FOR EACH ROW "
                f"EXECUTE FUNCTION ticketsearch.{name}()",
                "UPDATE tickets SET status = 'rejected'",
            )


def test_upgrade_rejects_overload_that_function_body_would_bind(engine, url, run_cli):
    migration_runner.downgrade_schema(engine, "0001")
    run_sql(url, "CREATE FUNCTION public.unnest(text[]) RETURNS SETOF text LANGUAGE sql AS 'SELECT $1[1]'")
    assert "public.unnest(pg_catalog.text[]) would replace built-in" in run_cli("db", "upgrade").err
