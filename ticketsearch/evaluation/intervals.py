"""Confidence intervals and significance tests for means over few queries."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv
lazy from scipy.stats import permutation_test

_TAIL_PROBABILITY = 0.025


class Interval(NamedTuple):
    """A mean and its 95% confidence interval."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:.3f} [{self.low:.3f}, {self.high:.3f}]"


def compute_interval(values: ArrayLike, minimum: float = 0.0) -> Interval:
    """Return the mean of values, which range from minimum to 1, with its 95% interval.

    A t interval or a percentile bootstrap has zero width when all values are equal. This is a Bayesian
    bootstrap with one extra observation at the minimum (lower bound) or at 1 (upper bound). For binary
    values it equals the Clopper-Pearson interval.
    """
    sample = np.asarray(values, float)
    span = 1 - minimum
    scaled = (sample - minimum) / span
    return Interval(
        mean=float(sample.mean()),
        low=minimum + span * _compute_lower_bound(scaled),
        high=1 - span * _compute_lower_bound(1 - scaled),
    )


def compute_paired_p_value(differences: ArrayLike) -> float:
    """Return the two-sided p value of a sign-flip permutation test on paired differences."""
    sample = np.asarray(differences, float)
    nonzero = sample[np.abs(sample) > 1e-12]
    if len(nonzero) < 2:
        return 1.0
    return float(permutation_test((nonzero,), np.mean, permutation_type="samples", batch=500, rng=0).pvalue)


def _compute_lower_bound(values: np.ndarray) -> float:
    """Return the lower quantile of the Beta distribution that has the bootstrap's mean and variance."""
    padded = np.append(values, 0)
    mean, variance = padded.mean(), padded.var() / (len(padded) + 1)
    if variance < 1e-24:
        return 0.0
    concentration = mean * (1 - mean) / variance - 1
    return float(betaincinv(mean * concentration, (1 - mean) * concentration, _TAIL_PROBABILITY))
