"""Semantic search in SQL, against NumPy."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.samples import generate_vectors, get_ids, make_ticket
from tests.support.worked_examples import DOCUMENTS, EXPECTED_COSINES, IDS
from ticketsearch import top_k_search

START = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(("query", "expected"), EXPECTED_COSINES)
def test_worked_examples(tickets, query, expected):
    tickets.save_all(map(make_ticket, IDS), DOCUMENTS)
    hits = tickets.search(query, mode="semantic")
    assert [(hit.ticket.id, round(hit.cosine, 4)) for hit in hits] == list(expected.items())
    assert [hit.score for hit in hits] == [hit.cosine for hit in hits]


@pytest.mark.model("external:test:24")
def test_scores_order_and_filters_match_numpy(tickets):
    vectors = generate_vectors(300, 24)
    stored = [
        make_ticket(
            f"T{n}",
            status=("solved", "solved", "open", "rejected")[n % 4],
            category=("O'Brien %s", "b", None)[n % 3],
            created_at=START + timedelta(n) if n % 7 else None,
            attributes={"floor": n % 5, "tags": ["x", str(n % 2)]},
        )
        for n in range(300)
    ]
    tickets.save_all(stored, vectors)
    days = st.none() | st.integers(0, 300).map(lambda n: START + timedelta(n))

    @given(
        st.integers(1, 1000),
        st.integers(1, 400),
        st.sampled_from([None, "any", "open", ["solved", "rejected"]]),
        st.sampled_from([None, "O'Brien %s", "none"]),
        days,
        days,
        st.sampled_from([None, 2]),
    )
    def check_search(seed, k, status, category, before, after, floor):
        matching = [
            n
            for n, ticket in enumerate(stored)
            if (status == "any" or ticket.status in (status or "solved"))
            and category in (None, ticket.category)
            and (not before or (ticket.created_at and ticket.created_at < before))
            and (not after or (ticket.created_at and ticket.created_at >= after))
            and floor in (None, ticket.attributes["floor"])
        ]
        [query] = generate_vectors(1, 24, seed)
        filters = {"status": status, "category": category, "before": before, "after": after}
        hits = tickets.search(
            query * seed, k, mode="semantic", attributes=floor and {"floor": floor}, **filters
        )
        expected = top_k_search(vectors[matching], [stored[n].id for n in matching], query, k)
        assert len(hits) == min(k, len(matching))
        assert [(hit.ticket.id, pytest.approx(hit.cosine, abs=1e-6)) for hit in hits] == expected

    check_search()


@pytest.mark.parametrize("mode", ["semantic", "keyword", "hybrid"])
def test_ties_are_ordered_by_id(tickets, mode):
    ids = [f"{letter}{n}" for n in range(40, 0, -1) for letter in "bÁZ"]
    tickets.save_all([make_ticket(key, "same") for key in ids], [(1, 2, 3)] * len(ids))
    hits = tickets.search("same", 45, vector=(1, 2, 3), mode=mode)
    assert get_ids(hits) == sorted(ids)[:45]
    assert all(-1 <= hit.cosine <= 1 for hit in hits)


def test_similar_excludes_source_ticket(tickets):
    tickets.save_all(map(make_ticket, IDS), DOCUMENTS)
    expected = top_k_search(DOCUMENTS[1:], IDS[1:], DOCUMENTS[0], 3)
    hits = tickets.similar("d1", 3, mode="semantic")
    assert [(hit.ticket.id, pytest.approx(hit.cosine, abs=1e-6)) for hit in hits] == expected
