"""Find pairs of states that never occur together, though independence predicts it."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain

import numpy as np
import pandas as pd
from scipy import sparse

from ..._typing import Array
from .._grid import Grid
from .._schema import Schema
from ._exclusions import IS, IS_MISSING, IS_NONZERO, Exclusions, States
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
_MIN_RATE_OF_OTHERS, _MIN_TO_JUDGE = 0.7, 5


def find_exclusions(
    schema: Schema, values: Array, grid: Grid, explained: Array, *, of_gaps: bool
) -> Iterator[Exclusions]:
    """Yield one `Exclusions`, or none. ``explained`` masks column pairs to skip."""
    states = _list_states(schema, values, grid, of_gaps)
    if not len(owners := states.owners):
        return
    is_in = sparse.csc_array(states.of(values), dtype=np.float32)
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
    is_value = ~schema.categorical[owners] & (states.tests == IS)
    trend = np.where(is_value, _rates_of_neighbours(counts, expected, owners), 1)
    by_trend = expected * np.minimum(trend, trend.T)
    is_absent = (counts <= MAX_VIOLATED * by_trend) & (by_trend >= min_expected)
    is_depleted = (
        ~is_absent
        & (counts < _MIN_RATE_OF_OTHERS * expected)
        & (expected >= _MIN_TO_JUDGE)
    )
    clashes = is_absent & ~by_column(is_depleted, np.logical_or)

    # A state that implies another excludes the alternatives, even those too rare to
    # test.
    is_missing = states.tests == IS_MISSING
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

    clashes &= ~explained[np.ix_(owners, owners)] & (owners != owners[:, None])
    clashes |= clashes.T
    is_tied = by_column(by_column(clashes, np.logical_or).T, np.logical_or)
    if (is_kept := is_tied.any(axis=1)).any():
        affinity = is_tied * np.log((counts + 0.5) / (totals + 1))
        kept = np.ix_(is_kept, is_kept)
        fields = {name: array[is_kept] for name, array in asdict(states).items()}
        yield Exclusions(fields, clashes[kept], affinity[kept].astype(float))


def _rates_of_neighbours(counts: Array, expected: Array, owners: Array) -> Array:
    """Return observed over expected counts for the nearest states that do occur."""
    occurs = (counts > MAX_VIOLATED * expected) & (expected >= _MIN_TO_JUDGE)
    rates = np.where(occurs, counts / expected.clip(min=1), np.nan)
    by_column = pd.DataFrame(rates.T).groupby(owners)
    return np.fmin(np.fmax(by_column.ffill(), by_column.bfill()), 1).to_numpy().T


def _list_states(schema: Schema, values: Array, grid: Grid, of_gaps: bool) -> States:
    columns = []
    for j in np.flatnonzero(~schema.constant):
        known, start = values[~np.isnan(values[:, j]), j], schema.spans[j].start
        few, distinct = grid.few[j], np.unique(known)
        if schema.categorical[j]:
            states = [(j, IS, level, start + level) for level in distinct]
        elif len(distinct) <= 2 or not np.isnan(few[0]):
            states = [(j, IS, value, start) for value in distinct]
        elif np.mean(known == 0) >= _MIN_SHARE_OF_ZEROS:
            typical = np.quantile(known[known != 0], 0.5, method="lower")
            states = [(j, IS, 0, start), (j, IS_NONZERO, typical, start)]
        else:
            continue
        if of_gaps and len(known) < len(values):
            states.append((j, IS_MISSING, np.nan, start))
        columns.append(states)
    columns.sort(key=len)
    n_kept = np.cumsum([len(c) for c in columns]).searchsorted(_MAX_STATES, "right")
    table = np.reshape([*chain(*sorted(columns[:n_kept]))], (-1, 4)).T
    owners, tests, entries = table[[0, 1, 3]].astype(np.int64)
    return States(owners, tests, table[2].copy(), entries)
