"""Find the states that never meet, though they are common enough to."""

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
from ._exclusions import IS, IS_MISSING, IS_OTHER, Exclusions, States
from ._interface import MAX_DIRTY

# Time and memory grow with the square of the states. The widest columns are left out.
_MAX_STATES = 2500
_MIN_SHARE_OF_ZEROS = 0.03
# Beside the logarithm of the number of pairs: the rows that chance would have meet.
_MIN_EVIDENCE = 9
# Correlated levels grow ever rarer before they stop meeting. Beside a true exclusion,
# the others are at least this common, compared with chance.
_SHARP, _ROWS_TO_TELL = 0.7, 5


def find_exclusions(
    schema: Schema, values: Array, grid: Grid, explained: Array, *, of_gaps: bool
) -> Iterator[Exclusions]:
    """Yield the exclusions, if any, but for the ``explained`` pairs of columns."""
    states = _list_states(schema, values, grid, of_gaps)
    if not len(owners := states.owners):
        return
    is_in = sparse.csc_array(states.of(values), dtype=np.float32)
    counts = (is_in.T @ is_in).toarray()
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    places = starts.searchsorted(np.arange(len(owners)), side="right") - 1

    def by_column(table: Array, join: np.ufunc = np.add) -> Array:
        """Join each state's figures over the states of the other's column."""
        return join.reduceat(table, starts, axis=1)[:, places]

    totals = by_column(counts)
    expected = totals * totals.T / by_column(totals.T).clip(min=1)
    evidence = _MIN_EVIDENCE + 2 * math.log(len(owners))
    is_rare = counts <= MAX_DIRTY * expected
    # A number's last values are no exception if those before them are already rare.
    is_value = ~schema.categorical[owners] & (states.tests == IS)
    trend = np.where(is_value, _rates_of_neighbours(counts, expected, owners), 1)
    by_trend = expected * np.minimum(trend, trend.T)
    is_hole = (counts <= MAX_DIRTY * by_trend) & (by_trend >= evidence)
    thins_out = ~is_hole & (counts < _SHARP * expected) & (expected >= _ROWS_TO_TELL)
    clashes = is_hole & ~by_column(thins_out, np.logical_or)

    # A state that implies another also excludes those that are too rare to tell.
    is_gap = states.tests == IS_MISSING
    is_main = counts == by_column(counts, np.maximum)
    strays, by_chance = (by_column(table * ~is_main) for table in (counts, by_trend))
    implies = (strays <= MAX_DIRTY * by_chance) & (by_chance >= evidence)
    clashes |= implies & ~is_main & (is_rare | (counts <= 1))
    # And so it is with every level of a column that determines another.
    is_pair = ~is_gap & ~is_gap[:, None]
    strays, by_chance = (
        by_column(by_column(table * (is_pair & ~is_main)).T).T
        for table in (counts, expected * (totals > 1))
    )
    determines = (strays <= MAX_DIRTY * by_chance) & (by_chance >= evidence)
    clashes |= determines & is_pair & ~is_main

    clashes &= ~explained[np.ix_(owners, owners)] & (owners != owners[:, None])
    clashes |= clashes.T
    is_tied = by_column(by_column(clashes, np.logical_or).T, np.logical_or)
    if (is_kept := is_tied.any(axis=1)).any():
        affinity = is_tied * np.log((counts + 0.5) / (totals + 1))
        kept = np.ix_(is_kept, is_kept)
        fields = {name: array[is_kept] for name, array in asdict(states).items()}
        yield Exclusions(fields, clashes[kept], affinity[kept].astype(float))


def _rates_of_neighbours(counts: Array, expected: Array, owners: Array) -> Array:
    """Return how common the nearest states that do occur are, as a share of chance."""
    occurs = (counts > MAX_DIRTY * expected) & (expected >= _ROWS_TO_TELL)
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
            states = [(j, IS, 0, start), (j, IS_OTHER, typical, start)]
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
