"""migrations/schema, the revisions and their offline SQL all produce the same schema."""

import hashlib
import re
import secrets

import pytest
from psycopg.conninfo import make_conninfo

from migrations import generate
from tests.support.postgres import run_program, run_psql, run_sql
from tests.support.samples import ROOT, read_code_blocks
from ticketsearch import connect
from ticketsearch.database import migration_runner

# What release 0.1.0 stores, written through its own SQL functions.
POPULATE_0001 = """
    SELECT ticketsearch.save_tickets(
        '[{"id": "A", "title": "Nem megy a nyomtató", "resolution": "Toner cserélve.", "status": "solved",
           "category": "Printer", "created_at": "2026-01-01Z", "attributes": {"site": "Pécs"}},
          {"id": "B", "title": "VPN drops", "description": "Hello,\\nit drops hourly.\\nRegards,\\nAnn",
           "resolution": "Lowered the MTU to 1300.", "status": "solved", "attributes": {}},
          {"id": "C", "title": "Not embedded yet", "status": "open", "attributes": {}}]',
        'external:test:3', '{A,B}', '{{1,0,0},{0.6,0.8,0}}'
    );
    INSERT INTO ticketsearch.queries (id, text) VALUES ('q', 'vpn');
    INSERT INTO ticketsearch.labels VALUES ('B', 'q', 1, 'agent-7', '2026-02-01Z');
    UPDATE ticketsearch.ranking SET keyword_weight = 0.5;
    SELECT ticketsearch.refresh_statistics(true);
"""
STORED_DATA = """
    SELECT * FROM ticketsearch.tickets ORDER BY id;
    SELECT ticket_id, embedding FROM ticketsearch.embeddings ORDER BY 1;
    SELECT ticket_id, query_id, relevance, judge, judged_at, text
    FROM ticketsearch.labels JOIN (SELECT id, text FROM ticketsearch.queries) AS q ON q.id = query_id;
    SELECT keyword_weight FROM ticketsearch.ranking;
    SELECT ticket_id FROM ticketsearch.queue;
    SELECT id, cosine FROM ticketsearch.search('vpn', '[0,1,0]');
    SELECT id FROM ticketsearch.search('nyomtató');
"""
# As release 0.1.0 documents them.
GRANTS_0001 = """
    GRANT USAGE ON SCHEMA ticketsearch TO {reader};
    GRANT SELECT ON ALL TABLES IN SCHEMA ticketsearch TO {reader};
    ALTER DEFAULT PRIVILEGES IN SCHEMA ticketsearch GRANT SELECT ON TABLES TO {reader};
    GRANT INSERT, UPDATE, DELETE
        ON ticketsearch.tickets, ticketsearch.labels, ticketsearch.import_mappings TO {writer};
    GRANT INSERT, DELETE ON ticketsearch.queries TO {writer};
    GRANT UPDATE ON ticketsearch.embeddings TO {writer};
"""
OWNERS = """
    SELECT relowner::regrole::text FROM pg_class WHERE relnamespace = 'ticketsearch'::regnamespace
    UNION SELECT proowner::regrole::text FROM pg_proc WHERE pronamespace = 'ticketsearch'::regnamespace
"""
UNCOMMENTED_OBJECTS = """
    SELECT relname FROM pg_class WHERE relnamespace = 'ticketsearch'::regnamespace AND relkind IN ('r', 'v')
        AND relname <> 'alembic_version' AND obj_description(oid, 'pg_class') IS NULL
    UNION SELECT proname FROM pg_proc WHERE pronamespace = 'ticketsearch'::regnamespace
        AND obj_description(oid, 'pg_proc') IS NULL
"""
KEYWORD_SCORES = "SELECT id, score FROM ticketsearch.search('nyomtató vpn hello')"


@pytest.fixture(autouse=True)
def _use_external_model(cluster, monkeypatch):
    if cluster.is_citus:
        pytest.skip("test_citus.py migrates a distributed database")
    monkeypatch.setenv("TICKETSEARCH_MODEL", "external:test:3")


def dump_schema(url):
    dump = run_program(
        "pg_dump", "--schema-only", "--schema=ticketsearch", "--exclude-table=*.alembic_version", url
    )
    return re.sub(r"(?m)^\\(un)?restrict .*", "", dump)


def migrate(function, url, target):
    """Run a migration in a new connection, which inherits no setting from an earlier one."""
    engine = connect(url)
    function(engine, target)
    engine.dispose()


def create_populated_0001(url):
    migrate(migration_runner.upgrade_schema, url, "0001")
    run_psql(url, POPULATE_0001)


@pytest.fixture(scope="module")
def expected_dump(cluster):
    script = "".join(path.read_text("utf-8") for path in generate.list_schema_files())
    with cluster.create_database() as url:
        run_psql(url, f"BEGIN; CREATE SCHEMA ticketsearch;\n{script}\nCOMMIT;")
        return dump_schema(url)


def test_generated_files_are_current():
    for path, content in generate.generate_files().items():
        assert path.read_text("utf-8") == content, "run `python -m migrations.generate`"


def test_released_sql_matches_checksums():
    directory = ROOT / "migrations"
    expected = dict(line.split()[::-1] for line in (directory / "released.sha256").read_text().splitlines())
    actual = {
        path.relative_to(directory).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for revision in migration_runner.REVISIONS[:-1]
        for path in (directory / "sql" / revision).rglob("*.sql")
    }
    assert actual.items() <= expected.items() and all((directory / name).exists() for name in expected)


def test_fresh_install_matches_schema(empty_database_url, expected_dump):
    migrate(migration_runner.upgrade_schema, empty_database_url, "head")
    assert dump_schema(empty_database_url) == expected_dump


def test_offline_install_matches_schema(empty_database_url, expected_dump):
    run_psql(empty_database_url, migration_runner.build_upgrade_sql())
    assert dump_schema(empty_database_url) == expected_dump


@pytest.mark.parametrize("is_offline", [False, True])
def test_populated_0001_round_trip(empty_database_url, expected_dump, is_offline):
    url = empty_database_url
    create_populated_0001(url)
    dump_0001, data, scores = dump_schema(url), run_psql(url, STORED_DATA), run_psql(url, KEYWORD_SCORES)

    if is_offline:
        run_psql(url, migration_runner.build_upgrade_sql("0001"))
    else:
        migrate(migration_runner.upgrade_schema, url, "head")
    assert dump_schema(url) == expected_dump
    assert run_psql(url, STORED_DATA) == data

    if is_offline:
        run_psql(url, migration_runner.build_downgrade_sql("0001"))
    else:
        migrate(migration_runner.downgrade_schema, url, "0001")
    assert dump_schema(url) == dump_0001
    assert (run_psql(url, STORED_DATA), run_psql(url, KEYWORD_SCORES)) == (data, scores)


def test_labels_become_votes_and_orphaned_queries_are_deleted(empty_database_url):
    url = empty_database_url
    create_populated_0001(url)
    run_sql(
        url,
        "INSERT INTO ticketsearch.queries (id, text) VALUES ('orphan', 'a mail'), ('listed', 'toner')",
        "INSERT INTO ticketsearch.labels (ticket_id, query_id) VALUES ('A', 'listed')",
    )
    migrate(migration_runner.upgrade_schema, url, "head")
    assert run_sql(url, "SELECT id FROM ticketsearch.queries ORDER BY 1") == [("listed",), ("q",)]
    assert run_sql(url, "SELECT query_id FROM ticketsearch.labels WHERE pooled") == [("listed",)]
    assert run_sql(url, "SELECT id FROM ticketsearch.search('VPN?') WHERE vote_bonus > 0") == [("B",)]

    run_sql(url, "INSERT INTO ticketsearch.labels VALUES ('B', 'q', 0, 'agent-8', '2026-03-01Z')")
    migrate(migration_runner.downgrade_schema, url, "0001")
    assert run_sql(url, "SELECT judge FROM ticketsearch.labels ORDER BY query_id") == [(None,), ("agent-8",)]


def test_upgrade_preserves_user_views(empty_database_url):
    url = empty_database_url
    create_populated_0001(url)
    run_sql(
        url,
        "CREATE VIEW vpn WITH (security_invoker) AS SELECT * FROM ticketsearch.search('vpn', k => 3)",
        "CREATE VIEW neighbours AS SELECT t.id, s.id AS neighbour FROM ticketsearch.tickets AS t, "
        "ticketsearch.similar(t.id, 1, category => 'Printer') AS s WHERE t.id = 'B'",
        "CREATE VIEW vpn_ids AS SELECT id FROM vpn",
    )
    migrate(migration_runner.upgrade_schema, url, "head")
    assert run_psql(url, "TABLE vpn_ids; TABLE neighbours;") == [["B"], ["B", "A"]]
    assert run_sql(url, "SELECT reloptions FROM pg_class WHERE relname = 'vpn'") == [
        (["security_invoker=true"],)
    ]


@pytest.mark.parametrize("is_superuser", [False, True])
def test_upgrade_preserves_documented_roles(cluster, is_superuser):
    prefix = f"role_{secrets.token_hex(4)}_"
    roles = [prefix + role for role in ("owner", "reader", "writer")]
    blocks = [block.replace("tickets_", prefix) for block in read_code_blocks("docs/operations.md", "sql")]
    try:
        with cluster.create_database() as url:
            owner, reader, writer = (make_conninfo(url, user=role, password=prefix) for role in roles)
            run_sql(url, next(block for block in blocks if "CREATE ROLE" in block))
            run_sql(url, *(f"ALTER ROLE {role} LOGIN PASSWORD '{prefix}'" for role in roles))
            create_populated_0001(owner)
            run_sql(owner, GRANTS_0001.format(reader=roles[1], writer=roles[2]))

            migrate(migration_runner.upgrade_schema, url if is_superuser else owner, "head")

            run_sql(
                writer,
                "INSERT INTO ticketsearch.tickets (id, status, title) VALUES ('D', 'solved', 'plotter')",
                "DELETE FROM ticketsearch.tickets WHERE id = 'B'",
                "SELECT ticketsearch.refresh_statistics(true)",
            )
            assert run_sql(reader, "SELECT id FROM ticketsearch.search('plotter')") == [("D",)]
            assert run_sql(url, OWNERS) == [(roles[0],)]
    finally:
        run_sql(cluster.url, *(f"DROP ROLE IF EXISTS {role}" for role in roles))


def test_every_function_and_table_has_comment(url):
    assert run_sql(url, UNCOMMENTED_OBJECTS) == []
