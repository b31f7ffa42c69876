"""Property-based tests of the SQL functions that turn text into terms."""

import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import text

from benchmarks import text_scaling
from tests.support import reference
from tests.support.samples import make_ticket

FRAGMENTS = [
    *"\"„”-_.:@/\\#'%([{*?$^|&",
    *["<p>", "</p>", "&#0;", "&amp;"],
    *["\n", " ", " -", ' "', "\u0301", "\u0323", "\u00ad", "ő", "İß", "ﬁ", "한", "😀"],
    *["0x1f2e", "v1.2", "10.0.0.1", "getHTTPUrl", "HD-123", "disk", "nyomtató"],
]
ARBITRARY_TEXT = st.lists(
    st.sampled_from(FRAGMENTS) | st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=3),
    max_size=10,
).map("".join)
# Characters whose normalisation is the same in every Unicode version that a server may have.
STABLE_TEXT = st.lists(
    st.sampled_from(["a", "É", "ű", " ", "ﬁ", "한", "\u1112\u1161", "я" * 40, "\u0301", "\u0323", "\u030b"])
).map("".join)


@pytest.fixture
def call_function(session):
    def call(expression, value):
        return session.scalar(text(f"SELECT ticketsearch.{expression}"), {"value": value})

    return call


def test_accent_removal_matches_unicodedata(call_function):
    @given(STABLE_TEXT)
    def check(value):
        assert call_function("remove_accents(:value)", value) == reference.remove_accents(value)
        composed = call_function("compose_characters(:value)", value)
        assert sorted(unicodedata.normalize("NFD", composed)) == sorted(unicodedata.normalize("NFD", value))

    check()
    assert call_function("compose_characters(:value)", "o\u030b") == "ő"


def test_work_on_one_word_is_bounded(call_function):
    marks = "a" + "\u0301" * 500 + "\u05b0" * 500
    runs = call_function("break_combining_runs(:value)", marks).split("\u034f")
    assert ("".join(runs), max(map(len, runs))) == (marks, 33)
    assert len(call_function("hash_word(:value)", "aB" * 50_000)) < 200


def test_edits_match_reference(session):
    @given(st.text("abz", min_size=6, max_size=7))
    def check(word):
        splits = [(word[:index], word[index:]) for index in range(len(word) + 1)]
        letters = ["", *"abcdefghijklmnopqrstuvwxyz"]
        expected = {
            head + letter + tail[skip:] for head, tail in splits for letter in letters for skip in (0, 1)
        } | {head + tail[:2][::-1] + tail[2:] for head, tail in splits}
        edits = session.scalars(text("SELECT ticketsearch.generate_edits(:word)"), {"word": word})
        assert set(edits) == expected - {word}

    check()


def test_every_text_function_accepts_arbitrary_text(session):
    connection = session.connection().connection.driver_connection
    calls = text_scaling.list_calls(connection)
    assert {"strip_markup", "parse_operators", "compute_keyword_row"} < calls.keys()

    @given(ARBITRARY_TEXT)
    def check(value):
        for call in calls.values():
            text_scaling.run_call(connection, call, f"x{value}")

    check()


def test_quoted_words_of_a_ticket_find_it(tickets):
    @given(ARBITRARY_TEXT)
    def check(noise):
        noise = re.sub('[<>&{}"„“”\n]', " ", noise)
        tickets.save(make_ticket("1", f"alpha {noise} omega"))
        assert len(tickets.search(f'"alpha {noise} omega"', mode="keyword")) == 1
        assert tickets.search(f'"omega {noise} alpha"', mode="keyword") == []
        assert tickets.search("alpha -omega", mode="keyword") == []

    check()


def test_identifier_is_not_confused_with_a_permutation_of_its_parts(tickets):
    parts = st.lists(
        st.sampled_from(["10", "2", "210", "db", "prod", "a1"]), min_size=3, max_size=4, unique=True
    )

    @given(parts.flatmap(st.permutations), st.sampled_from("._/\\"), st.sampled_from(["", "(", "to "]))
    def check(order, joiner, prefix):
        identifier, permutation = joiner.join(order), joiner.join(order[1:] + order[:1])
        tickets.save_all(
            [make_ticket("match", resolution=f"{prefix}{identifier}."), make_ticket("other", permutation)]
        )
        hits = tickets.search(identifier, mode="keyword")
        assert [hit.ticket.id for hit in hits if hit.keyword_bonus] == ["match"]

    check()
