"""Detection of groups of similar tickets that arrive far faster than usual."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammainc

from ticketsearch.trends.clustering import cluster_points
from ticketsearch.trends.constants import HISTORY_DAYS, MIN_OUTAGE_SIZE, WINDOW_HOURS
from ticketsearch.trends.similarity import Indexes, Points, SimilarityWeights

HOUR = 3600
DAY = 24 * HOUR

# Open tickets have no fix yet.
WEIGHTS = SimilarityWeights(vector=0.5, keywords=0.5, fix=0, category=0.05)
# Arriving together is itself evidence of a common cause, so a short window needs less similarity.
MIN_SIMILARITIES = dict(zip(WINDOW_HOURS, (0.05, 0.13, 0.2), strict=True))
MIN_RATE_RATIO = 5
MAX_P_VALUE = 1e-6
MIN_HISTORY_WINDOWS = 3
# Without earlier tickets, a problem is taken for one in this many.
PRIOR_DISSIMILAR_COUNT = 20
SCHEDULE_TOLERANCE_SECONDS = HOUR / 2


class Timeline(NamedTuple):
    """Tickets up to some time: all those of the longest window, and a sample of the earlier ones."""

    points: Points
    ages: NDArray[np.float64]  # in seconds
    multiplicities: NDArray[np.float64]  # how many tickets each stands for
    collection_age: float  # of the oldest ticket, in seconds


class Burst(NamedTuple):
    members: Indexes
    window_hours: int
    expected_count: float
    p_value: float


def detect_bursts(timeline: Timeline) -> list[Burst]:
    """Return disjoint bursts, least probable first."""
    candidates = [burst for hours in WINDOW_HOURS for burst in _detect_in_window(timeline, hours)]
    bursts: list[Burst] = []
    for burst in sorted(candidates, key=lambda burst: (burst.p_value, -len(burst.members))):
        if not any(np.isin(burst.members, other.members).any() for other in bursts):
            bursts.append(burst)
    return bursts


def _detect_in_window(timeline: Timeline, window_hours: int) -> Iterator[Burst]:
    window = window_hours * HOUR
    recent = np.flatnonzero(timeline.ages <= window)
    if len(recent) < MIN_OUTAGE_SIZE or timeline.collection_age < (1 + MIN_HISTORY_WINDOWS) * window:
        return
    min_similarity = MIN_SIMILARITIES[window_hours]
    for cluster in cluster_points(timeline.points[recent], min_similarity):
        members = recent[cluster]
        member_ages = timeline.ages[members]
        has_ended = member_ages.min() > max(HOUR, np.ptp(member_ages) / 2)
        if len(members) < MIN_OUTAGE_SIZE or has_ended:
            continue
        is_similar = _find_similar_tickets(timeline.points, members, min_similarity)
        count = int(is_similar[members].sum())
        expected_count = _estimate_usual_count(timeline, is_similar, window, len(recent) - count)
        p_value = float(gammainc(count, expected_count))  # the upper tail of the Poisson distribution
        if count >= max(MIN_OUTAGE_SIZE, MIN_RATE_RATIO * expected_count) and p_value <= MAX_P_VALUE:
            yield Burst(members, window_hours, expected_count, p_value)


def _find_similar_tickets(points: Points, members: Indexes, min_similarity: float) -> NDArray[np.bool_]:
    """Mark the points, recent or earlier, that are at least half as similar to `members` as a typical one."""
    similarities = points.compute_mean_similarities(members)
    # Without its similarity to itself, a member is judged like an earlier ticket.
    own_similarities = points[members].compute_squared_lengths()
    similarities[members] = (similarities[members] * len(members) - own_similarities) / (len(members) - 1)
    return similarities >= max(min_similarity, float(np.median(similarities[members])) / 2)


def _estimate_usual_count(
    timeline: Timeline, is_similar: NDArray[np.bool_], window: float, other_count: int
) -> float:
    """Return the highest of four estimates of the similar tickets in `window` seconds."""
    horizon = min(timeline.collection_age, HISTORY_DAYS * DAY + window)
    is_earlier = (timeline.ages > window) & (timeline.ages <= horizon)
    ages, counts = timeline.ages[is_earlier & is_similar], timeline.multiplicities[is_earlier & is_similar]
    # One is added, because a problem without earlier tickets is not impossible.
    similar_count = counts.sum() + 1
    dissimilar_count = timeline.multiplicities[is_earlier & ~is_similar].sum() + PRIOR_DISSIMILAR_COUNT
    estimates = [
        similar_count * window / (horizon - window),
        # On a busy day every problem has more tickets.
        other_count * min(similar_count / dissimilar_count, 1),
    ]
    # The same hours of earlier days and weeks. The median ignores an earlier outage.
    for period in (DAY, 7 * DAY):
        centres = np.arange(period, horizon - window + 1, period) + window / 2
        if len(centres) > 1:
            is_inside = np.abs(centres[:, None] - ages) <= window / 2 + SCHEDULE_TOLERANCE_SECONDS
            estimates.append(
                np.median(is_inside @ counts) * window / (window + 2 * SCHEDULE_TOLERANCE_SECONDS)
            )
    return float(max(estimates))
