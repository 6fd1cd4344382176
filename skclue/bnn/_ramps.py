"""Place the ramps: inputs that rise from 0 to 1 over a stretch of one column.

Most lie between a column's quantiles (Gorishniy, Rubachev and Babenko, 2022). Others
are *steps*, between two neighbouring values, where the target clearly jumps.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import Ridge

from .._typing import Array
from ._jumps import find_jumps

# Inputs cost time, so all columns share this many ramps, plus some per encoded entry.
_BASE_RAMPS, _RAMPS_PER_ENTRY = 88, 0.2
# A column gets up to this many ramps, or twice as many if there are very few columns.
_RAMPS_PER_COLUMN, _FEW_COLUMNS = 8, 3
# The norm of a column's ramp heights: how rough a function the prior expects. It
# shrinks below `_ENOUGH_ROWS`.
_ROUGHNESS, _ENOUGH_ROWS = 1.2, 900
_STEP_HEIGHT = 1.0
_MAX_STEPS, _MAX_ROWS = 40, 50_000
# The squared z-score that a jump needs. It allows for the many positions tried.
_MIN_EVIDENCE = 12.0


class Ramp(NamedTuple):
    """An input that rises linearly as the entry ``source`` goes from start to end."""

    source: int
    start: float
    end: float
    height: float

    def rise(self, rows: Array) -> Array:
        return ((rows[:, self.source] - self.start) / (self.end - self.start)).clip(
            0, 1
        )


def place_ramps(
    rows: Array, entries: Array, smooth: Array, signal: Array | None
) -> tuple[Array, Array]:
    """Return each ramp's entry, and the starts, lengths, means and heights.

    ``smooth`` holds the rows' other inputs. Steps are sought in ``signal``, the target.
    """
    # With two values, a column is its own ramp.
    columns = [
        j for j in entries if np.count_nonzero(~np.isnan(np.unique(rows[:, j]))) > 2
    ]
    ramps: list[Ramp] = []
    if columns:
        budget = int(_BASE_RAMPS + _RAMPS_PER_ENTRY * rows.shape[1])
        wanted = _RAMPS_PER_COLUMN * (2 if len(columns) <= _FEW_COLUMNS else 1)
        n_each = min(wanted, budget // len(columns))
        if n_each > 1:
            height = _ROUGHNESS * math.sqrt(min(1, len(rows) / _ENOUGH_ROWS) / n_each)
            ramps = [
                Ramp(j, start, end, height)
                for j in columns
                for start, end in pairwise(_knots(rows[:, j], n_each))
            ]
    if columns and signal is not None:
        some = slice(None, None, math.ceil(len(rows) / _MAX_ROWS))
        ramps += _find_steps(rows[some], columns, smooth[some], ramps, signal[some])
    parameters = [
        (r.start, r.end - r.start, np.nanmean(r.rise(rows)), r.height) for r in ramps
    ]
    sources = np.array([ramp.source for ramp in ramps], dtype=np.int64)
    return sources, np.array(parameters).reshape(-1, 4).T.copy()


def _knots(column: Array, n_ramps: int) -> Array:
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    # Cap the counts, or a point mass, such as that at zero, would take most knots.
    weights = np.minimum(counts, counts.sum() / n_ramps)
    reached = np.minimum(counts, weights.sum() / n_ramps).cumsum()
    inner = reached.searchsorted(np.arange(1, n_ramps) / n_ramps * reached[-1])
    return values[np.unique([0, *inner, len(values) - 1])]


def _find_steps(
    rows: Array, columns: list[int], smooth: Array, ramps: list[Ramp], signal: Array
) -> list[Ramp]:
    """Return steps at the clearest jumps in the residuals of a linear model."""
    inputs = np.nan_to_num(np.column_stack([smooth, *(r.rise(rows) for r in ramps)]))
    fitted = Ridge(solver="lsqr", max_iter=100).fit(inputs, signal).predict(inputs)
    residuals = signal - fitted.reshape(signal.shape)
    residuals /= residuals.std(axis=0).clip(min=np.finfo(float).tiny)
    # Correct for multiple testing over columns, and for summing over several targets.
    threshold = _MIN_EVIDENCE + 2 * math.log(len(columns)) + 2 * (signal.shape[1] - 1)
    found = []
    for j in columns:
        is_known = ~np.isnan(rows[:, j])
        knots = [ramp.start for ramp in ramps if ramp.source == j]
        for evidence, start, end in find_jumps(
            rows[is_known, j], residuals[is_known], knots, threshold
        ):
            found.append((evidence, Ramp(j, start, end, _STEP_HEIGHT)))
    return [step for _, step in sorted(found, reverse=True)[:_MAX_STEPS]]
