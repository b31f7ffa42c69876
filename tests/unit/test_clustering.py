"""Clustering and burst detection, on generated points."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from benchmarks.trends import compute_bcubed_f1, generate_features
from tests.support.samples import generate_vectors
from ticketsearch.trends.bursts import DAY, HOUR, Timeline, detect_bursts
from ticketsearch.trends.clustering import cluster_points
from ticketsearch.trends.problems import MIN_SIMILARITY, WEIGHTS
from ticketsearch.trends.similarity import Points, build_points


def make_points(rows):
    """Return rows as points, with the first column in the sparse part."""
    rows = np.asarray(rows, np.float32)
    return Points(rows[:, 1:], sparse.csr_array(rows[:, :1]))


def cluster_naively(rows, min_similarity):
    similarities, clusters = rows @ rows.T, [[index] for index in range(len(rows))]
    while len(clusters) > 1:
        best, first, second = max(
            (similarities[np.ix_(a, b)].mean(), a, b) for a, b in combinations(clusters, 2)
        )
        if best < min_similarity:
            break
        clusters.remove(second)
        first += second
    return sorted(map(sorted, clusters))


@given(st.integers(1, 12), st.integers(0, 1000), st.floats(0, 2))
def test_clusters_equal_naive_average_linkage(count, seed, min_similarity):
    rows = generate_vectors(count, 4, seed)
    clusters = cluster_points(make_points(rows), min_similarity)
    assert sorted(cluster.tolist() for cluster in clusters) == cluster_naively(rows, min_similarity)


def test_problems_larger_than_a_block_are_recovered():
    features, labels = generate_features(600)
    clusters = cluster_points(build_points(features, WEIGHTS), MIN_SIMILARITY, max_block_size=40)
    assert compute_bcubed_f1(
        [cluster.tolist() for cluster in clusters], dict(enumerate(labels))
    ) == pytest.approx(1)


def test_identical_points_form_one_cluster():
    [cluster] = cluster_points(make_points(np.ones((500, 3))), 0.5, max_block_size=20)
    assert cluster.tolist() == list(range(500))


def test_bcubed_f1_of_a_worked_example():
    # Precision is (2/3 + 2/3 + 1/3 + 1) / 4, and recall (1 + 1 + 1/2 + 1/2) / 4.
    assert compute_bcubed_f1([[1, 2, 3]], {1: "a", 2: "a", 3: "b", 4: "b"}) == pytest.approx(12 / 17)


def detect(ages, other_ages=(), collection_age=100 * DAY):
    """Return the sizes and windows of the bursts among tickets of one problem and of 20 others."""
    problems = [0] * len(ages) + [1 + index % 20 for index in range(len(other_ages))]
    all_ages = np.array([*ages, *other_ages], float)
    timeline = Timeline(make_points(np.eye(21)[problems]), all_ages, np.ones(len(all_ages)), collection_age)
    return [(len(burst.members), burst.window_hours) for burst in detect_bursts(timeline)]


BURST = np.linspace(60, 3000, 10)


@pytest.mark.parametrize(
    ("ages", "expected"),
    [
        pytest.param(BURST, [(10, 1)], id="new problem"),
        pytest.param(BURST[:4], [], id="too few"),
        pytest.param([*BURST, *np.arange(2, 28) * DAY - 9 * HOUR], [(10, 1)], id="daily problem"),
        pytest.param(np.arange(60, 29 * DAY, 360), [], id="steady alerts"),
        pytest.param(np.add.outer(np.arange(29) * DAY, BURST).ravel(), [], id="same time every day"),
        pytest.param(np.add.outer(np.arange(5) * 7 * DAY, BURST).ravel(), [], id="same time every week"),
        pytest.param([*BURST, *BURST + 7 * DAY], [(10, 1)], id="one earlier outage"),
        pytest.param(BURST * 6, [(10, 6)], id="over five hours"),
        pytest.param(BURST * 24, [(10, 24)], id="over twenty hours"),
        pytest.param(BURST + 2 * HOUR, [], id="ended"),
    ],
)
def test_burst_is_judged_against_the_usual_rate(ages, expected):
    assert detect(ages) == expected


def test_busy_hour_for_every_problem_is_no_burst():
    history = np.linspace(2 * DAY, 28 * DAY, 100)
    assert detect([*BURST[:5], *history[::20]], [*np.linspace(0, 3000, 100), *history]) == []


def test_collection_without_history_has_no_burst():
    assert detect(BURST, collection_age=3000) == []
