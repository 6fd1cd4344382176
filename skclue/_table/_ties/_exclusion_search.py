"""Find levels of two columns that never co-occur, though independence predicts it.

Here a cell is in one of a few *states*: its level, its value if the column has few, or
else whether it is 0. Being missing is a state too. Two states *clash* if they never
occur together.
"""

import math
from collections.abc import Iterator
from itertools import compress

import numpy as np
import pandas as pd
from scipy import sparse

from ..._typing import Array
from .._columns import CategoricalColumn
from .._grid import Grid
from .._schema import Schema
from ._dependence import ANY, ZERO_OR_NOT, Dependence, scale_of_levels
from ._interface import MAX_VIOLATED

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


def find_exclusions(
    schema: Schema, values: Array, grid: Grid, is_tied: Array
) -> Iterator[Dependence]:
    """Yield one for each such pair of columns, but for those that ``is_tied`` masks."""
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
