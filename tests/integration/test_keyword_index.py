"""Keyword candidates in a collection too large for a full scan, checked against a reference BM25."""

import random
import re

import pytest
from sqlalchemy import text, update

from tests.support.reference import compute_keyword_matches
from tests.support.samples import capture_plans, generate_vectors, get_ids, make_ticket
from ticketsearch import index
from ticketsearch.models import CollectionStatistics

pytestmark = pytest.mark.model("external:test:16")

TICKET_COUNT = 8200  # keyword search scores every ticket up to 8,000, hybrid search up to 1,100
SEQ_SCAN_PATTERN = "Seq Scan on (tickets|keywords|embeddings)"
WORDS = [f"w{n}" for n in range(3000)]
LOG_PREFIX = " ".join(f"line{n}" for n in range(150))  # words after it get a low position weight


def generate_tickets(count):
    rng = random.Random(0)
    frequencies = [1 / (n + 1) for n in range(len(WORDS))]
    return [
        make_ticket(
            str(n),
            " ".join(rng.choices(WORDS, frequencies, k=8)),
            category="rare" if n < 4 else "frequent" if n % 10 else "tenth",
            created_at="2020-01-01" if n % 100 == 7 else "2026-01-01",
        )
        for n in range(count)
    ]


def save_corpus(tickets):
    tickets.save_all(generate_tickets(TICKET_COUNT), generate_vectors(TICKET_COUNT, 16))


@pytest.fixture
def corpus(populate_once):
    populate_once(save_corpus)
    return generate_tickets(TICKET_COUNT)


def compute_top_scores(corpus, query, k, predicate=lambda _: True):
    matches = compute_keyword_matches(corpus, query)
    return sorted(
        (matches[ticket.id] for ticket in corpus if predicate(ticket) and matches[ticket.id]), reverse=True
    )[:k]


def approximate_scores(hits):
    return pytest.approx([hit.score for hit in hits], abs=1e-5)


def test_indexed_search_matches_exact_search(corpus, tickets):
    for ticket in corpus[:20]:
        exact, indexed = (
            tickets.search(ticket.title, 3, mode="keyword", exact=exact) for exact in (True, False)
        )
        assert get_ids(indexed) == get_ids(exact)
    assert len(tickets.search("w0", 500, mode="keyword")) == 500
    frequent_words = " ".join(WORDS[:100])
    assert sorted(get_ids(tickets.search(frequent_words, mode="keyword", category="rare"))) == [
        "0",
        "1",
        "2",
        "3",
    ]
    hits = tickets.search("w0 w1 w2", mode="keyword", category="tenth")
    assert approximate_scores(hits) == compute_top_scores(
        corpus, "w0 w1 w2", 10, lambda ticket: ticket.category == "tenth"
    )

    corpus[11].category, corpus[0].category = "rare", None
    tickets.save_all(corpus[:12])
    assert sorted(get_ids(tickets.search(frequent_words, mode="keyword", category="rare"))) == [
        "1",
        "11",
        "2",
        "3",
    ]


def test_very_common_word_is_searched_in_a_sample(corpus, tickets, session):
    """The statistics are those of a larger collection, in which "w0" has far more than 4,000 candidates."""
    session.execute(update(CollectionStatistics).values(ticket_count=60_000))
    statement = "UPDATE ticketsearch.term_statistics SET ticket_count = 50000, high_weight_count = 50000"
    session.execute(text(statement))
    sample_ids = set(sorted(ticket.id for ticket in corpus)[-4000:])
    hits = tickets.search("w0", mode="keyword")
    assert set(get_ids(hits)) <= sample_ids
    assert approximate_scores(hits) == compute_top_scores(
        corpus, "w0", 10, lambda ticket: ticket.id in sample_ids
    )
    expected_ids = [ticket.id for ticket in corpus[:4] if "w0" in ticket.title.split()]
    assert (
        sorted(
            get_ids(tickets.search("w0", mode="keyword", ids=[*"0123", *(f"absent{n}" for n in range(9000))]))
        )
        == expected_ids
        != []
    )


def test_low_weight_term_selects_candidates(tickets):
    logs = [make_ticket(f"log{n}", "crash", description=f"{LOG_PREFIX} 0x80070005") for n in range(400)]
    corpus = generate_tickets(1600)
    # The logs' vectors point away from the query, so only the keyword makes them candidates.
    vectors = abs(generate_vectors(2000, 16))
    vectors[1600:] *= -1
    tickets.save_all(corpus + logs, vectors)
    hits = tickets.search("0x80070005", vector=vectors[0], keyword_weight=100)
    assert get_ids(hits) == [key for key in get_ids(hits) if key.startswith("log")] != []


@pytest.mark.usefixtures("require_hnsw")
@pytest.mark.one_server("the shards' plans are checked separately")
def test_indexed_search_plans_have_no_seq_scan(corpus, engine, tickets, session):
    vectors = generate_vectors(1, 16)
    index.enable(engine)
    filters = (
        {},
        {"category": "frequent"},
        {"category": "rare"},
        {"before": "2021-01-01"},
        {"status": "open"},
    )
    for query in ("w7 w2500", "w0", "unheard of", "w0 w1 w2 w3", "& |"):
        for options in filters:
            for mode in ("hybrid", "keyword"):
                plans = capture_plans(session, tickets.search, query, vector=vectors[0], mode=mode, **options)
                for plan in plans.split("Query Text:"):
                    assert not re.search(SEQ_SCAN_PATTERN, plan), f"{query!r}, {options}, {mode}: {plan}"
    hits = tickets.search("w0 w1 w2", mode="keyword", before="2021-01-01")
    assert approximate_scores(hits) == compute_top_scores(
        corpus, "w0 w1 w2", 10, lambda ticket: ticket.created_at == "2020-01-01"
    )
