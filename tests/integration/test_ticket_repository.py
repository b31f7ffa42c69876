"""TicketRepository: saving, reading and deleting."""

import math
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import create_engine, exc, text
from sqlalchemy.orm import Session

from tests.support.postgres import run_sql
from tests.support.samples import BAG_OF_WORDS_MODEL, embed_words, get_ids, make_ticket
from ticketsearch import InputError, ModelError, Ticket, TicketRepository
from ticketsearch.database.engines import parse_connection_url
from ticketsearch.repositories import saving

X, Y = (1, 0, 0), (0, 1, 0)


def test_round_trip_removes_only_nul(tickets):
    texts = st.none() | st.text()
    times = st.none() | st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC))

    @given(texts, texts, texts, times, st.dictionaries(st.text("aő'\"%"), st.integers() | st.text("aő\\")))
    def check_round_trip(description, resolution, category, created, attributes):
        fields = {"description": description, "resolution": resolution, "category": category}
        tickets.save(make_ticket("1", **fields, created_at=created, attributes=attributes), X)
        stored = tickets.get("1")
        assert {name: getattr(stored, name) for name in fields} == {
            name: value and value.replace("\0", "") for name, value in fields.items()
        }
        assert (stored.created_at, stored.attributes) == (created, attributes)

    check_round_trip()


def test_save_uses_caller_transaction(tickets, session, url):
    tickets.save(make_ticket("1"), X)
    assert get_ids(tickets.search(X)) == ["1"]
    assert run_sql(url, "SELECT count(*) FROM ticketsearch.tickets") == [(0,)]
    session.rollback()
    assert tickets.get("1") is None


def test_application_engine(url):
    engine = create_engine("postgresql+psycopg://", connect_args=parse_connection_url(url))
    with Session(engine) as session:
        tickets = TicketRepository(session)
        for number in range(12):  # psycopg prepares a statement on its sixth execution
            tickets.save(make_ticket(str(number)), (1, number, 0))
            assert get_ids(tickets.search((1, number, 0), k=1)) == [str(number)]
    engine.dispose()


def test_save_replaces_ticket_and_last_duplicate_wins(tickets):
    tickets.save(make_ticket("1", "old", category="gone"), X)
    assert tickets.save_all([make_ticket("1", "first"), make_ticket("1", "last")], [X, Y]) == (1, 1)
    assert (tickets.get("1").title, tickets.get("1").category) == ("last", None)
    assert tickets.search(Y)[0].cosine == pytest.approx(1)
    assert tickets.save(make_ticket("1", "last"), Y) == (0, 0)


def test_save_expires_loaded_instance(tickets, session):
    tickets.save(make_ticket("1", "old"), X)
    loaded = session.get(Ticket, "1")
    tickets.save(make_ticket("1", "new"), X)
    assert loaded.title == "new"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.save(make_ticket("2"), (0, 0, 0)), "all zeros"),
        (lambda t: t.save(make_ticket("2"), (1, math.nan, 0)), "NaN"),
        (lambda t: t.save(make_ticket("2"), (1, 0)), "2 dimensions"),
        (lambda t: t.save(make_ticket("2", " \n")), "neither a title"),
        (lambda t: t.save(make_ticket("2", status="done")), "status"),
        (lambda t: t.save(make_ticket(" ")), "needs an id"),
        (lambda t: t.save(make_ticket("2", created_at="soon")), "must be a time"),
        (lambda t: t.save(make_ticket("2", attributes={"a": object()})), "not JSON"),
        (lambda t: t.save_all([make_ticket("2"), make_ticket("3", None)]), "'3'"),
        (lambda t: t.save_all([make_ticket("2")], [X, Y]), "one vector for each"),
        (lambda t: t.search(""), "empty"),
        (lambda t: t.search(" \0\n"), "empty"),
        (lambda t: t.search((0, 0, 0)), "all zeros"),
        (lambda t: t.search((1, math.inf, 0)), "infinity"),
        (lambda t: t.search((1, 0, 0, 0)), "4 dimensions"),
        (lambda t: t.search(X, k=0), "k must"),
        (lambda t: t.search(X, mode="fuzzy"), "mode"),
        (lambda t: t.search(X, status="closed"), "status"),
        (lambda t: t.search(X, before="yesterday"), "must be a time"),
        (lambda t: t.similar("none"), "no ticket"),
    ],
)
def test_invalid_input_keeps_transaction_usable(tickets, call, message):
    tickets.save(make_ticket("1"), X)
    with pytest.raises(InputError, match=message):
        call(tickets)
    assert [ticket.id for ticket in tickets.all()] == ["1"]


def test_large_ticket_and_query(tickets):
    log = "".join(f"12:00:{n} ERROR worker{n} failed with code E{n * 7}\n" for n in range(45_000))
    assert len(log) > 2_000_000
    tickets.save_all([make_ticket("log", "Crash", description=log), make_ticket("other", "Printer")], [X, Y])
    assert tickets.get("log").description == log
    assert get_ids(tickets.search(log)) == ["log"]


@pytest.mark.one_server("slow with all shards on one host")
def test_save_all_beyond_batch_size(tickets):
    ticket_count = 3 * saving.MAX_BATCH_TICKETS + 1
    large_batch = [make_ticket(str(number), "x") for number in range(ticket_count)]
    assert tickets.save_all(large_batch, defer=True).written == ticket_count
    # More ids than a statement can have parameters.
    assert len(tickets.get_many(map(str, range(100_000)))) == ticket_count


def test_stored_vectors_are_normalised(tickets, session):
    tickets.save_all([make_ticket("1"), make_ticket("2")], [(3e30, 4e30, 0), (1e-30, 0, 1e-30)])
    norms = session.scalars(text("SELECT vector_norm(embedding) FROM ticketsearch.embeddings")).all()
    assert norms == pytest.approx([1, 1], abs=1e-6)
    with pytest.raises(exc.IntegrityError, match="embeddings_normalised"):
        session.execute(
            text("UPDATE ticketsearch.embeddings SET embedding = '[1,1,0]' WHERE ticket_id = '1'")
        )


def test_delete_and_ids_before(tickets):
    dates = {"old": "2020-01-01", "new": "2026-01-01", "undated": None}
    tickets.save_all([make_ticket(key, created_at=date) for key, date in dates.items()], [X, X, X])
    assert tickets.ids_before("2025-01-01") == ["old"]
    assert (tickets.delete("old"), tickets.delete("old")) == (True, False)
    assert tickets.delete_all(["new", "none"]) == 1
    assert get_ids(tickets.search(X)) == ["undated"]


def test_vectors_of_other_model_are_rejected(tickets, monkeypatch):
    tickets.save(make_ticket("1"), X)
    monkeypatch.setenv("TICKETSEARCH_MODEL", "external:other:3")
    for call in (lambda: tickets.save(make_ticket("2"), Y), lambda: tickets.search(X)):
        with pytest.raises(ModelError, match="external:test:3"):
            call()
    assert tickets.count() == 1


def test_configured_model_replaces_unused_initial_model(tickets, monkeypatch):
    monkeypatch.setenv("TICKETSEARCH_MODEL", "external:wide:3072")
    vector = np.arange(3072)
    tickets.save(make_ticket("1"), vector)
    monkeypatch.delenv("TICKETSEARCH_MODEL")
    assert tickets.current_model().name == "external:wide:3072"
    assert tickets.search(vector)[0].cosine == pytest.approx(1)


def test_external_model_does_not_embed(tickets):
    tickets.save(make_ticket("1", "printer jam"))
    [hit] = tickets.search("printer")
    assert hit.cosine is None
    with pytest.raises(ModelError, match="give a vector"):
        tickets.search("printer", mode="semantic")


@pytest.mark.model(BAG_OF_WORDS_MODEL)
def test_only_changed_text_is_embedded(tickets, embedding_server):
    tickets.save(make_ticket("1", "printer", description="jam"))
    assert embedding_server.requests[-1]["input"] == ["printer\njam"]
    embedding_server.requests.clear()
    assert tickets.save(make_ticket("1", "printer", description="jam", resolution="new roller")) == (1, 0)
    assert embedding_server.requests == []
    tickets.save(make_ticket("1", None, description="toner"))
    assert tickets.search(embed_words("toner"))[0].cosine == pytest.approx(1)


@pytest.mark.model(BAG_OF_WORDS_MODEL)
def test_search_many_embeds_one_batch_and_matches_search(tickets, embedding_server):
    tickets.save_all(
        [make_ticket("1", "printer jam"), make_ticket("2", "vpn drops"), make_ticket("3", "vpn")]
    )
    texts = ["vpn is down", "<b>printer</b>", "toner"]
    embedding_server.requests.clear()
    results = tickets.search_many(texts, 2, exclude="3")
    assert [len(request["input"]) for request in embedding_server.requests] == [3]
    assert [[hit.to_dict() for hit in hits] for hits in results] == [
        [hit.to_dict() for hit in tickets.search(text, 2, exclude="3")] for text in texts
    ]
    assert tickets.search_many([]) == []
