"""Usable fixes first, duplicates, grouping by fix, and hits that do not depend on k."""

from datetime import UTC, datetime
from itertools import product

import numpy as np
import pytest
from sqlalchemy import text

from tests.support import helpdesk
from tests.support.samples import generate_vectors, get_ids, make_ticket
from ticketsearch import Ticket
from ticketsearch.testing import TEST_MODEL

pytestmark = pytest.mark.model(TEST_MODEL)

NOW = datetime(2027, 1, 1, tzinfo=UTC)
QUERY = "plotter paper jam"
CLOSING_NOTES = [
    None, "", "-", "kész", "Megoldottuk, köszönjük!", "Fixed.", "Confirmed by the user, closing.",
    "Hi Ann,\nthis is resolved now.\nRegards,\nBob Example",
    "Automatically closed after 7 days of inactivity",
    "Could not reproduce on the test server.", "Lásd HD-4", "Duplicate of #12", "Távolról megoldva.",
    "Megcsináltam, most már jó.", "Továbbítva a fejlesztőknek.", "No fault found.", "Escalated to vendor.",
]  # fmt: skip
FIXES = [
    "Toner cserélve.",
    "Restart",
    "Újraindítás után működik.",
    "Fixed by KB5034441",
    "Done. Raised the quota.",
    "Elemcsere, kész.",
    "Escalated to vendor, who replaced the motherboard.",
]


@pytest.fixture
def unrelated_tickets(tickets):
    topics = [
        "vpn",
        "mail",
        "disk",
        "badge",
        "screen",
        "phone",
        "licence",
        "backup",
        "camera",
        "mouse",
        "fax",
        "desk",
    ]
    tickets.save_all(
        make_ticket(topic, f"{topic} trouble", resolution=f"Replaced {topic}.") for topic in topics
    )


def test_has_fix(tickets):
    resolutions = CLOSING_NOTES + FIXES
    tickets.save_all(make_ticket(str(n), QUERY, resolution=each) for n, each in enumerate(resolutions))
    assert {hit.ticket.resolution for hit in tickets.search(QUERY, 50) if hit.has_fix} == set(FIXES)


def test_fix_stems_follow_the_order_of_sentences(session):
    """Only the first 24 stems are kept, so their order must not depend on the plan."""
    session.execute(text("INSERT INTO ticketsearch.boilerplate VALUES (1, 'closing note')"))
    sentences = [f"Plugged code{n} in." for n in range(200)]
    statement = text("SELECT ticketsearch.compute_fix_stems(:resolution)")
    expected = session.scalar(
        text("SELECT ticketsearch.extract_stems(:resolution, 24)"), {"resolution": " ".join(sentences)}
    )
    for join_method in ("nestloop", "hashjoin"):
        session.execute(text(f"SET LOCAL enable_{join_method} = off"))
    assert session.scalar(statement, {"resolution": " ".join(sentences)}) == expected


def test_relevant_fix_precedes_closing_note_and_irrelevant_fix_does_not(tickets, session, unrelated_tickets):
    tickets.save_all(
        [
            make_ticket("note", QUERY, resolution="kész"),
            make_ticket("fix", "paper jam in the large plotter", resolution="Cleaned the rollers."),
        ]
    )
    fix, note, _ = hits = tickets.search(QUERY, 3)
    assert get_ids(hits)[:2] == ["fix", "note"] and fix.fix_penalty == 0 < note.fix_penalty
    assert note.score == pytest.approx(note.cosine + note.keyword_bonus - note.fix_penalty)
    assert session.scalars(text(f"SELECT id FROM ticketsearch.search('{QUERY}')")).all() == ["fix", "note"]
    for options in ({"status": "any"}, {"mode": "semantic"}, {"mode": "keyword"}):
        assert get_ids(tickets.search(QUERY, 1, **options)) == ["note"]


def test_duplicate_leads_to_original(tickets, unrelated_tickets):
    tickets.save_all(
        [
            make_ticket(
                "HD-1", "wide printer eats sheets", resolution="Cleaned the rollers.", category="old"
            ),
            make_ticket("HD-2", "sheets get stuck", resolution="lásd hd-1"),
            make_ticket("HD-3", QUERY, resolution="Duplicate of #2", category="new"),
            make_ticket("HD-4", "cycle", resolution="Duplicate of HD-4"),
        ]
    )
    assert get_ids(tickets.search(QUERY, 2)) == ["HD-1", "HD-3"]
    [hit] = tickets.search(QUERY, 1, distinct_fixes=True)
    assert (hit.ticket.id, hit.same_fix_ids, hit.strong) == ("HD-1", ["HD-3"], True)
    assert get_ids(tickets.search(QUERY, category="new")) == ["HD-3"]
    assert get_ids(tickets.search("cycle", 1)) == ["HD-4"]


def test_distinct_fixes(tickets, run_cli, unrelated_tickets):
    resolutions = {
        "a1": "Reinstalled the plotter driver.",
        "a2": "Plotter driver reinstalled",
        "a3": "Hi,\nI reinstalled your plotter driver.\nRegards,\nBob Example",
        "b1": "Updated the plotter driver.",
        "c1": "Görgő cserélve.",
        "c2": "Kicseréltem a görgőt.",
        "note": "ok",
    }
    tickets.save_all(make_ticket(key, QUERY, resolution=each) for key, each in resolutions.items())
    tickets.session.commit()
    hits = tickets.search(QUERY, 4, distinct_fixes=True)
    groups = [sorted([hit.ticket.id, *hit.same_fix_ids]) for hit in hits]
    assert sorted(groups) == [["a1", "a2", "a3"], ["b1"], ["c1", "c2"], ["note"]] and groups[-1] == ["note"]
    assert len(tickets.search(QUERY, 7)) == 7
    output = run_cli("search", QUERY).out
    assert output.startswith("Fixes: ") and "3 tickets, with a" in output
    assert "Same fix" not in run_cli("search", QUERY, "--no-distinct-fixes").out


def test_repeats_do_not_hide_a_fix(tickets, unrelated_tickets):
    tickets.save_all(make_ticket(f"repeat-{n}", QUERY, resolution="done") for n in range(220))
    tickets.save(make_ticket("with-fix", f"{QUERY} upstairs", resolution="Cleaned the rollers."))
    assert get_ids(tickets.search(QUERY, 1)) == ["with-fix"]


def test_hits_are_a_prefix_of_those_for_a_larger_k(tickets):
    tickets.save_all(Ticket(**row) for row in helpdesk.generate_tickets(240)[0])
    for query, distinct_fixes in product(("nem megy az eduroam", "backup job failed"), (False, True)):
        hits = tickets.search(query, 230, before=NOW, distinct_fixes=distinct_fixes)
        assert len(set(get_ids(hits))) == len(hits) and (distinct_fixes or len(hits) == 230)
        assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
        for k in (5, 60):
            prefix = tickets.search(query, k, before=NOW, distinct_fixes=distinct_fixes)
            assert [hit.to_dict() for hit in prefix] == [hit.to_dict() for hit in hits[:k]]


@pytest.mark.model("external:test:100")
def test_cluster_does_not_inflate_cosine_stddev(tickets, session):
    vectors = generate_vectors(180, 100)
    vectors[60:] = vectors[60] + 0.1 * vectors[60:]
    tickets.save_all([make_ticket(str(n)) for n in range(180)], vectors)
    unit_vectors = vectors[:61] / np.linalg.norm(vectors[:61], axis=1, keepdims=True)
    expected = (unit_vectors @ unit_vectors.T)[np.triu_indices(61, 1)].std()
    actual = session.scalar(text("SELECT cosine_stddev FROM ticketsearch.models"))
    assert actual == pytest.approx(expected, rel=0.1)
