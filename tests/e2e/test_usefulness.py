"""What a support agent sees first, on an invented helpdesk with the default model."""

import pytest

from benchmarks.usefulness import measure_usefulness
from tests.support import helpdesk
from tests.support.samples import make_ticket
from ticketsearch import Ticket

pytestmark = pytest.mark.model

OFF_TOPIC_QUERIES = ["how do I bake a chocolate cake", "Mikor nyit a strand?", "qwrtz plkjh mnbvc"]


def test_usable_fix_comes_first(tickets):
    rows, truth = helpdesk.generate_tickets()
    tickets.save_all(Ticket(**row) for row in rows)
    means = measure_usefulness(tickets, helpdesk.generate_queries(), truth, distinct_fixes=True)
    assert means["useful first"] >= 0.8 and means["useful in three"] >= 0.9 and means["fixes shown"] >= 0.8
    assert means["useful first: strong"] >= 0.9 and means["off topic: all weak"] >= 0.8


def test_strength_in_tiny_collections(tickets):
    titles = [
        "How do I add a network printer? I cannot print",
        "Nem csatlakozik a VPN",
        "My mailbox is full",
        "Elfelejtettem a jelszavam",
        "The second monitor stays black",
    ]
    for count, title in enumerate(titles, 1):
        tickets.save(make_ticket(str(count), title))
        if count in (1, 2, 5):
            for mode in ("hybrid", "keyword"):
                assert tickets.search("network printer does not print", mode=mode)[0].strong
                for query in OFF_TOPIC_QUERIES:
                    assert not any(hit.strong for hit in tickets.search(query, mode=mode))
