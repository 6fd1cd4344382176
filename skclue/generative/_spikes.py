"""Reproduce point masses: draw a column's commonest value, often 0, at its true rate.

A Gaussian decoder blurs a point mass (a spike). So draws within some radius of it are
snapped onto it, and the radius is set to give it the share that it had in training.
"""

import numpy as np

from .._table import Schema, commonest
from .._typing import Array

_MIN_SHARE, _MIN_ROWS = 0.1, 20


def find_point_masses(schema: Schema, values: Array) -> Array:
    """Return each column's point mass and its share, (2, columns), or else NaN."""
    point_masses = np.full((2, values.shape[1]), np.nan)
    for j in schema.owners[schema.measurements]:
        known = values[~np.isnan(values[:, j]), j]
        value, share = commonest(known)
        if share >= max(_MIN_SHARE, _MIN_ROWS / len(known)):
            point_masses[:, j] = value, share
    return point_masses


def snapping_radii(point_masses: Array, draws: Array) -> Array:
    """Return each point mass, and the radius that holds its share of the draws.

    ``draws`` are unrounded, with NaN in the cells that were not drawn.
    """
    radii = point_masses.copy()
    for j in np.flatnonzero(~np.isnan(point_masses[0])):
        (value, share), known = point_masses[:, j], draws[~np.isnan(draws[:, j]), j]
        radii[1, j] = np.quantile(np.abs(known - value), share) if len(known) else 0
    return radii


def snap_to_point_masses(radii: Array, draws: Array) -> Array:
    """Replace the draws that lie within a point mass's radius by its value."""
    values, distances = radii
    return np.where(np.abs(draws - values) <= distances, values, draws)
