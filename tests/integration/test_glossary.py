"""Translations and synonyms of a query's words, in hybrid mode."""

import re

import pytest
from sqlalchemy import text

from tests.support.samples import make_ticket

VECTOR = (1, 0, 0)  # the same for every ticket, so that only keywords rank them
HUNGARIAN_TITLES = ["Nem fogadja el a jelszavamat", "Nem nyílik a postaládám", "Az egér nem mozog"]
ENGLISH_TITLES = ["The projector is not bright", "The backup is not finished", "Please mention the sender"]


def save_titles(tickets, titles):
    tickets.save_all([make_ticket(title, title) for title in titles], [VECTOR] * len(titles))
    tickets.refresh_statistics(force=True)


def find_matching_titles(tickets, query, **options):
    return [hit.ticket.title for hit in tickets.search(query, vector=VECTOR, **options) if hit.keyword_match]


@pytest.mark.parametrize(
    ("query", "expected_title"),
    [
        ("passwords", HUNGARIAN_TITLES[0]),
        ("mouse", HUNGARIAN_TITLES[2]),
        ("kivetítővel", ENGLISH_TITLES[0]),
        ("postafiók", HUNGARIAN_TITLES[1]),
    ],
)
def test_hybrid_search_matches_equivalent_words(tickets, query, expected_title):
    save_titles(tickets, HUNGARIAN_TITLES + ENGLISH_TITLES)
    assert find_matching_titles(tickets, query) == [expected_title]


def test_keyword_mode_does_not_translate(tickets):
    save_titles(tickets, HUNGARIAN_TITLES + ENGLISH_TITLES)
    assert find_matching_titles(tickets, "password", mode="keyword") == []


def test_absent_language_is_not_searched(tickets):
    """The translation "mentés" has the prefix of "mention"."""
    save_titles(tickets, ENGLISH_TITLES)
    assert find_matching_titles(tickets, "backup") == [ENGLISH_TITLES[1]]


def test_glossary_is_well_formed(session):
    entries = session.scalar(text("SELECT ticketsearch.get_glossary_source()")).split("; ")
    words = r"[a-z]{3,16}(?: [a-z]{3,16})*"
    assert [entry for entry in entries if not re.fullmatch(f"{words} = {words}", entry)] == []
