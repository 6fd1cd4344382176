"""Choose a few rows that stand for many."""

import numpy as np
from scipy import stats

from .._table import Schema
from .._typing import Array

_KNOTS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_N_PASSES = 3


def representatives(schema: Schema, values: Array, figures: Array, most: int) -> Array:
    """Return the positions of rows that match all the rows' means and spreads.

    This is herding (Welling, 2009): each in turn is chosen to cancel the others' error.
    """
    if len(values) <= most:
        return np.arange(len(values))
    columns = _traits(schema.encode(values), schema.measurements)
    known = figures[:, np.ptp(figures, axis=0) > 0]
    # The base value matters as much as all the columns.
    outcomes = _traits(stats.zscore(known), np.arange(known.shape[1]))
    blocks = [b / (np.linalg.norm(b) or 1) for b in (columns, outcomes)]
    traits = np.hstack(blocks)
    squares, chosen = np.sum(traits**2, axis=1), list[int]()
    for _ in range(_N_PASSES * most):
        chosen = chosen[1 - most :]
        errors = squares + 2 * traits @ traits[chosen].sum(axis=0)
        errors[chosen] = np.inf
        chosen.append(int(errors.argmin()))
    return np.array(chosen)


def _traits(encoded: Array, numbers: Array) -> Array:
    """Return each entry, its gaps, and on which side of some quantiles a number is."""
    known = np.nan_to_num(encoded)
    knots = np.quantile(known[:, numbers], _KNOTS, axis=0)
    traits = np.hstack(
        [known, np.isnan(encoded), *(known[:, numbers] > knots[:, None])]
    )
    return traits - traits.mean(axis=0)
