"""Find where a target jumps along one column, by forward selection."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from .._typing import Array

_MAX_ROUNDS = 20
_MIN_ROWS = 8


def find_jumps(
    column: Array, residuals: Array, knots: list[float], min_gain: float
) -> Iterator[tuple[float, float, float]]:
    """Yield the squared error that each jump removes, and the values on either side.

    A jump is credited only with what a linear spline with these ``knots``, and the
    earlier jumps, cannot fit. ``residuals`` has a row for each cell of the column.
    """
    values, positions, counts = np.unique(
        column, return_inverse=True, return_counts=True
    )
    if len(values) < 3:
        return
    # Least squares on the rows is weighted least squares on the distinct values.
    weights = np.sqrt(counts)[:, None]
    means = np.column_stack([np.bincount(positions, e) / counts for e in residuals.T])
    hinges = [np.maximum(values, knot) for knot in knots]
    basis = linalg.orth(
        weights * np.column_stack([np.ones(len(values)), values, *hinges])
    )
    for _ in range(_MAX_ROUNDS):
        unexplained_means = weights * means - basis @ (basis.T @ (weights * means))
        by_value = counts, weights * unexplained_means, weights * basis
        # The candidates are a step after each value, and a spike on each value alone: a
        # spike takes two jumps, of which the first would gain little.
        steps = _gains(len(column), *(part.cumsum(axis=0)[:-1] for part in by_value))
        spikes = _gains(len(column), *by_value)
        if (gain := max(steps.max(), spikes.max())) < min_gain:
            return
        is_spike = spikes.max() > 2 * steps.max() or steps.max() < min_gain
        places = (
            [spikes.argmax() - 1, spikes.argmax()] if is_spike else [steps.argmax()]
        )
        for k in places:
            new = weights[:, 0] * (np.arange(len(values)) <= k)
            new -= basis @ (basis.T @ new)
            if (length := linalg.norm(new)) > 1e-6:
                basis = np.column_stack([basis, new / length])
                yield gain, values[k], values[k + 1]


def _gains(n_rows: int, sizes: Array, error_sums: Array, basis_sums: Array) -> Array:
    """Return the squared error that an indicator of each group of rows would remove."""
    unexplained = sizes - np.square(basis_sums).sum(axis=1)
    is_usable = (np.minimum(sizes, n_rows - sizes) >= _MIN_ROWS) & (unexplained > 1e-3)
    return np.square(error_sums).sum(axis=1) / np.where(is_usable, unexplained, np.inf)
