"""Properties of the training targets alone: resolution, limits and point masses."""

import math

import numpy as np
from scipy import special

from ..._table import centre_and_scale
from ..._typing import Array

# Beyond this, a float is whole because it has no digits left.
_LARGEST_WHOLE = 2.0**48
# A point mass has at least this many rows, this share of all rows, and this many times
# the rows of the values next to it.
_MIN_MASS_ROWS, _MIN_MASS_SHARE, _MIN_MASS_RATIO = 20, 0.01, 3
# In a small table, this share will do in place of that number of rows.
_OBVIOUS_MASS_SHARE = 0.1
_N_NEIGHBOURS = 5
# Zero is a limit if no target is negative, though a normal would give this many.
_MIN_ABSENT_NEGATIVES = 5


def is_whole(y: Array) -> bool:
    """Tell whether all targets are whole numbers."""
    return bool(np.all(y % 1 == 0) and np.abs(y).max() < _LARGEST_WHOLE)


def resolution(y: Array) -> float:
    """Return the distance from the typical target to the nearest different one."""
    values, positions = np.unique(y, return_inverse=True)
    if len(values) < 2:
        return 0.0
    spacings = np.diff(values, prepend=-np.inf, append=np.inf)
    # Values that do not repeat were not rounded, however far apart they are.
    nearest = np.minimum(spacings[:-1], spacings[1:]) * (np.bincount(positions) > 1)
    return float(np.median(nearest[positions]))


def find_limits(y: Array) -> tuple[float, float]:
    """Return the least and the greatest possible target; infinite if there is none."""
    values, counts = np.unique(y, return_counts=True)
    low = 0.0 if _stops_at_zero(y) else -math.inf
    return (
        float(values[0]) if _is_point_mass(counts) else low,
        float(values[-1])
        if len(values) > 2 and _is_point_mass(counts[::-1])
        else math.inf,
    )


def _is_point_mass(counts: Array) -> bool:
    """Tell from the counts of some sorted values whether the first is a point mass."""
    if len(counts) < 2:
        return False
    n_rows = counts.sum()
    enough = max(
        min(_MIN_MASS_ROWS, _OBVIOUS_MASS_SHARE * n_rows), _MIN_MASS_SHARE * n_rows, 5
    )
    usual = counts[1 : 1 + _N_NEIGHBOURS].max()
    return bool(counts[0] >= max(enough, _MIN_MASS_RATIO * usual))


def _stops_at_zero(y: Array) -> bool:
    """Tell whether the lack of negative targets is more than chance."""
    centre, scale = centre_and_scale(y)
    if y.min() < 0 or not scale:
        return False
    n_expected = len(y) * special.ndtr(-centre / scale)
    return bool(y.min() == 0 or n_expected >= _MIN_ABSENT_NEGATIVES)
