"""Semantic search from SQL alone: a worker embeds the query."""

import secrets

import psycopg
import pytest

from tests.support.postgres import run_sql
from tests.support.samples import BAG_OF_WORDS_MODEL, make_ticket
from ticketsearch.worker import Worker

pytestmark = [pytest.mark.model(BAG_OF_WORDS_MODEL), pytest.mark.usefixtures("embedding_server")]

REQUEST = "SELECT ticketsearch.request_embedding('<b>vpn</b> drops')"
AWAIT = "ticketsearch.await_embedding('<b>vpn</b> drops', '{}')"


@pytest.fixture
def set_reader_role(url):
    role = f"reader_{secrets.token_hex(4)}"
    run_sql(
        url,
        f"CREATE ROLE {role} LOGIN",  # Citus connects to its workers as this role
        f"GRANT USAGE ON SCHEMA ticketsearch TO {role}",
        f"GRANT SELECT ON ALL TABLES IN SCHEMA ticketsearch TO {role}",
    )
    yield f"SET ROLE {role}"
    run_sql(url, f"DROP OWNED BY {role}", f"DROP ROLE {role}")


def test_reader_ranks_as_python_does_and_the_text_is_erased(tickets, session, engine, url, set_reader_role):
    tickets.save_all([make_ticket("1", "printer jam"), make_ticket("2", "vpn drops daily")])
    session.commit()
    search = f"SELECT id, score FROM ticketsearch.search('<b>vpn</b> drops', {AWAIT.format('30 s')})"
    with Worker(engine).run_in_background():
        rows = run_sql(url, set_reader_role, REQUEST, search)
    assert rows == [(hit.ticket.id, pytest.approx(hit.score)) for hit in tickets.search("<b>vpn</b> drops")]
    assert [row[0] for row in rows] == ["2", "1"]
    assert run_sql(url, "SELECT query FROM ticketsearch.embedding_requests") == [(None,)]

    run_sql(url, "UPDATE ticketsearch.embedding_requests SET requested_at = now() - interval '11 minutes'")
    run_sql(url, "SELECT ticketsearch.take_embedding_requests(1)")
    assert run_sql(url, "SELECT count(*) FROM ticketsearch.embedding_requests") == [(0,)]


def test_reader_cannot_see_other_requests(url, set_reader_role):
    run_sql(url, REQUEST)
    assert run_sql(url, set_reader_role, "SELECT * FROM ticketsearch.embedding_requests") == []
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        run_sql(url, set_reader_role, "SELECT ticketsearch.take_embedding_requests(1)")
    with pytest.raises(psycopg.Error, match=r"request_embedding\(\) with this query first"):
        run_sql(url, set_reader_role, f"SELECT {AWAIT.format('1 s')}")


def test_errors_name_their_cause(url, engine, embedding_server):
    def assert_raises(message, *statements):
        with pytest.raises(psycopg.Error, match=message):
            run_sql(url, *statements)

    assert_raises("must not be blank", "SELECT ticketsearch.request_embedding(' ')")
    assert_raises("and commit", "BEGIN", REQUEST, f"SELECT {AWAIT.format('30 s')}")
    assert_raises("`ticketsearch worker` running", REQUEST, f"SELECT {AWAIT.format('0.05 s')}")
    assert_raises("READ COMMITTED", "BEGIN ISOLATION LEVEL REPEATABLE READ", f"SELECT {AWAIT.format('30 s')}")
    embedding_server.fail_on = "drops"
    with Worker(engine).run_in_background():
        assert_raises("could not embed", f"SELECT {AWAIT.format('30 s')}")
    run_sql(url, "UPDATE ticketsearch.models SET name = 'external:test:32'")
    assert_raises("is external", REQUEST)


def test_hybrid_search_without_an_embedding_raises_a_notice(url):
    notices = []
    with psycopg.connect(url) as connection:
        connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        connection.execute("SET TRANSACTION READ ONLY")
        connection.execute("SELECT * FROM ticketsearch.search('vpn', mode => 'keyword')")
        assert notices == []
        connection.execute("SELECT * FROM ticketsearch.search('vpn')")
    assert len(notices) == 1 and "keywords alone" in notices[0]
