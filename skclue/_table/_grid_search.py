"""Find the grid on which each column's training values lie."""

import numpy as np

from .._typing import Array
from ._columns import NumericColumn
from ._grid import MAX_DISCRETE_VALUES, Grid
from ._schema import Schema

_ROWS_PER_VALUE = 5
_MAX_DECIMALS = 6
# Fewer distinct values could share a common factor by chance.
_MIN_VALUES_FOR_A_FACTOR = 10
_MIN_SHARE_ON_GRID = 0.99
_ROUND_MULTIPLES = np.outer(10 ** np.arange(7), [1, 2, 5, 25]).ravel()
# For rounding error, since columns are often stored in single precision.
_RELATIVE_TOLERANCE = 2e-7
# Beyond this many grid points, that tolerance would be a good part of the spacing.
_MAX_NOISY_POINTS = 2e5


def find_grid(schema: Schema, values: Array, *, only_whole: bool) -> Grid:
    """Learn the grid of all numbers, or only of those that are kept whole."""
    grid = Grid.of_whole_numbers(schema.columns)
    for j in schema.owners[schema.measurements]:
        column, known = schema.columns[j], values[~np.isnan(values[:, j]), j]
        assert isinstance(column, NumericColumn)
        if not len(known) or (only_whole and not column.whole):
            continue
        known = known.round() if column.whole else known
        distinct = np.unique(known)
        if 1 < len(distinct) <= min(MAX_DISCRETE_VALUES, len(known) / _ROWS_PER_VALUE):
            grid.few[j, : len(distinct)] = distinct
        if found := _coarsest_grid(known):
            grid.size[j], grid.origin[j], grid.scale[j] = found
    return grid


def commonest(known: Array) -> tuple[float, float]:
    """Return the commonest of some numbers, and its share of them."""
    distinct, counts = np.unique(known, return_counts=True)
    return float(distinct[counts.argmax()]), float(counts.max() / len(known))


def _coarsest_grid(known: Array) -> tuple[float, float, float] | None:
    """Return the size, origin and scale of the coarsest grid that fits nearly all."""
    # The commonest value is on every grid, and may be nearly all of the column.
    mode, _ = commonest(known)
    others = known[known != mode]
    for decimals in range(_MAX_DECIMALS + 1 if len(others) else 0):
        scale = 10.0**decimals
        scaled = np.append(others, mode) * scale
        whole, sizes = scaled.round(), np.abs(scaled)
        if sizes.max() > 2**40:
            break
        tolerance = np.minimum(sizes, _MAX_NOISY_POINTS) * _RELATIVE_TOLERANCE
        is_whole = np.abs(scaled - whole) <= tolerance
        if is_whole.mean() >= _MIN_SHARE_ON_GRID and is_whole[-1]:
            size = _common_factor((whole[is_whole] - whole[-1]).astype(np.int64))
            return size, whole[-1] % size, scale
    return None


def _common_factor(offsets: Array) -> int:
    distinct = np.unique(offsets)
    if len(distinct) < _MIN_VALUES_FOR_A_FACTOR:
        return 1
    factors = [np.gcd.reduce(distinct), commonest(np.diff(distinct))[0]]
    return max(
        int(factor)
        for factor in [*factors, *_ROUND_MULTIPLES]
        if np.mean(offsets % int(factor) == 0) >= _MIN_SHARE_ON_GRID
    )
