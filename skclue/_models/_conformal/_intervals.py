"""Calibrate nested intervals (Gupta, Kuchibhotla and Ramdas, 2022).

Each row has a sequence of ever wider intervals, and positions between two of them are
interpolated. A target's conformity score is the first position that holds it.
"""

import math

import numpy as np
from scipy import special, stats

from ..._typing import Array

#: The quantiles between which the intervals lie. They pair up from the middle outwards.
QUANTILES = special.ndtr(np.linspace(-3, 3, 41))
# The last interval reaches so many times as far as the one before, for wild targets.
_REACH = 100
_MIN_BIN_ROWS, _MAX_BINS = 700, 5
_DRIFT_LEVEL, _ROUNDING = 0.9, 1e-10


def nested_intervals(
    predicted: Array, errors: Array, limits: tuple[float, float]
) -> Array:
    """Return (rows, positions, 2), given the `QUANTILES` of each row's error."""
    middle, quantiles = len(QUANTILES) // 2, predicted[:, None] + errors.astype(float)
    ends = np.stack([quantiles[:, middle::-1], quantiles[:, middle:]], axis=2)
    widest = ends[:, -1:] + _REACH * np.diff(ends[:, -1:]) * [-1, 1]
    return np.concatenate([ends, widest], axis=1).clip(*limits)


def conformity_scores(nested: Array, y: Array) -> Array:
    """Return the first position at which each row's interval holds its target."""
    is_above = (y > nested[:, 0, 1])[:, None]
    misses = np.where(
        is_above, y[:, None] - nested[..., 1], nested[..., 0] - y[:, None]
    )
    before, after = misses[:, :-1].clip(min=0), misses[:, 1:]
    # Every step that starts short of the target counts, the last one only in part.
    parts = np.divide(before, before - after, out=np.sign(before), where=after < 0)
    return parts.sum(axis=1)


def calibrated(
    scores: Array,
    sizes: Array,
    new_sizes: Array,
    level: float,
    weights: Array | None = None,
) -> Array:
    """Return the position that covers ``level`` of the rows of about the same size.

    Calibrating within bins (Vovk's Mondrian method) makes the narrow intervals hold as
    often as the wide ones. The calibration rows are in the order of their ``sizes``.
    """
    weights = np.ones(len(scores)) if weights is None else weights
    fewest = max(_MIN_BIN_ROWS, rows_needed(level))
    for n_bins in range(min(_MAX_BINS, len(scores)), 0, -1):
        bins = np.array_split(np.arange(len(scores)), n_bins)
        if all(effective_rows(weights[rows]) >= fewest for rows in bins):
            break
    positions = [
        conformal_quantile(scores[rows], weights[rows], level) for rows in bins
    ]
    edges = [sizes[rows[0]] for rows in bins[1:]]
    return np.take(positions, np.searchsorted(edges, new_sizes))


def allowing_for_drift(
    positions: Array, scores: Array, weights: Array, periods: Array, level: float
) -> Array:
    """Raise positions so that they should also cover the next stretch of time.

    What that needs is taken for one more draw like the needs of the periods so far.
    """
    if not np.ptp(periods):
        return positions
    needs = [
        np.quantile(scores[mask], level, weights=weights[mask], method="inverted_cdf")
        for mask in periods == np.unique(periods)[:, None]
    ]
    margin = stats.t.ppf(_DRIFT_LEVEL, len(needs) - 1) * math.sqrt(1 + 1 / len(needs))
    least = np.mean(needs) + margin * np.std(needs, ddof=1)
    # The whole forest has seen every period, so its outer quantiles are wide enough.
    return positions.clip(least, None).clip(None, len(QUANTILES) // 2)


def conformal_quantile(scores: Array, weights: Array, level: float) -> float:
    """Return the score that a new row stays within with a chance of ``level``."""
    order = scores.argsort()
    # The new row weighs as much as a typical one, and may have any score.
    total = weights.sum() * (1 + 1 / effective_rows(weights))
    rank = weights[order].cumsum().searchsorted(level * total * (1 - _ROUNDING))
    return scores[order[min(rank, len(order) - 1)]]


def rows_needed(level: float) -> int:
    """Return the fewest calibration rows whose greatest score reaches a level."""
    return math.ceil(level / (1 - level) * (1 - _ROUNDING))


def effective_rows(weights: Array) -> float:
    """Return how many rows of equal weight would tell as much (Kish, 1965)."""
    return weights.sum() ** 2 / (weights @ weights)


def interval_at(nested: Array, positions: Array) -> Array:
    """Return each row's interval at its position."""
    inner = np.minimum(positions.astype(int), nested.shape[1] - 2)
    narrow, wide = (nested[np.arange(len(nested)), inner + step] for step in (0, 1))
    return narrow + (positions - inner)[:, None] * (wide - narrow)
