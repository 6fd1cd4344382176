"""Find the columns that a few others nearly fix, and levels that never co-occur."""

import math
from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special
from scipy.spatial import KDTree

from ..._typing import Array
from .._columns import CategoricalColumn
from .._grid import Grid
from .._schema import Schema
from ._base import MAX_VIOLATED, MIN_ROWS
from ._dependence import ANY, FAR, ZERO_OR_NOT, Dependence, scale_of_levels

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

# Time and memory grow with the square of the states. The widest columns are left out.
_MAX_STATES = 2500
_MIN_SHARE_OF_ZEROS = 0.03
# The co-occurrences that independence must predict for their absence to count. The
# logarithm of the number of pairs is added, for multiple testing.
_MIN_EVIDENCE = 9
# Levels that are merely correlated co-occur ever less before they stop. Beside a true
# exclusion, the other pairs reach this share of their expected count, where that is
# large enough to judge.
_MIN_RATE, _MIN_TO_JUDGE = 0.7, 5


def find_dependences(
    schema: Schema, values: Array, is_tied: Array
) -> Iterator[Dependence]:
    """Yield one for each such column, but not among the pairs that are tied already.

    Rows that are nearest neighbours in a column's inputs should agree in that column
    too. How far they differ, over how far any two rows do, estimates the share of its
    variance that the inputs leave unexplained (the delta test of Pi and Peterson,
    1994).
    """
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


def find_exclusions(
    schema: Schema, values: Array, grid: Grid, is_tied: Array
) -> Iterator[Dependence]:
    """Yield one for each such pair of columns, but for those that ``is_tied`` masks.

    Here a cell is in one of a few *states*: its level, its value if the column has few,
    or else whether it is 0. Being missing is a state too. Two states *clash* if they
    never occur together.
    """
    states = _list_states(schema, values, grid)
    if not states:
        return
    owners = np.concatenate([[j] * len(own) for j, (own, _) in states.items()])
    cells = np.concatenate([own for own, _ in states.values()])
    blocks = []
    for j, (own, scale) in states.items():
        both = values[:, [j]], own
        rows, keys = (np.where(np.isnan(c), -1, np.interp(c, *scale)) for c in both)
        blocks.append(sparse.csc_array(rows == keys, dtype=np.float32))
    is_in = sparse.hstack(blocks)
    counts = (is_in.T @ is_in).toarray()
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    places = starts.searchsorted(np.arange(len(owners)), side="right") - 1

    def by_column(table: Array, join: np.ufunc = np.add) -> Array:
        """Reduce each row of a (states, states) table over each column's states."""
        return join.reduceat(table, starts, axis=1)[:, places]

    totals = by_column(counts)
    expected = totals * totals.T / by_column(totals.T).clip(min=1)
    min_expected = _MIN_EVIDENCE + 2 * math.log(len(owners))
    is_rare = counts <= MAX_VIOLATED * expected
    # A number's extreme values are not excluded if their neighbours are already rare.
    is_missing = np.isnan(cells)
    is_value = ~np.isnan(grid.few[owners, 0]) & ~is_missing
    trend = np.where(is_value, _rates_of_neighbours(counts, expected, owners), 1)
    by_trend = expected * np.minimum(trend, trend.T)
    is_absent = (counts <= MAX_VIOLATED * by_trend) & (by_trend >= min_expected)
    is_depleted = (counts < _MIN_RATE * expected) & (expected >= _MIN_TO_JUDGE)
    clashes = is_absent & ~by_column(is_depleted & ~is_absent, np.logical_or)

    # A state that implies another excludes the rest, even those too rare to test.
    is_modal = counts == by_column(counts, np.maximum)
    exceptions, by_chance = (
        by_column(table * ~is_modal) for table in (counts, by_trend)
    )
    implies = (exceptions <= MAX_VIOLATED * by_chance) & (by_chance >= min_expected)
    clashes |= implies & ~is_modal & (is_rare | (counts <= 1))
    # Likewise for every level of a column that determines another.
    is_pair = ~is_missing & ~is_missing[:, None]
    exceptions, by_chance = (
        by_column(by_column(table * (is_pair & ~is_modal)).T).T
        for table in (counts, expected * (totals > 1))
    )
    determines = (exceptions <= MAX_VIOLATED * by_chance) & (by_chance >= min_expected)
    clashes |= determines & is_pair & ~is_modal

    clashes &= ~is_tied[np.ix_(owners, owners)]
    clashes |= clashes.T

    # A state that is equivalent to an earlier one needs only its tie to that one.
    is_allowed = ~clashes & ~is_missing
    implies = is_allowed & (by_column(is_allowed.astype(int)) == 1)
    source = owners[(implies & implies.T | np.eye(len(owners), dtype=bool)).argmax(1)]
    is_needed = (source == owners)[:, None] | (source[:, None] == owners)
    pairs = owners[np.argwhere(np.triu(clashes & is_needed & is_needed.T))]
    for a, b in np.unique(pairs, axis=0).tolist():
        met = np.argwhere(~clashes & (owners == a)[:, None] & (owners == b))
        met = met[np.argsort(-counts[*met.T], kind="stable")]
        yield Dependence("exclusion", [a, b], [states[a][1], states[b][1]], cells[met])


def find_dummies(schema: Schema, values: Array) -> Iterator[Dependence]:
    """Yield groups in which each column is 1 only where all the commoner ones are 0."""
    is_flag = np.all((values == 0) | (values == 1) | np.isnan(values), axis=0)
    for j, column in enumerate(schema.columns):
        if isinstance(column, CategoricalColumn):
            is_flag[j] = column.levels == [0, 1]
    is_on = values == 1
    counts = is_on.sum(axis=0)
    remaining = [j for j in np.argsort(-counts, kind="stable").tolist() if is_flag[j]]
    remaining = [j for j in remaining if counts[j] and not schema.constant[j]]
    min_overlap = _MIN_EVIDENCE + 2 * math.log(len(remaining) or 1)
    while remaining:
        group, covered = [remaining[0]], is_on[:, remaining[0]]
        is_significant = [True]
        for j in remaining[1:]:
            expected_overlap = counts[j] * covered.mean()
            if np.sum(is_on[:, j] & covered) <= 2 * MAX_VIOLATED * expected_overlap + (
                expected_overlap > min_overlap / 2
            ):
                group.append(j)
                is_significant.append(expected_overlap >= min_overlap)
                covered = covered | is_on[:, j]
        is_empty = np.all(values[:, group] == 0, axis=1)
        # All-zero rows this rare are errors: a dropped level is seldom so rare, and
        # would then be rarer than the other levels.
        is_complete = is_empty.mean() <= MAX_VIOLATED / 2
        group = group if is_complete else list(compress(group, is_significant))
        if sum(is_significant) > 1:
            examples = np.eye(len(group) + (not is_complete), len(group))
            scales = [scale_of_levels(np.arange(2))] * len(group)
            yield Dependence("dummies", group, scales, examples)
        remaining = [
            j for j in remaining[1:] if j not in group or sum(is_significant) < 2
        ]


def _rates_of_neighbours(counts: Array, expected: Array, owners: Array) -> Array:
    """Return observed over expected counts for the nearest states that do occur."""
    occurs = (counts > MAX_VIOLATED * expected) & (expected >= _MIN_TO_JUDGE)
    rates = np.where(occurs, counts / expected.clip(min=1), np.nan)
    by_column = pd.DataFrame(rates.T).groupby(owners)
    return np.fmin(np.fmax(by_column.ffill(), by_column.bfill()), 1).to_numpy().T


def _list_states(
    schema: Schema, values: Array, grid: Grid
) -> dict[int, tuple[Array, Array]]:
    """Return, by column, a value in each of its states, and its scale."""
    found = {}
    for j in np.flatnonzero(~schema.constant).tolist():
        known = values[~np.isnan(values[:, j]), j]
        cells = np.unique(known)
        scale = scale_of_levels(cells)
        if len(cells) > 2 and not schema.categorical[j] and np.isnan(grid.few[j, 0]):
            cells, scale = np.quantile(known[known != 0], [0.5], method="lower"), ANY
            if np.mean(known == 0) >= _MIN_SHARE_OF_ZEROS:
                cells, scale = np.append(0, cells), ZERO_OR_NOT
        if len(cells := np.append(cells, [np.nan] * (len(known) < len(values)))) > 1:
            found[j] = cells, scale
    order = sorted(found, key=lambda j: len(found[j][0]))
    n_kept = np.cumsum([len(found[j][0]) for j in order]).searchsorted(_MAX_STATES + 1)
    return {j: found[j] for j in sorted(order[:n_kept])}
