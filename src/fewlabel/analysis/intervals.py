"""Confidence intervals for a share, also when the observations are weighted or come in groups."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

CONFIDENCE = 0.95
CROSS_VALIDATED = 1.5
"""A cross-validated accuracy's squared error, over that of independent trials: each label trains the other folds."""


def lower_bound(right: ArrayLike, count: ArrayLike, risk: float = 1 - CONFIDENCE) -> np.ndarray:
    """The exact (Clopper-Pearson) one-sided lower bound on a share. Counts may be fractional, and arrays."""
    right, count = np.asarray(right, float), np.asarray(count, float)
    bound = special.betaincinv(np.maximum(right, 1e-9), np.maximum(count - right, 0) + 1, risk)
    return np.where(right > 0, bound, 0.0)


def exact_interval(right: float, count: float, risk: float = 1 - CONFIDENCE) -> list[float]:
    """The two-sided Clopper-Pearson interval, which never covers less often than it claims."""
    tail = risk / 2
    return [float(lower_bound(right, count, tail)), 1 - float(lower_bound(count - right, count, tail))]


def mean_and_variance(values: np.ndarray, groups: ArrayLike | None, weights: np.ndarray) -> tuple[float, float, int]:
    """A weighted mean, its variance when whole groups are what was sampled, and the number of groups."""
    shares = weights / weights.sum()
    mean = float(shares @ values)
    residuals = np.bincount(group_numbers(groups, len(values)), shares * (values - mean))
    count = len(residuals)
    return mean, float(residuals @ residuals) * count / max(count - 1, 1), count


def group_numbers(groups: ArrayLike | None, count: int) -> np.ndarray:
    """Groups renumbered from 0. Without groups, every observation is its own."""
    return np.arange(count) if groups is None else np.unique(np.asarray(groups), return_inverse=True)[1]


def share_interval(
    right: np.ndarray, groups: ArrayLike | None, weights: np.ndarray, inflation: float = 1.0
) -> list[float]:
    """Wilson's interval on the effective sample size."""
    share, size = float(weights / weights.sum() @ right), effective_size(right, groups, weights)
    spread = inflation * special.ndtri((1 + CONFIDENCE) / 2) ** 2 / size
    centre = (share + spread / 2) / (1 + spread)
    half = np.sqrt(max(spread * share * (1 - share), 0) + spread**2 / 4) / (1 + spread)
    return [max(float(centre - half), 0.0), min(float(centre + half), 1.0)]


def effective_size(
    right: np.ndarray, groups: ArrayLike | None, weights: np.ndarray, risk: float = 1 - CONFIDENCE
) -> float:
    """How many independent trials these are worth. Unequal weights and alike group members both make it fewer."""
    share, variance, count = mean_and_variance(right.astype(float), groups, weights)
    each_group_once = _kish_size(np.bincount(group_numbers(groups, len(right)), weights))
    if variance <= 1e-18:  # nothing shows how alike a group's members are
        return each_group_once
    size = min(share * (1 - share) / variance, _kish_size(weights))
    # A few large groups, such as clips, give only a rough variance. Korn and Graubard allow for that in this way.
    roughness = (special.stdtrit(count - 1, risk / 2) / special.stdtrit(len(right) - 1, risk / 2)) ** 2
    return min(size, max(size / float(roughness), each_group_once))


def _kish_size(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))
