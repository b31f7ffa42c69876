"""The keyword candidates that a hybrid search finds while the model runs."""

import pytest
from sqlalchemy import text

from tests.support import helpdesk
from tests.support.samples import get_ids
from ticketsearch import Ticket
from ticketsearch.testing import TEST_MODEL

pytestmark = pytest.mark.model(TEST_MODEL)

BEFORE = "2030-01-01"


def save_helpdesk(tickets):
    tickets.save_all(Ticket(**row) for row in helpdesk.generate_tickets(200)[0])


@pytest.fixture(autouse=True)
def _populated(populate_once):
    populate_once(save_helpdesk)


@pytest.mark.parametrize("options", [{}, {"status": "any"}, {"distinct_fixes": True}, {"exclude": "UNI-20"}])
def test_hits_equal_those_of_one_statement(tickets, options):
    for query in ("nem megy az eduroam", "projetcor", '"backup job" -node15', "UNI-20", "köszönöm"):
        actual = tickets.search(query, 60, before=BEFORE, **options)
        expected = tickets.search(query, 60, vector=tickets.embed(query), before=BEFORE, **options)
        assert get_ids(actual) == get_ids(expected)
        assert [hit.score for hit in actual] == pytest.approx([hit.score for hit in expected], abs=1e-6)


def test_prefetched_candidates_are_filtered_again(tickets, session):
    query = "eduroam"
    prefetch = text("SELECT ticketsearch.prefetch_candidates(:query, :query, 'solved', NULL)")
    prefetched = session.scalar(prefetch, {"query": query})
    [hit] = tickets.search(query, 1)
    assert hit.ticket.id in prefetched
    session.execute(
        text("UPDATE ticketsearch.tickets SET status = 'open' WHERE id = :id"), {"id": hit.ticket.id}
    )
    search = text("SELECT status FROM ticketsearch.search(:query, :vector, 50, prefetched => :prefetched)")
    parameters = {"query": query, "vector": str(tickets.embed(query).tolist()), "prefetched": prefetched}
    assert session.scalars(search, parameters).all() == ["solved"] * 50
