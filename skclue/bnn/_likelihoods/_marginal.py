"""What the training targets show on their own: steps, limits and piles."""

import math

import numpy as np
from scipy import special

from ..._table import centre_and_scale
from ..._typing import Array

# Beyond this, a float is whole because it has no digits left.
_LARGEST_WHOLE = 2.0**48
# A pile has at least so many rows, and this share, and this many times the rows of
# the values next to it.
_MIN_PILE_ROWS, _MIN_PILE_SHARE, _MIN_PILE_RATIO = 20, 0.01, 3
# In a small table, this share will do in place of so many rows.
_OBVIOUS_PILE_SHARE = 0.1
_N_NEIGHBOURS = 5
# So many targets would be negative, were they normal, and none is.
_MIN_ABSENT_NEGATIVES = 5


def is_whole(y: Array) -> bool:
    """Tell whether all targets are whole numbers."""
    return bool(np.all(y % 1 == 0) and np.abs(y).max() < _LARGEST_WHOLE)


def resolution(y: Array) -> float:
    """Return the distance from the typical target to the nearest different one."""
    values, positions = np.unique(y, return_inverse=True)
    if len(values) < 2:
        return 0.0
    gaps = np.diff(values, prepend=-np.inf, append=np.inf)
    # Values that do not repeat were not rounded, however far apart they are.
    nearest = np.minimum(gaps[:-1], gaps[1:]) * (np.bincount(positions) > 1)
    return float(np.median(nearest[positions]))


def find_limits(y: Array) -> tuple[float, float]:
    """Return the least and the greatest possible target; infinite if there is none."""
    values, counts = np.unique(y, return_counts=True)
    low = 0.0 if _stops_at_zero(y) else -math.inf
    return (
        float(values[0]) if _is_pile(counts) else low,
        float(values[-1]) if len(values) > 2 and _is_pile(counts[::-1]) else math.inf,
    )


def _is_pile(counts: Array) -> bool:
    """Tell whether the first of some sorted values has the rows of a limit."""
    if len(counts) < 2:
        return False
    n_rows = counts.sum()
    enough = max(
        min(_MIN_PILE_ROWS, _OBVIOUS_PILE_SHARE * n_rows), _MIN_PILE_SHARE * n_rows, 5
    )
    usual = counts[1 : 1 + _N_NEIGHBOURS].max()
    return bool(counts[0] >= max(enough, _MIN_PILE_RATIO * usual))


def _stops_at_zero(y: Array) -> bool:
    """Tell whether the lack of negative targets is more than chance."""
    centre, scale = centre_and_scale(y)
    if y.min() < 0 or not scale:
        return False
    n_expected = len(y) * special.ndtr(-centre / scale)
    return bool(y.min() == 0 or n_expected >= _MIN_ABSENT_NEGATIVES)
