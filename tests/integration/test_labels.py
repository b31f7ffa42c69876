"""LabelRepository and the `label` command."""

import hashlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from tests.support.postgres import run_sql
from tests.support.samples import make_ticket
from ticketsearch import InputError, LabelRepository, Query
from ticketsearch.models import StoredLabel
from ticketsearch.repositories.labelling import LabellingQueue
from ticketsearch.worker import Worker


@pytest.fixture
def labels(tickets, session):
    tickets.save_all(make_ticket(key, f"printer {key}") for key in ("jam", "toner", "driver"))
    session.commit()
    return LabelRepository(session)


def test_each_judge_has_one_vote(labels):
    query, start = Query.of("printer  jam"), datetime.now(UTC)
    labels.judge(query, "jam", 1, "first shift")
    labels.judge(Query.of("Printer jam?\n"), "jam", 0, "first shift")
    [label] = labels.labels(query.id)
    assert (label.relevance, label.judge) == (0, "first shift") and label.judged_at >= start

    # The majority's latest vote counts, and in a tie the latest.
    for judge, relevance, expected in [("b", 2, 2), ("c", 3, 3), ("d", 1, 1), ("e", 0, 1), ("f", 0, 0)]:
        labels.judge(query, "jam", relevance, judge)
        assert labels.qrels() == {query.id: {"jam": expected}}
    assert labels.progress() == (1, 1)
    labels.forget(query.id, "jam", "f")
    assert [label.judge for label in labels.labels()] == ["first shift", "b", "c", "d", "e"]
    labels.forget(query.id, "jam")
    assert labels.queries() == []


def test_sql_and_python_hash_query_text_alike(session):
    @given(st.text("aIiÁáŐőÜűZ09 \t\n\u00a0.,:;!?…-", min_size=1).filter(str.strip))
    def check_hash(text):
        assert session.scalar(select(func.ticketsearch.hash_query_text(text))) == Query.of(text).id

    check_hash()


def test_query_stored_by_release_keeps_its_id(labels):
    stored = Query(f"q-{hashlib.sha256(b'Printer jam?').hexdigest()[:16]}", "Printer jam?")
    labels.judge(stored, "jam", 1, "first shift")
    labels.judge(Query.of("printer jam"), "jam", 1, "second shift")
    assert labels.queries() == [stored] and len(labels.labels(Query.of("Printer jam?").id)) == 2


def test_pooled_pair_is_pending_again_after_last_withdrawal(labels):
    query = Query.of("jam")
    assert labels.pool([query, Query.of("matches nothing")], 3) == 1 and labels.queries() == [query]
    for judge in "ab":
        labels.judge(query, "jam", 1, judge)
    assert labels.pool([query], 3) == 0
    labels.forget(query.id, "jam", "a")
    assert labels.waiting() == []
    labels.forget(query.id, "jam", "b")
    assert [(pending, ticket.id) for pending, ticket in labels.waiting()] == [(query, "jam")]


def test_labellers_lease_different_pairs(labels, session):
    query = Query.of("printer")
    labels.pool([query], 3)
    queue = LabellingQueue(session)
    first, second, third = (ticket.id for _, ticket in labels.waiting())
    assert [queue.lease_next(labeller)[1].id for labeller in "abab"] == [first, second] * 2
    assert queue.lease_next("a", [(query.id, first)])[1].id == third
    assert queue.lease_next("c")[1].id == first and queue.lease_next("d") is None
    session.execute(update(StoredLabel).values(leased_until=datetime(2000, 1, 1, tzinfo=UTC)))
    assert queue.lease_next("d")[1].id == first

    labels.judge(query, first, 1, "a")
    labels.judge(query, second, 1, "b")
    queue.remove_query(query.id, "a")
    assert [label.judge for label in labels.labels()] == ["b"] and labels.get_pooled_query_ids() == set()


@pytest.mark.parametrize(
    "statement",
    [
        None,
        "DELETE FROM ticketsearch.tickets WHERE id = 'jam'",
        "DELETE FROM ticketsearch.labels WHERE ticket_id = 'jam'",
    ],
)
def test_query_is_deleted_with_last_label(labels, tickets, session, engine, url, cluster, statement):
    for query_id, ticket_id in [("orphan", "jam"), ("kept", "jam"), ("kept", "toner")]:
        labels.judge(Query(query_id, "a customer's mail"), ticket_id, 1, "me", vector=[1, 0, 0])
    if statement is None:
        tickets.delete("jam")
    session.commit()
    if statement is not None:
        run_sql(url, statement)
    if statement is not None and cluster.is_citus:
        run_sql(url, "UPDATE ticketsearch.queries SET stored_at = '2026-01-01'")
        Worker(engine).drain()
    assert run_sql(url, "SELECT id FROM ticketsearch.queries") == [("kept",)]
    assert run_sql(url, "SELECT query_id FROM ticketsearch.query_embeddings") == [("kept",)]
    if not cluster.is_citus:
        run_sql(url, "TRUNCATE ticketsearch.tickets CASCADE")
        assert labels.queries() == []


@pytest.mark.one_server("Citus serialises all locks on a reference table")
def test_concurrent_labellers_do_not_deadlock(labels, session, engine):
    query = Query.of("printer")
    labels.pool([query], 3)
    session.commit()
    barrier = threading.Barrier(2, timeout=30)

    def vote(ticket_id):
        with Session(engine) as own_session, own_session.begin():
            own_session.execute(select(func.ticketsearch.index_query(query.id)))  # the lock that judge takes
            barrier.wait()
            LabelRepository(own_session).judge(query, ticket_id, 1, ticket_id)

    with ThreadPoolExecutor() as executor:
        list(executor.map(vote, ["jam", "toner"]))
    assert labels.progress() == (2, 3)


def test_queries_expire_by_their_latest_label(labels, session, url, run_cli):
    for query_id in ("old", "judged again", "new"):
        labels.judge(Query(query_id, query_id), "jam", 1, "me")
    session.commit()
    run_sql(
        url,
        "UPDATE ticketsearch.queries SET stored_at = '2020-01-01' WHERE id <> 'new'",
        "UPDATE ticketsearch.labels SET judged_at = '2020-01-01' WHERE query_id = 'old'",
    )
    assert "delete 1 query" in run_cli("delete", "--queries", "--older-than", "1y", "--dry-run").err
    assert "Deleted 1 query" in run_cli("delete", "--queries", "--older-than", "1y").err
    assert [query.id for query in labels.queries()] == list(labels.qrels()) == ["judged again", "new"]


def test_invalid_label_does_not_abort_transaction(labels):
    query = Query("q", "printer")
    labels.judge(query, "jam", 1, "me")
    for arguments in (
        (query, "none", 1, "me"),
        (query, "jam", -1, "me"),
        (query, "jam", 1, " "),
        (Query("q", "another text"), "jam", 1, "me"),
    ):
        with pytest.raises(InputError):
            labels.judge(*arguments)
    assert labels.qrels() == {"q": {"jam": 1}}


def test_label_command_resumes_with_pooled_hits(labels, tickets, session, run_cli, tmp_path):
    (queries := tmp_path / "queries.txt").write_text("printer\n")
    first = run_cli("label", queries, "--judge", "me", input="0b1xq")
    assert "1 of 3 hits are judged" in first.err and "score" not in first.out
    tickets.save(make_ticket("better", "printer"))
    session.commit()
    assert "3 of 3 hits are judged" in run_cli("label", queries, "--judge", "me", input="0\n1\n").err
    assert sorted(label.relevance for label in labels.labels()) == [0, 1, 1]
    assert "better" not in labels.qrels()[Query.of("printer").id]
    assert json.loads(run_cli("evaluate", "--json").out)["P@5"]["mean"] == pytest.approx(2 / 5)
    assert "3 of 4" in run_cli("label", "--again").err
