"""Hybrid ranking while tickets are queued for embedding."""

import numpy as np
import pytest

from tests.support.samples import get_ids, make_ticket

QUERY = "plotter jams whenever somebody prints posters"
QUERY_VECTOR = (1, 0, 0)
# Like a text model's, the cosines are high even for unrelated tickets.
COSINES = {"printer is slow": 0.9, "printer is offline": 0.88, "mailbox is full": 0.8, "vpn drops": 0.7}
QUEUED_TITLES = ["plotter jams", "posters are late", "laptop is noisy"]


@pytest.fixture
def queued_tickets(tickets):
    tickets.save_all([make_ticket(title, title) for title in QUEUED_TITLES], defer=True)


def test_without_vectors_hybrid_has_keyword_order(queued_tickets, tickets):
    expected = get_ids(tickets.search(QUERY, mode="keyword"))
    assert get_ids(tickets.search(QUERY, vector=QUERY_VECTOR)) == expected == QUEUED_TITLES[:2]


def test_best_keyword_match_outranks_embedded_tickets(queued_tickets, tickets):
    vectors = [(cosine, np.sqrt(1 - cosine**2), 0) for cosine in COSINES.values()]
    tickets.save_all([make_ticket(title, title) for title in COSINES], vectors)
    hits = tickets.search(QUERY, vector=QUERY_VECTOR)
    assert hits[0].ticket.id == "plotter jams"

    queued_hits = [hit for hit in hits if hit.cosine is None]
    assert get_ids(queued_hits) == QUEUED_TITLES[:2]
    cosines = list(COSINES.values())
    for hit in queued_hits:
        expected = np.interp(hit.keyword_match, [0, hits[0].keyword_match], [np.mean(cosines), max(cosines)])
        assert hit.score - hit.keyword_bonus == pytest.approx(expected, abs=1e-6)
