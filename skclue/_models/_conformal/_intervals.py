"""Calibrate nested intervals (Gupta, Kuchibhotla and Ramdas, 2022).

Each row has a sequence of ever wider intervals, and positions between two of them are
interpolated. A target's conformity score is the first position that holds it.
"""

import math

import numpy as np
from scipy import special

from ..._typing import Array

#: The quantiles between which the intervals lie. They pair up from the middle outwards.
QUANTILES = special.ndtr(np.linspace(-3, 3, 41))
# The last interval reaches so many times as far as the one before, for wild targets.
_REACH = 100
_MIN_BIN_ROWS, _MAX_BINS = 700, 5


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


def calibrated(scores: Array, sizes: Array, new_sizes: Array, level: float) -> Array:
    """Return the position that covers ``level`` of the rows of about the same size.

    Calibrating within bins (Vovk's Mondrian method) makes the narrow intervals hold as
    often as the wide ones. ``scores`` are in the order of the sorted ``sizes``.
    """
    n_bins = np.clip(len(scores) // _MIN_BIN_ROWS, 1, _MAX_BINS)
    positions = [
        np.sort(part)[min(math.ceil(level * (len(part) + 1)), len(part)) - 1]
        for part in np.array_split(scores, n_bins)
    ]
    edges = [part[0] for part in np.array_split(sizes, n_bins)[1:]]
    return np.take(positions, np.searchsorted(edges, new_sizes))


def interval_at(nested: Array, positions: Array) -> Array:
    """Return each row's interval at its position."""
    inner = np.minimum(positions.astype(int), nested.shape[1] - 2)
    narrow, wide = (nested[np.arange(len(nested)), inner + step] for step in (0, 1))
    return narrow + (positions - inner)[:, None] * (wide - narrow)
