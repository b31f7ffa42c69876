"""Keyword and hybrid ranking, checked against a reference BM25."""

import math
import re
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import text

from tests.support.reference import compute_keyword_matches, compute_language_bonuses
from tests.support.samples import generate_vectors, get_ids, make_ticket
from ticketsearch import top_k_search
from ticketsearch.demo import load_demo_tickets
from ticketsearch.text.folding import fold_text

NOW = datetime(2027, 1, 1, tzinfo=UTC)
UNIT_VECTOR = (1, 0, 0)


@pytest.mark.model("external:test:200")
def test_bm25_and_hybrid_scores_match_reference(tickets, session):
    corpus = load_demo_tickets()[:60]
    ticket_ids, vectors = [ticket.id for ticket in corpus], generate_vectors(len(corpus), 200)
    tickets.save_all(corpus, vectors)
    # The reference starts from the cleaned text; test_boilerplate.py checks the cleaning.
    for ticket, problem in zip(corpus, tickets.extract_problems(corpus), strict=True):
        ticket.title, ticket.description = problem
    scale = session.scalar(text("SELECT cosine_stddev FROM ticketsearch.models")) / 0.04
    assert scale == pytest.approx(200**-0.5 / 0.04, rel=0.1)
    is_hungarian = np.array([not (ticket.title + ticket.description).isascii() for ticket in corpus])
    vocabulary = sorted(
        {word for ticket in corpus for word in f"{ticket.title} {ticket.description}".split()}
    )
    # A code in the query would add the boost of an exact match.
    vocabulary = [word for word in vocabulary if not re.search(r"\d{4}|_|0x|-\d|\d\.\d", word)]
    # A word of the glossary would add its translations; test_glossary.py checks those.
    glossary = re.findall(r"\w+", session.scalar(text("SELECT ticketsearch.get_glossary_source()")))
    glossary_pattern = rf"\b(?:{'|'.join(glossary)})"
    vocabulary = [word for word in vocabulary if not re.search(glossary_pattern, fold_text(word))]

    @settings(max_examples=15)
    @given(
        st.lists(st.sampled_from([*vocabulary, "unheardOfWord"]), min_size=9, max_size=30), st.integers(1, 99)
    )
    def check_scores(words, seed):
        query = " ".join(words[:8]) + "\n" + " ".join(words[8:])
        [vector] = generate_vectors(1, 200, seed)
        matches = compute_keyword_matches(corpus, tickets.prepare_query(query))
        keyword_hits = tickets.search(query, 60, mode="keyword", status="any")
        assert {hit.ticket.id: hit.score for hit in keyword_hits} == pytest.approx(
            {key: match for key, match in matches.items() if match}, abs=1e-5
        )
        cosines = dict(top_k_search(vectors, ticket_ids, vector, 60))
        days = {ticket.id: (NOW - ticket.created_at).total_seconds() / 86400 for ticket in corpus}
        ages = {key: math.log1p(count) - 2 * math.expm1(-count / 60) for key, count in days.items()}
        bonuses = dict(zip(ticket_ids, compute_language_bonuses(vectors, is_hungarian, vector), strict=True))
        expected_scores = {
            key: cosines[key] + bonuses[key] + scale * (0.25 * matches[key] - 0.01 * ages[key])
            for key in ticket_ids
        }
        hits = tickets.search(query, 10, vector=vector, status="any", before=NOW)
        assert get_ids(hits) == sorted(expected_scores, key=expected_scores.get, reverse=True)[:10]
        assert [hit.score for hit in hits] == pytest.approx(
            [expected_scores[key] for key in get_ids(hits)], abs=1e-5
        )
        assert [hit.cosine for hit in hits] == pytest.approx(
            [cosines[key] for key in get_ids(hits)], abs=1e-6
        )

    check_scores()


def test_keyword_search_normalizes_text(tickets):
    texts = {
        "password": "Lejárt a jelszó",
        "oracle": "Report fails: ORA-00942: table or view does not exist",
        "other oracle": "Report fails: ORA-01017",
        "update": "Update error 0x80070005",
        "other update": "Update error 0x80070057",
        "html": '<p style="margin:0">T&uuml;k&#246;rf<b>úró</b>g&eacute;p</p><script>hidden()</script>',
        "java": "java.lang.NullPointerException in onBind",
        "url": "https://intranet.example.com/wiki?page=VPN&lang=hu is down",
        "log": "{code:java}The call gave {code: 503, message: throttled}{code}",
        "russian": "Не работает Принтер",
    }
    tickets.save_all(make_ticket(key, None, description=value) for key, value in texts.items())
    expected = {
        "jelszó": "password",
        "JELSZO": "password",
        "jelszavam": "password",
        "jelszo\u0301": "password",
        "ORA-00942": "oracle",
        "throttled": "log",
        "hiba: 0X80070005": "update",
        "tükörfúrógép": "html",
        "<div>null pointer</div>": "java",
        "https://intranet.example.com/wiki?page=VPN": "url",
        "jelszó & | ! :* '); -- %s \\": "password",
        "Jó napot, tegnap délután óta semmit sem tudok csinálni, mert megint rossz a jelszavam": "password",
    }
    assert {query: tickets.search(query, mode="keyword")[0].ticket.id for query in expected} == expected
    for query in ("margin", "hidden", "& | !", "zebra"):
        assert tickets.search(query, mode="keyword") == []
    assert get_ids(tickets.search("работает", mode="keyword")) == ["russian"]


def test_arbitrary_text_is_searchable(tickets):
    fragments = [
        "<p>",
        "</p>",
        "&#0;",
        "&#xD800;",
        "&#9999999;",
        "&amp;",
        "{code}",
        "\n",
        "İß",
        "ǅ",
        "😀",
        "a1",
        " ",
    ]

    @given(st.lists(st.sampled_from(fragments) | st.text(max_size=5), max_size=12).map("".join))
    def check_round_trip(noise):
        tickets.save(make_ticket("1", "needle", description=noise, resolution=noise), UNIT_VECTOR)
        [hit] = tickets.search(f"needle\n{noise}", vector=UNIT_VECTOR)
        assert 0 < hit.keyword_match <= 1
        assert tickets.matching_words(f"needle\n{noise}", ["Needles", noise])[0] == ["Needles"]

    check_round_trip()


def test_restore_accents_uses_collection_spellings(tickets, session):
    tickets.save_all(load_demo_tickets())

    def restore_accents(query):
        return session.scalar(text("SELECT ticketsearch.restore_accents(:query)"), {"query": query})

    assert restore_accents("Halozati nyomtato, JELSZO!") == "Hálózati nyomtató, JELSZÓ!"
    assert restore_accents("the nyomtato is offline") == "the nyomtato is offline"
    assert restore_accents("már ekezetes nyomtato") == "már ekezetes nyomtato"


def test_language_bonus_requires_bilingual_collection(tickets, session):
    is_hungarian = {
        "Lassú a gépem": True,
        "nem megy a nyomtato": True,
        "The printer at the Győr office is out of paper": False,
        "VPN": None,
        "nyomtato csere": None,
    }
    tickets.save_all([make_ticket(title, title) for title in is_hungarian], [UNIT_VECTOR] * 5)
    assert (
        dict(session.execute(text("SELECT ticket_id, is_hungarian FROM ticketsearch.keywords")).all())
        == is_hungarian
    )
    assert {hit.language_bonus for hit in tickets.search("lassú gép", vector=UNIT_VECTOR)} == {0}
    extra_titles = ["Lassú a hálózat", "Cannot open the file", "No sound in the room"]
    tickets.save_all([make_ticket(title, title) for title in extra_titles], [UNIT_VECTOR] * 3)
    english_ids = ["The printer at the Győr office is out of paper", *extra_titles[1:]]
    tickets.save_all([make_ticket(title, title) for title in english_ids], [(0, 1, 0)] * 3)
    tickets.refresh_statistics(force=True)
    hits = tickets.search("lassú gép", vector=UNIT_VECTOR)
    assert {hit.ticket.id: hit.language_bonus for hit in hits if hit.language_bonus} == pytest.approx(
        dict.fromkeys(english_ids, 0.5)
    )
    assert not set(get_ids(hits)[:5]) & set(english_ids)


def test_age_penalty_does_not_outweigh_strong_match(tickets):
    def build_vector(cosine):
        return (cosine, math.sqrt(1 - cosine**2), 0)

    corpus = {
        "old strong match": ("2017-01-01", "scanner driver crash", 0.95),
        "new weak match": ("2026-12-31", "monitor cable", 0.85),
        "undated": (None, "monitor cable", 0.85),
        "old weak match": ("2017-01-01", "monitor cable", 0.85),
    }
    tickets.save_all(
        [make_ticket(key, title, created_at=date) for key, (date, title, _) in corpus.items()],
        [build_vector(cosine) for *_, cosine in corpus.values()],
    )
    assert get_ids(tickets.search("scanner driver crash", vector=UNIT_VECTOR)) == list(corpus)


def test_unembedded_ticket_ranks_by_keywords(tickets):
    vectors = generate_vectors(len(load_demo_tickets()), 3)
    tickets.save_all(load_demo_tickets(), vectors)
    tickets.save(make_ticket("new", "Plotter hibakód E-4471", created_at=datetime.now(UTC)))
    hits = tickets.search("plotter hibakód E-4471", vector=UNIT_VECTOR)
    assert (hits[0].ticket.id, hits[0].cosine) == ("new", None)


def test_classify_counts_votes_of_every_status(tickets):
    neighbours = [("a", "solved"), ("b", "open"), (None, "solved"), ("b", "rejected")]
    tickets.save_all(
        [
            make_ticket(str(index), category=category, status=status)
            for index, (category, status) in enumerate(neighbours)
        ],
        [(1, index, 0) for index in range(4)],
    )
    first, second = tickets.classify("words", vector=UNIT_VECTOR)
    assert (first.category, get_ids(first.voters), second.category) == ("b", ["1", "3"], "a")
    assert first.share == pytest.approx((1 / 4 + 1 / 6) / (1 / 3 + 1 / 4 + 1 / 6))
