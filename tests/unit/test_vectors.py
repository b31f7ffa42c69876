"""The NumPy reference search."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from tests.support.samples import generate_vectors
from tests.support.worked_examples import DOCUMENTS, EXPECTED_COSINES, IDS
from ticketsearch import InputError, top_k_search


@pytest.mark.parametrize(("query", "expected"), EXPECTED_COSINES)
def test_worked_examples(query, expected):
    results = top_k_search(DOCUMENTS, IDS, query, 9)
    assert [(key, round(value, 4)) for key, value in results] == list(expected.items())


def test_vector_length_affects_dot_but_not_cosine():
    arguments = [(10, 0), (2, 2)], ["d1", "d2"], (1, 1), 2
    assert top_k_search(*arguments, measure="dot") == [("d1", 10), ("d2", 4)]
    assert top_k_search(*arguments) == [("d2", pytest.approx(1)), ("d1", pytest.approx(0.7071, abs=1e-4))]


@pytest.mark.parametrize(
    ("options", "reference"),
    [
        ({}, lambda a, b: 1 - cdist(a, b, "cosine")),
        ({"measure": "cosine01"}, lambda a, b: 1 - cdist(a, b, "cosine") / 2),
        ({"measure": "l2"}, cdist),
        ({"measure": "lp", "p": 1}, lambda a, b: cdist(a, b, "cityblock")),
        ({"measure": "lp", "p": 3}, lambda a, b: cdist(a, b, "minkowski", p=3)),
        ({"measure": "lp", "p": math.inf}, lambda a, b: cdist(a, b, "chebyshev")),
    ],
)
def test_measures_match_scipy(options, reference):
    query, *documents = generate_vectors(51, 8)
    values = reference([query], documents)[0]
    order = np.argsort(values if options.get("measure", "").startswith("l") else -values)[:7]
    results = top_k_search(documents, range(50), query, 7, **options)
    assert results == [(index, pytest.approx(values[index])) for index in order]


@given(st.integers(0, 1000), st.integers(1, 30), st.sampled_from([1e-200, 0.5, 3, 1e200]))
def test_ranking_is_scale_invariant(seed, k, scale):
    query, *documents = (row / np.linalg.norm(row) for row in generate_vectors(21, 5, seed))
    order = [key for key, _ in top_k_search(documents, range(20), query, k)]
    assert len(order) == min(k, 20)
    assert [key for key, _ in top_k_search(np.array(documents) * scale, range(20), query * scale, k)] == order
    for measure in ("l2", "dot"):
        assert [key for key, _ in top_k_search(documents, range(20), query, k, measure=measure)] == order


def test_ties_are_ordered_by_id():
    assert [key for key, _ in top_k_search([(1, 1)] * 3, "cab", (1, 0), 2)] == ["a", "b"]


@pytest.mark.parametrize(
    ("query", "k"), [((0, 0, 0), 1), ((1, math.nan, 0), 1), ((1, 0), 1), ("abc", 1), ((1, 0, 0), 0)]
)
def test_invalid_input(query, k):
    with pytest.raises(InputError):
        top_k_search(DOCUMENTS, IDS, query, k)
