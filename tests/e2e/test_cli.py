"""The commands that search, delete and report."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.postgres import run_sql
from tests.support.samples import BAG_OF_WORDS_MODEL, make_ticket, save_demo_tickets
from ticketsearch.admin import health
from ticketsearch.models.ticket import FIELDS

pytestmark = [pytest.mark.model(BAG_OF_WORDS_MODEL), pytest.mark.usefixtures("embedding_server")]


@pytest.fixture
def populated_database(populate_once):
    populate_once(save_demo_tickets)


def test_help_imports_no_model_or_database_code():
    script = "import sys; from ticketsearch.cli import main; main(['--help']); print(*sys.modules)"
    stdout = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    heavy_modules = {
        "sqlalchemy",
        "psycopg",
        "alembic",
        "numpy",
        "torch",
        "openvino",
        "tokenizers",
        "fastapi",
    }
    assert "classify" in stdout and not heavy_modules & set(stdout.split())


def test_search_prints_solution_and_matches_repository(populated_database, tickets, run_cli):
    query = "Windows Update fails with 0x80070005"
    assert "Solution: Stopped the update service" in run_cli("search", query).out
    rows = json.loads(run_cli("search", "-", "-k", 4, "--json", "--before", "2027-01-01", input=query).out)
    hits = tickets.search(query, 4, before="2027-01-01")
    assert rows == [hit.to_dict() for hit in hits]
    assert {*FIELDS, "score", "cosine"} <= rows[0].keys()


def test_search_filters_and_explain_output(populated_database, run_cli):
    def get_hit_ids(*arguments):
        return [row["id"] for row in json.loads(run_cli(*arguments, "--json").out)]

    assert get_hit_ids("search", "harmadik", "--mode", "keyword", "--status", "open") == ["DEMO-58"]
    assert get_hit_ids("search", "laptop", "--category", "Biztonság", "--after", "2026-10-01") == ["DEMO-54"]
    assert get_hit_ids("search", "laptop", "--attributes", '{"invented": false}') == []
    assert "DEMO-1" not in get_hit_ids("similar", "DEMO-1", "-k", 60)
    explained = run_cli("search", "elfelejtettem a jelszavam", "-k", 1, "--explain").out
    assert "+ keywords" in explained and "- age" in explained and "Elfelejtettem, jelszavam" in explained
    assert "% of the vote\n   DEMO-" in run_cli("classify", "network printer shows as offline").out


def test_control_characters_are_escaped(tickets, session, run_cli):
    evil = "evil \x1b]0;title\x07 \x9b2J \r \u202e"
    tickets.save(make_ticket(evil, evil, description=evil, resolution=evil, category=evil))
    session.commit()
    for arguments in (["search", "--explain"], ["search", "--json"], ["classify"], ["similar"], ["delete"]):
        result = run_cli(*arguments, f"{evil}!")
        assert "evil" in result.out + result.err
        assert not set(result.out + result.err) & set("\x1b\x07\x9b\r\u202e")
    assert json.loads(run_cli("search", "evil", "--json").out)[0]["title"] == evil


def test_deeply_nested_attributes_are_printed_and_exported(url, run_cli):
    deep = '{"a":' * 40 + "1" + "}" * 40
    values = f"VALUES ('1', 'deep', 'solved', '{deep}')"
    run_sql(url, f"INSERT INTO ticketsearch.tickets (id, title, status, attributes) {values}")
    assert json.loads(run_cli("search", "deep", "--json").out)[0]["attributes"] == json.loads(deep)
    assert json.loads(run_cli("export").out)["attributes"] == json.loads(deep)


def test_delete_by_id_and_age(tickets, session, run_cli):
    ages = {"a": 1, "b": 100, "c": 800, "d": 2000}
    tickets.save_all(
        make_ticket(key, created_at=datetime.now(UTC) - timedelta(days)) for key, days in ages.items()
    )
    session.commit()
    assert run_cli("delete").code == run_cli("delete", "a", "missing").code == 1
    assert run_cli("delete", "--older-than", "2y", "--dry-run").err == "Would delete 2 tickets.\n"
    assert run_cli("delete", "--older-than", "3y").err == run_cli("delete", "a").err == "Deleted 1 ticket.\n"
    assert [ticket.id for ticket in tickets.all()] == ["b", "c"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["search", " "], "empty"),
        (["search", "x", "-k", "0"], "k must"),
        (["search", "x", "-k", "many"], "-k"),
        (["search", "x", "--before", "soon"], "must be a time"),
        (["search", "x", "--attributes", "{"], "JSON"),
        (["search", "x", "--vector", "[0, 0]"], "zeros"),
        (["similar", "none"], "no ticket"),
        (["delete", "--older-than", "old"], "90d"),
        (["evaluate", "/no/such/file", "/no/such/file"], "cannot be read"),
        (["model", "switch", "none"], "no model"),
        (["db", "distribute"], "CREATE EXTENSION citus"),
        (["serach"], "serach"),
    ],
)
@pytest.mark.one_server("the database is already distributed")
def test_invalid_input_prints_one_error_line(url, run_cli, arguments, cause):
    result = run_cli(*arguments)
    assert result.code != 0 and result.out == "" and cause in result.err and result.err.count("\n") == 1


@pytest.mark.parametrize(
    "database_url",
    [
        "postgresql://me:s3cret@/db?host=/no/such/directory",
        "postgresql://me:s3@cret@/db?host=/no/such/directory",
        "postgresql://me:s3cret%zz@/db?host=/no/such/directory",
        "host=/no/such/directory password=s3cret",
        "password=s3cret s3cret",
    ],
)
def test_password_is_redacted(run_cli, monkeypatch, database_url):
    monkeypatch.setenv("TICKETSEARCH_DATABASE_URL", database_url)
    for arguments in (["search", "x"], ["db", "upgrade"], ["db", "status", "--json"], ["db", "url"]):
        result = run_cli(*arguments)
        assert "cret" not in result.out + result.err
        assert arguments == ["db", "url"] or (result.code == 1 and result.err.count("\n") == 1)


def test_db_status_reports_counts_and_stalled_queue(populated_database, url, run_cli, monkeypatch):
    result = run_cli("db", "status", "--json")
    status = json.loads(result.out)
    assert (result.code, status["healthy"], status["tickets"], status["revision"]) == (0, True, 80, "0002")
    assert status["models"][0]["vectors"] == 80 and status["bytes"]["embeddings"] > 60 * 32 * 4
    assert {"ticketsearch", "postgresql", "pgvector"} <= status["versions"].keys()

    monkeypatch.setattr(health, "INDEX_ADVICE_THRESHOLD", 60)
    assert "index enable" in run_cli("db", "status").out
    run_sql(
        url,
        "UPDATE ticketsearch.tickets SET title = 'changed' WHERE id = 'DEMO-1'",
        "UPDATE ticketsearch.embeddings SET queued_at = now() - interval '1 hour'",
    )
    result = run_cli("db", "status")
    assert result.code == 1 and "1 queued (the oldest for 3,6" in result.out and "worker" in result.err
    assert run_cli("worker", "--once").code == run_cli("db", "status").code == 0


def test_search_reports_strong_matches_among_open_tickets(run_cli, tickets, session):
    tickets.save_all(
        [make_ticket("S", "Mailbox is full"), make_ticket("O", "Badge reader beeps", status="open")]
    )
    session.commit()
    result = run_cli("search", "badge reader beeps", "--json")
    assert "only among open tickets" in result.err
    assert "O  Badge reader beeps" in result.err
    assert [hit["id"] for hit in json.loads(result.out)] == ["S"]
    for arguments in (["mailbox is full"], ["badge reader beeps", "--status", "any"]):
        assert "open tickets" not in run_cli("search", *arguments).err
    assert "open tickets" not in run_cli("search", "badge reader beeps", "--category", "other").err
