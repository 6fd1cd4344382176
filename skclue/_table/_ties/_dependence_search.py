"""Find the columns that a few others nearly fix, with no assumption about the form.

Rows that are nearest neighbours in a column's inputs should agree in that column too.
How far they differ, over how far any two rows do, estimates the share of its variance
that the inputs leave unexplained (the delta test of Pi and Peterson, 1994).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.spatial import KDTree

from ..._typing import Array
from .._schema import Schema
from ._dependence import ANY, FAR, Dependence, scale_of_levels
from ._interface import MIN_ROWS

_MIN_UNEXPLAINED, _MAX_UNEXPLAINED = 1e-3, 0.15
_MAX_ROWS, _MAX_CANDIDATES, _MAX_INPUTS = 3000, 32, 6
_MAX_SCREENED, _MAX_SCREENED_CELLS = 2000, 2**19
# A candidate is tried if its differences go with the column's, at this z-score. It is
# kept if it lowers the unexplained share to this fraction.
_MIN_Z, _MIN_GAIN = 4, 0.8
# The effective number of rows that must differ in the column: a few could be chance.
_MIN_DIFFERENCES = 20
# In standard deviations. Two levels differ by the most.
_MAX_GAP, _MIN_TOLERANCE = 8, 0.02
#: The share of the training rows that have a neighbour within the tolerance.
_COVERAGE = 0.95
_MAX_EXAMPLES = 2048
_KNOTS = 0, *special.ndtr(np.linspace(-3, 3, 31)), 1


def find_dependences(
    schema: Schema, values: Array, is_tied: Array
) -> Iterator[Dependence]:
    """Yield one for each such column, but not among the pairs that are tied already."""
    # Each column is a feature, and whether it is missing is another.
    values = values[: 2 * _MAX_ROWS]
    varying = np.flatnonzero(np.fmin.reduce(values) < np.fmax.reduce(values))
    if not len(varying):
        return
    gappy = varying[np.isnan(values[:, varying]).any(axis=0)]
    scales = [_scale(values[:, j], schema.categorical[j]) for j in varying]
    scaled = map(np.interp, values.T[varying], *zip(*scales, strict=True))
    features = np.column_stack([*scaled, FAR * np.isnan(values[:, gappy])])
    owners, scales = np.append(varying, gappy), scales + [ANY] * len(gappy)

    sample, seen = features[:_MAX_ROWS], set()
    screened = sample[: min(_MAX_SCREENED, _MAX_SCREENED_CELLS // len(owners))]
    z_scores = _single_inputs(np.nan_to_num(screened).astype(np.float32))
    z_scores[is_tied[np.ix_(owners, owners)]] = np.nan
    for target in np.flatnonzero(np.any(z_scores >= _MIN_Z, axis=1)):
        ranked = np.argsort(-z_scores[target])[:_MAX_CANDIDATES]
        used = np.append(target, ranked[~np.isnan(z_scores[target, ranked])])
        used = used[_select(sample[:, used], owners[used])]
        if len(used) and frozenset(used) not in seen:
            seen.add(frozenset(used))
            (rows, radius), at = _examples(features[:, used]), owners[used].tolist()
            own = [scales[k] / [[1], [radius]] for k in used]
            yield Dependence("dependence", at, own, values[np.ix_(rows, at)])


def _scale(cells: Array, is_label: bool) -> Array:
    """Average a number's z-score and normal score, which tells small values apart."""
    known = np.sort(cells[~np.isnan(cells)])
    if is_label:
        return scale_of_levels(np.arange(known[-1] + 2))
    knots = np.unique(np.quantile(known, _KNOTS, method="lower"))
    ranks = (known.searchsorted(knots) + known.searchsorted(knots, "right")) / 2
    z_scores = (knots - known.mean()) / known.std()
    return np.array([knots, (z_scores + special.ndtri(ranks / len(known))) / 2])


class _Fit(NamedTuple):
    """Some inputs, and each complete row with its nearest neighbour in them."""

    unexplained: float
    inputs: list[int]
    rows: Array
    neighbours: Array


def _select(features: Array, owners: Array) -> list[int]:
    """Return 0 and the features that nearly fix it, or nothing. The best come first."""
    best = fit = min(_fit(features, [k]) for k in range(1, len(owners))[:2])
    # One input that does not help may still do so with the next.
    while len(fit.inputs) < min(_MAX_INPUTS, len(best.inputs) + 2):
        # What else differs between the neighbours that still differ in the target?
        z_scores = _associations(features[fit.rows], features[fit.neighbours])
        z_scores[np.isin(owners, owners[[0, *fit.inputs]])] = 0
        tried = [k for k in np.argsort(-z_scores)[:2].tolist() if z_scores[k] >= _MIN_Z]
        if not tried or best.unexplained < _MIN_UNEXPLAINED:
            break
        fit = min(_fit(features, [*fit.inputs, k]) for k in tried)
        best = fit if fit.unexplained < _MIN_GAIN * best.unexplained else best
    if best.unexplained > _MAX_UNEXPLAINED:
        return []
    # An early choice may only have been a proxy for later ones.
    limit = min(best.unexplained / _MIN_GAIN + _MIN_UNEXPLAINED, _MAX_UNEXPLAINED)
    for k in best.inputs[:-1]:
        fit = _fit(features, [other for other in best.inputs if other != k])
        best = fit if fit.unexplained <= limit else best
    return [0, *best.inputs]


def _fit(features: Array, inputs: list[int]) -> _Fit:
    rows = np.flatnonzero(~np.isnan(features[:, [0, *inputs]]).any(axis=1))
    if len(rows) < MIN_ROWS:
        return _Fit(np.inf, inputs, rows, rows)
    _, nearest = _nearest(features[:, inputs][rows])
    own = features[rows, 0]
    left, total = abs(own - [own[nearest], np.roll(own, 1)]).clip(0, _MAX_GAP) ** 2
    is_enough = total.sum() ** 2 > _MIN_DIFFERENCES * np.sum(total**2)
    unexplained = left.sum() / total.sum() if is_enough else np.inf
    return _Fit(unexplained, inputs, rows, rows[nearest])


def _nearest(points: Array) -> tuple[Array, Array]:
    """Return each point's largest difference from its nearest neighbour, and which."""
    # A k-d tree is slow among equal points.
    points = points + 1e-6 * np.random.default_rng(0).random(points.shape)
    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    distances, nearest = tree.query(points, [2], p=np.inf)
    return distances[:, 0], nearest[:, 0]


def _single_inputs(features: Array) -> Array:
    """Return (targets, inputs): the z-score of the fall in differences, once sorted."""
    orders = [slice(None), *features.argsort(axis=0, kind="stable").T]
    steps = (
        abs(np.diff(features[order], axis=0)).clip(0, _MAX_GAP) for order in orders
    )
    total, *left = (step.mean(axis=0) + 1e-6 for step in steps)
    return (1 - np.divide(left, total)).T * np.sqrt(len(features))


def _associations(a: Array, b: Array) -> Array:
    """Correlate paired rows' differences with those in feature 0, as z-scores."""
    differences = np.minimum(abs(a - b), _MAX_GAP).astype(np.float32)
    n_known = np.sum(~np.isnan(differences), axis=0).clip(min=1)
    centred = np.nan_to_num(differences - np.nansum(differences, axis=0) / n_known)
    units = centred / (np.linalg.norm(centred, axis=0) + 1e-6)
    return units[:, 0] @ units * np.sqrt(len(units))


def _examples(features: Array) -> tuple[Array, float]:
    """Return the rows that are not isolated, less near duplicates, and a tolerance."""
    rows = np.flatnonzero(~np.isnan(features).any(axis=1))
    distances, _ = _nearest(features[rows])
    radius = np.quantile(distances[distances < _MAX_GAP], _COVERAGE)
    rows = rows[distances <= (radius := max(radius, _MIN_TOLERANCE))]
    _, first, counts = np.unique(
        np.round(features[rows] / radius), axis=0, return_index=True, return_counts=True
    )
    return rows[first[np.lexsort((first, -counts))[:_MAX_EXAMPLES]]], radius
