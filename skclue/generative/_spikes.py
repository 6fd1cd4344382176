"""Draw a column's commonest value, often 0, as often as training saw it.

A decoder's Gaussian blurs such a spike. So the draws that come nearest to it are put
on it, out to the distance that gives it its true share.
"""

import numpy as np

from .._table import Schema, commonest
from .._typing import Array

_MIN_SHARE, _MIN_ROWS = 0.1, 20


def find_spikes(schema: Schema, values: Array) -> Array:
    """Return each column's spike and its share, (2, columns), or else NaN."""
    spikes = np.full((2, values.shape[1]), np.nan)
    for j in schema.owners[schema.measurements]:
        known = values[~np.isnan(values[:, j]), j]
        value, share = commonest(known)
        if share >= max(_MIN_SHARE, _MIN_ROWS / len(known)):
            spikes[:, j] = value, share
    return spikes


def measure_reach(spikes: Array, draws: Array) -> Array:
    """Return each spike and how far it must reach, given unrounded draws with gaps."""
    reach = spikes.copy()
    for j in np.flatnonzero(~np.isnan(spikes[0])):
        (value, share), known = spikes[:, j], draws[~np.isnan(draws[:, j]), j]
        reach[1, j] = np.quantile(np.abs(known - value), share) if len(known) else 0
    return reach


def sharpen(reach: Array, draws: Array) -> Array:
    """Put the draws that are within a spike's reach on it."""
    values, distances = reach
    return np.where(np.abs(draws - values) <= distances, values, draws)
