"""The optional HNSW index."""

import json
import re
import threading

import psycopg
import pytest
from psycopg.conninfo import make_conninfo
from sqlalchemy import text

from tests.support.postgres import run_sql
from tests.support.samples import capture_plans, generate_vectors, get_ids, make_ticket, wait_until
from ticketsearch import DatabaseError, connect, index, top_k_search
from ticketsearch.admin import model_switch
from ticketsearch.index import definitions

pytestmark = [pytest.mark.model("external:test:16"), pytest.mark.usefixtures("require_hnsw")]

TICKET_COUNT = 3000
VECTORS = generate_vectors(TICKET_COUNT, 16)
TICKET_IDS = [f"T{n}" for n in range(TICKET_COUNT)]
QUERY = generate_vectors(1, 16, seed=1)[0]
STORAGE_PARAMETERS = "SELECT reloptions FROM pg_class WHERE oid = 'ticketsearch.embeddings'::regclass"


def save_tickets(tickets):
    new_tickets = [
        make_ticket(
            key, f"word{n % 50}", category="rare" if n % 1000 == 0 else "usual", attributes={"n": n % 1000}
        )
        for n, key in enumerate(TICKET_IDS)
    ]
    tickets.save_all(new_tickets, VECTORS)


@pytest.fixture
def populated_database(populate_once):
    populate_once(save_tickets)


@pytest.mark.one_server("test_citus.py checks the shards' plans")
def test_only_approximate_search_uses_index(populated_database, engine, tickets, session, run_cli):
    assert json.loads(run_cli("index", "status", "--json").out)["state"] == "off"
    assert run_cli("index", "enable").code == run_cli("index", "enable").code == 0
    expected = dict(top_k_search(VECTORS, TICKET_IDS, QUERY, TICKET_COUNT))
    for _ in range(7):  # from the sixth run, PostgreSQL may take a generic plan
        assert "optional_hnsw_1" in capture_plans(session, lambda: tickets.search(QUERY, mode="semantic"))
    hits = tickets.search(QUERY, mode="semantic")
    assert [hit.cosine for hit in hits] == pytest.approx([expected[key] for key in get_ids(hits)], abs=1e-6)
    assert "optional_hnsw_1" not in capture_plans(session, lambda: tickets.search(QUERY, exact=True))
    assert get_ids(tickets.search(QUERY, 200, mode="semantic", exact=True)) == list(expected)[:200]
    session.rollback()

    status = json.loads(run_cli("index", "status", "--json").out)
    assert status["state"] == "on" and status["recall"] >= 0.98 and status["bytes"] > TICKET_COUNT * 32
    assert run_cli("index", "disable").code == 0
    assert index.status(engine) == index.IndexStatus("off", 0)


def test_hit_count_with_filters_large_k_and_deletions(populated_database, engine, tickets):
    index.enable(engine)
    rare = [key for key, _ in top_k_search(VECTORS[::1000], TICKET_IDS[::1000], QUERY, 3)]
    for mode in ("semantic", "hybrid"):
        assert get_ids(tickets.search(QUERY, mode=mode, category="rare")) == rare
        assert get_ids(tickets.search(QUERY, mode=mode, attributes={"n": 0})) == rare
        for k in (41, 200, 1001, TICKET_COUNT + 1):
            assert len(set(get_ids(tickets.search(QUERY, k, mode=mode)))) == min(k, TICKET_COUNT)
    tickets.delete_all(TICKET_IDS[12:])
    assert len(tickets.search(QUERY, 10)) == 10


def test_partial_index_follows_category_size(
    populated_database, engine, tickets, session, url, run_cli, monkeypatch
):
    monkeypatch.setattr(definitions, "MIN_PARTIAL_INDEX_SIZE", 500)
    index.enable(engine)
    name = "Kovács's\n%s \\ Kft."
    tickets.save_all((make_ticket(key, category=name) for key in TICKET_IDS[::4]), VECTORS[::4])
    session.commit()
    assert "has no partial index" in run_cli("db", "status").out
    run_sql(url, *run_cli("index", "enable", "--sql").out.splitlines())
    assert "has no partial index" not in run_cli("db", "status").out
    assert run_sql(url, "SELECT indexdef FROM pg_indexes WHERE indexdef ~ 'Kft|usual'") == []

    expected = [key for key, _ in top_k_search(VECTORS[::4], TICKET_IDS[::4], QUERY, TICKET_COUNT)]
    for k in (10, 1000):
        assert get_ids(tickets.search(QUERY, k, mode="semantic", category=name)) == expected[:k]
    model = tickets.current_model()
    assert len(definitions.list_hnsw_indexes(session.connection(), model.id)) == 3
    tickets.delete_all(TICKET_IDS[:2000:4])
    session.commit()
    index.enable(engine)
    assert len(definitions.list_hnsw_indexes(session.connection(), model.id)) == 2
    session.rollback()

    model_switch.switch_model(engine, model_switch.add_model(engine, "external:other:8").name, force=True)
    model_switch.drop_model(engine, model.name)
    assert definitions.list_hnsw_indexes(session.connection(), model.id) == {}


@pytest.mark.one_server("test_citus.py checks the shards' plans")
def test_filter_selects_partial_index_or_exact_scan(engine, tickets, session, monkeypatch):
    monkeypatch.setattr(definitions, "MIN_PARTIAL_INDEX_SIZE", 1000)
    new_tickets = [
        make_ticket(
            key,
            category="large" if n % 2 else "small" if n % 4 else None,
            created_at="2020-01-01" if n < 900 else "2026-01-01",
        )
        for n, key in enumerate(TICKET_IDS)
    ]
    tickets.save_all(new_tickets, VECTORS)
    session.commit()
    index.enable(engine)
    large = session.scalar(text("SELECT ticketsearch.build_hnsw_index_name(1, 'large')"))

    def list_used_indexes(**options):
        plans = capture_plans(session, lambda: tickets.search(QUERY, mode="semantic", **options))
        return re.findall(r"using (optional_hnsw\w+)", plans)

    assert (
        list_used_indexes(category="large")
        == list_used_indexes(category="large", before="2027-01-01")
        == [large]
    )
    assert list_used_indexes(after="2025-01-01") == ["optional_hnsw_1"]
    assert (
        list_used_indexes(category="small")
        == list_used_indexes(before="2025-01-01")
        == list_used_indexes(category="large", exact=True)
        == []
    )


@pytest.mark.one_server("each shard has its own index")
def test_low_maintenance_work_mem_logs_warning(populated_database, url, caplog):
    index.enable(connect(make_conninfo(url, options="-c maintenance_work_mem=1MB")))
    assert "maintenance_work_mem of 3 MB, and has 1 MB" in caplog.text


def test_identical_vectors(engine, tickets, session):
    tickets.save_all(map(make_ticket, TICKET_IDS[:1200]), [QUERY] * 1000 + list(VECTORS[:200]))
    session.commit()
    index.enable(engine)
    for k in (10, 500, 1000):
        hits = tickets.search(QUERY, k, mode="semantic")
        assert [hit.cosine for hit in hits] == pytest.approx([1] * k)


@pytest.mark.one_server("test_citus.py checks the shards' plans")
def test_hybrid_search_scans_no_table(populated_database, engine, tickets, session):
    index.enable(engine)
    plans = capture_plans(session, lambda: tickets.search("word7", vector=QUERY))
    assert "optional_hnsw_1" in plans and "keywords_terms" in plans
    assert not [table for table in ("tickets", "keywords", "embeddings") if f"Seq Scan on {table}" in plans]


@pytest.mark.parametrize("dimensions", [3072, 4096])
def test_high_dimensional_models(engine, tickets, session, monkeypatch, dimensions):
    monkeypatch.setenv("TICKETSEARCH_MODEL", f"external:wide:{dimensions}")
    vectors = generate_vectors(100, dimensions)
    tickets.save_all(map(make_ticket, TICKET_IDS[:100]), vectors)
    session.commit()
    index.enable(engine)
    [hit] = tickets.search(vectors[7], 1, mode="semantic")
    assert (hit.ticket.id, hit.cosine, index.status(engine, 0).state) == ("T7", pytest.approx(1), "on")


def test_settings_do_not_leak_to_the_caller(populated_database, engine, tickets, session):
    index.enable(engine)
    settings_query = text("SELECT current_setting('hnsw.ef_search'), current_setting('hnsw.iterative_scan')")
    session.execute(text("SELECT '[1]'::vector; SET LOCAL hnsw.ef_search = 7"))
    session.execute(text("SET LOCAL hnsw.iterative_scan = strict_order"))
    assert len(tickets.search(QUERY, 100)) == 100
    assert session.execute(settings_query).one() == ("7", "strict_order")


@pytest.mark.one_server("the build waits on a worker")
def test_interrupted_build_blocks_no_write_and_is_cleaned_up(populated_database, engine, url, run_cli):
    failures = []

    def build_index():
        with pytest.raises(DatabaseError) as failure:
            index.enable(engine)
        failures.append(failure)

    with psycopg.connect(url) as writer:  # the build waits for this writer
        writer.execute("UPDATE ticketsearch.tickets SET title = 'held' WHERE id = 'T1'")
        (builder := threading.Thread(target=build_index)).start()
        wait_until(lambda: index.status(engine).state == "building")
        run_sql(
            url, "SET lock_timeout = '5s'", "UPDATE ticketsearch.tickets SET title = 'free' WHERE id = 'T2'"
        )
        assert "already running" in run_cli("index", "enable").err
        run_sql(
            url,
            "SELECT pg_cancel_backend(pid) FROM pg_stat_progress_create_index "
            "WHERE datname = current_database()",
        )
    builder.join()
    assert failures and index.status(engine).state == "off"


def test_enable_sql_replaces_invalid_index(populated_database, engine, url, run_cli):
    index.enable(engine)
    run_sql(
        url,
        "UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'ticketsearch.optional_hnsw_1'::regclass",
    )
    assert "interrupted" in run_cli("db", "status").err
    script = run_cli("index", "enable", "--sql").out
    assert index.status(engine).state == "broken"
    run_sql(url, *script.splitlines())
    assert index.status(engine, 0).state == "on"


@pytest.mark.parametrize(
    ("version", "is_serial_build", "is_vacuum_disabled"),
    [("0.8.1", True, True), ("0.8.2", False, True), ("0.8.3", False, True), ("0.8.4", False, False)],
)
@pytest.mark.one_server("it alters the coordinator's catalogue")
def test_workarounds_for_pgvector_version(engine, url, version, is_serial_build, is_vacuum_disabled):
    """The expected values are from pgvector's changelog."""
    run_sql(
        url,
        f"UPDATE pg_extension SET extversion = '{version}' WHERE extname = 'vector'",
        "CREATE TABLE builds (options text[])",
        "CREATE FUNCTION record_build() RETURNS event_trigger LANGUAGE plpgsql "
        f"AS $$ BEGIN INSERT INTO builds {STORAGE_PARAMETERS}; END $$",
        "CREATE EVENT TRIGGER record_build ON ddl_command_end WHEN TAG IN ('CREATE INDEX') "
        "EXECUTE FUNCTION record_build()",
    )
    [(original_options,)] = run_sql(url, STORAGE_PARAMETERS)
    index.enable(engine)
    assert run_sql(url, "SELECT DISTINCT 'parallel_workers=0' = ANY (options) FROM builds") == [
        (is_serial_build,)
    ]
    [(options,)] = run_sql(url, STORAGE_PARAMETERS)
    assert options == original_options + ["vacuum_index_cleanup=off"] * is_vacuum_disabled
    index.disable(engine)
    assert run_sql(url, STORAGE_PARAMETERS) == [(original_options,)]


@pytest.mark.one_server("it replaces a function on the coordinator")
def test_failed_index_scan_falls_back_to_exact_scan(populated_database, engine, url, tickets):
    """The error is the one that pgvector raises when a scan meets a concurrent vacuum."""
    index.enable(engine)
    run_sql(
        url,
        "CREATE FUNCTION fail_scan() RETURNS vector LANGUAGE plpgsql "
        "AS $$ BEGIN RAISE internal_error USING MESSAGE = 'cannot load deleted element'; END $$",
        "CREATE OR REPLACE FUNCTION ticketsearch.build_index_expression(operand text, dimensions integer) "
        "RETURNS text RETURN 'public.fail_scan()'",
    )
    expected = [key for key, _ in top_k_search(VECTORS, TICKET_IDS, QUERY, 10)]
    assert get_ids(tickets.search(QUERY, mode="semantic")) == expected


@pytest.mark.model("external:test:768")
@pytest.mark.one_server("it alters the coordinator's catalogue")
def test_worker_rebuilds_index_that_vacuum_skips(engine, url, tickets, session, run_cli):
    def rewrite_vectors(seed):
        tickets.save_all(map(make_ticket, TICKET_IDS[:200]), generate_vectors(200, 768, seed))
        session.commit()

    run_sql(url, "UPDATE pg_extension SET extversion = '0.8.3' WHERE extname = 'vector'")
    rewrite_vectors(0)
    index.enable(engine)
    built_bytes = index.status(engine, 0).bytes
    assert run_cli("db", "status").code == 0
    for seed in (1, 2, 3):
        rewrite_vectors(seed)
    assert "index is bloated" in run_cli("db", "status").err
    assert run_cli("worker", "--once").code == run_cli("db", "status").code == 0
    assert index.status(engine, 0) == index.IndexStatus(
        "on", pytest.approx(built_bytes, rel=0.05), method="hnsw"
    )
