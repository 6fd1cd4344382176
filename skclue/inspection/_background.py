"""Choose a few rows that stand for many."""

import numpy as np
from scipy import stats

from .._table import Schema
from .._typing import Array

_KNOTS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_N_PASSES = 3


def representatives(schema: Schema, values: Array, answers: Array, most: int) -> Array:
    """Return the positions of rows that match the means of all cells and ``answers``.

    This is herding (Welling, 2009): each in turn is chosen to cancel the others' error.
    """
    if len(values) <= most:
        return np.arange(len(values))
    columns = _moments(schema.encode(values), schema.measurements)
    known = answers[:, np.ptp(answers, axis=0) > 0]
    # The base value matters as much as all the columns.
    outcomes = _moments(stats.zscore(known), np.arange(known.shape[1]))
    blocks = [b / (np.linalg.norm(b) or 1) for b in (columns, outcomes)]
    moments = np.hstack(blocks)
    squares, chosen = np.sum(moments**2, axis=1), list[int]()
    for _ in range(_N_PASSES * most):
        chosen = chosen[1 - most :]
        errors = squares + 2 * moments @ moments[chosen].sum(axis=0)
        errors[chosen] = np.inf
        chosen.append(int(errors.argmin()))
    return np.array(chosen)


def _moments(encoded: Array, numbers: Array) -> Array:
    """Return each entry, its gaps, and on which side of some quantiles a number is."""
    known = np.nan_to_num(encoded)
    knots = np.quantile(known[:, numbers], _KNOTS, axis=0)
    moments = np.hstack(
        [known, np.isnan(encoded), *(known[:, numbers] > knots[:, None])]
    )
    return moments - moments.mean(axis=0)
