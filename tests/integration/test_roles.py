"""The roles, grants and row-level security of docs/operations.md, executed as documented."""

import secrets
from contextlib import contextmanager

import psycopg
import pytest
from psycopg.conninfo import make_conninfo
from sqlalchemy.orm import Session

from tests.support.postgres import run_sql
from tests.support.samples import BAG_OF_WORDS_MODEL, get_ids, make_ticket, read_code_blocks
from tests.support.trends import build_outage
from ticketsearch import DatabaseError, InputError, LabelRepository, Query, TicketRepository, connect, index
from ticketsearch.trends import find_outages, find_problems
from ticketsearch.worker import Worker

pytestmark = pytest.mark.usefixtures("embedding_server")


class Roles:
    """The documented roles, with a unique prefix because roles are shared by all databases."""

    def __init__(self, url):
        self.admin_url, self.prefix = url, f"r{secrets.token_hex(4)}_"
        self.create_sql, self.grant_sql, self.policy_sql = (
            block.replace("tickets_", self.prefix) for block in read_code_blocks("docs/operations.md", "sql")
        )

    def get_url(self, role, **parameters):
        return make_conninfo(self.admin_url, user=self.prefix + role, password=self.prefix, **parameters)

    @contextmanager
    def open_repository(self, role, **parameters):
        engine = connect(self.get_url(role, **parameters))
        with Session(engine) as session, session.begin():
            yield TicketRepository(session)
        engine.dispose()


@pytest.fixture
def roles(cluster, run_cli, monkeypatch):
    with cluster.create_database() as url:
        roles = Roles(url)
        names = [roles.prefix + role for role in ("owner", "reader", "writer")]
        run_sql(
            url, roles.create_sql, *(f"ALTER ROLE {name} LOGIN PASSWORD '{roles.prefix}'" for name in names)
        )
        monkeypatch.setenv("TICKETSEARCH_MODEL", BAG_OF_WORDS_MODEL)
        monkeypatch.setenv("TICKETSEARCH_DATABASE_URL", roles.get_url("owner"))
        assert run_cli("db", "upgrade").code == 0
        run_sql(roles.get_url("owner"), roles.grant_sql)
        yield roles
    run_sql(cluster.url, f"DROP ROLE {', '.join(names)}")


def test_role_privileges(roles, run_cli, monkeypatch, tmp_path):
    with roles.open_repository("writer") as tickets:
        assert tickets.save_all([make_ticket("1", "printer"), make_ticket("2", "vpn")]) == (2, 2)
        labels = LabelRepository(tickets.session)
        for key in "12":
            labels.judge(Query.of("printer"), key, 1, "me")
        labels.forget(Query.of("printer").id, "2")
        assert tickets.delete("2")
    (file := tmp_path / "new.csv").write_text("id,title,status\n3,scanner,solved\n")
    allowed = {
        "writer": [["import", file, "--defer"], ["worker", "--once"], ["db", "refresh"]],
        "reader": [["search", "printer"], ["similar", "3"], ["evaluate"], ["export"], ["db", "status"]],
        "owner": [["model", "add", "external:x:3"], ["model", "drop", "external:x:3"], ["tune", "--reset"]],
    }
    denied = {
        "writer": [["model", "add", "external:x:3"], ["index", "disable"], ["tune", "--reset"]],
        "reader": [["delete", "1"], ["db", "refresh"], ["db", "downgrade", "base", "--yes"]],
        "owner": [],
    }
    for role in allowed:
        monkeypatch.setenv("TICKETSEARCH_DATABASE_URL", roles.get_url(role))
        for arguments in allowed[role]:
            assert (result := run_cli(*arguments)).code == 0, result.err
        for arguments in denied[role]:
            assert "The database refused" in run_cli(*arguments).err, arguments


@pytest.mark.parametrize("indexed", [False, True])
def test_policy_applies_to_searches_and_side_tables(roles, indexed):
    """The hidden tickets match far better than the visible ones."""
    hidden = [make_ticket(f"hidden{n}", "secret printer", attributes={"site": "b"}) for n in range(300)]
    visible = [make_ticket(f"own{n}", f"printer and more {n}", attributes={"site": "a"}) for n in range(5)]
    run_sql(roles.get_url("owner"), roles.policy_sql)
    with roles.open_repository("writer") as tickets:
        tickets.save_all(hidden + visible, defer=True)
        labels = LabelRepository(tickets.session)
        labels.judge(Query("q", "printer"), "hidden1", 1, "me")
        labels.judge(Query("of a hidden ticket", "secret printer", ticket_id="hidden1"), "own1", 1, "me")
    assert Worker(connect(roles.get_url("writer"))).drain() == 305
    if indexed:
        try:
            index.enable(connect(roles.get_url("owner")))
        except DatabaseError as error:
            assert "needs pgvector 0.8" in str(error)
            pytest.skip("the index needs pgvector 0.8")
    with roles.open_repository("writer") as tickets:
        tickets.save(make_ticket("queued", "secret", attributes={"site": "b"}), defer=True)

    with roles.open_repository("reader", options="-c app.site=a") as tickets:
        for mode in ("hybrid", "semantic", "keyword"):
            assert sorted(get_ids(tickets.search("secret printer", 5, mode=mode))) == [
                ticket.id for ticket in visible
            ]
            assert len(tickets.similar("own0", 4, mode=mode)) == 4
        assert tickets.get("hidden1") is None and tickets.count() == 5
        with pytest.raises(InputError, match="no ticket"):
            tickets.similar("hidden1")
    reader = roles.get_url("reader", options="-c app.site=a")
    for table in ("embeddings", "keywords", "queue", "labels", "queries"):
        assert (
            run_sql(reader, f"SELECT ticket_id FROM ticketsearch.{table} WHERE ticket_id NOT LIKE 'own%'")
            == []
        )


def test_problems_and_outages_omit_hidden_tickets(roles):
    run_sql(roles.get_url("owner"), roles.policy_sql)
    fields = {"created_at": "2025-01-01", "attributes": {"site": "a"}}
    with roles.open_repository("writer") as tickets:
        hidden = make_ticket(
            "H-1",
            "vpn",
            resolution="Rotated the certificate.",
            created_at="2025-01-01",
            attributes={"site": "b"},
        )
        visible = [make_ticket(key, "vpn", resolution="Duplicate of H-1", **fields) for key in "12"]
        tickets.save_all([hidden, *visible, *build_outage(attributes={"site": "b"})])
        tickets.refresh_statistics(force=True)
    with roles.open_repository("reader", options="-c app.site=a") as tickets:
        [problem] = find_problems(tickets)
        assert (sorted(problem.ticket_ids), problem.fixes, find_outages(tickets)) == (["1", "2"], [], [])
    with roles.open_repository("reader", options="-c app.site=b") as tickets:
        assert [outage.count for outage in find_outages(tickets)] == [8]


def test_new_policy_invalidates_cached_plans(roles):
    with roles.open_repository("writer") as tickets:
        tickets.save(make_ticket("hidden", "secret"))
    with psycopg.connect(roles.get_url("reader"), autocommit=True, prepare_threshold=0) as reader:

        def count_visible_rows():
            sources = ("keywords", "embeddings", "search('secret')")
            return sum(reader.execute(f"SELECT FROM ticketsearch.{source}").rowcount for source in sources)

        assert [count_visible_rows() for _ in range(7)] == [3] * 7
        run_sql(roles.get_url("owner"), roles.policy_sql)
        assert count_visible_rows() == 0


def test_missing_extension_error_names_statement(roles, run_cli):
    run_sql(roles.admin_url, "DROP SCHEMA ticketsearch CASCADE", "DROP EXTENSION vector")
    run_sql(roles.admin_url, f"CREATE SCHEMA ticketsearch AUTHORIZATION {roles.prefix}owner")
    assert "CREATE EXTENSION vector" in run_cli("db", "upgrade").err
