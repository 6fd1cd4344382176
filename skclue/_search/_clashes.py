"""Pairs of cells that are possible but hardly ever meet, such as rain and dry air.

A tie binds a column to the few others that nearly fix it. It misses these, which matter
only at one end of a column's range.
"""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import numpy as np
from scipy import special

from .._table import Ties
from .._typing import Array

# A corner of two columns' range is empty if it has at most so many rows, and if
# independent columns would have as few with less than this probability.
_MOST_ROWS, _CHANCE = 4, 1e-4


@dataclass(frozen=True)
class Clashes:
    """Finds the empty corners among some rows, for a column when it first leads."""

    values: Array
    categorical: Array
    #: (columns, bins): each bin's typical cell, in order and padded with NaN.
    knots: Array
    _corners: dict[int, Array] = field(default_factory=dict)

    def resolve(self, old: Array, new: Array, leads: Array, ties: Ties) -> Array:
        """Move each cell that newly clashes with a lead, just so far that it does not.

        ``leads`` is a mask of cells. A pair counts if either column is tied, but not
        to the other.
        """
        moved, (before, after) = new.copy(), (self._bins(old), self._bins(new))
        columns = np.arange(len(self.knots))
        for j in np.flatnonzero(leads.any(axis=0)).tolist():
            if j not in self._corners:
                self._corners[j] = self._find_corners(j)
            corners, rows = self._corners[j], np.flatnonzero(leads[:, j])
            was, now = (
                corners[b[rows, j, None], columns, b[rows]] for b in (before, after)
            )
            i, others = np.nonzero(now & ~was & ties.loose_pairs(j))
            moves = abs(self.knots[others] - new[rows[i], others, None])
            # Of levels, the commonest is the nearest.
            moves = np.where(
                self.categorical[others, None], -self._sizes[others], moves
            )
            is_barred = corners[after[rows[i], j], others, :-1] | np.isnan(moves)
            best = np.where(is_barred, np.inf, moves).argmin(axis=1)
            moved[rows[i], others] = self.knots[others, best]
        return moved

    def _find_corners(self, j: int) -> Array:
        """Return a (bins of j, columns, bins) mask, with a last bin for the gaps."""
        (n_columns, n_bins), bins = self.knots.shape, self._own_bins
        shape = n_bins + 1, n_columns, n_bins + 1
        places = np.ravel_multi_index((bins[:, [j]], np.arange(n_columns), bins), shape)
        counts = np.bincount(places.ravel(), minlength=np.prod(shape)).reshape(shape)
        counts = counts[:-1, :, :-1]
        totals = counts.sum(axis=(0, 2), keepdims=True).clip(min=1)
        expected = counts.sum(axis=2, keepdims=True) * counts.sum(axis=0) / totals

        def up_to(table: Array) -> Array:
            """Add to each bin the earlier ones, unless they are levels."""
            table = table if self.categorical[j] else table.cumsum(axis=0)
            return np.where(self.categorical[:, None], table, table.cumsum(axis=2))

        corners, flips = np.zeros(shape, dtype=bool), [np.s_[:], np.s_[::-1]]
        for turned in product(flips, [np.s_[:]], flips):
            seen, due = up_to(counts[turned]), up_to(expected[turned])
            is_empty = (seen <= _MOST_ROWS) & (special.pdtr(seen, due) < _CHANCE)
            # Deep in a corner, too few rows are due to show that it is empty.
            is_within = up_to(is_empty[::-1, :, ::-1])[::-1, :, ::-1] > 0
            corners[:-1, :, :-1] |= is_within[turned]
        corners[:, j] = False
        return corners

    def _bins(self, values: Array) -> Array:
        """Return each cell's nearest knot; the last bin for a gap or a rare level."""
        bins = np.sum(values[..., None] > self._edges, axis=-1)
        knots = self.knots[np.arange(len(self.knots)), bins]
        is_known = np.where(self.categorical, knots == values, ~np.isnan(values))
        return np.where(is_known, bins, self.knots.shape[1])

    @cached_property
    def _edges(self) -> Array:
        return (self.knots[:, 1:] + self.knots[:, :-1]) / 2

    @cached_property
    def _own_bins(self) -> Array:
        return self._bins(self.values)

    @cached_property
    def _sizes(self) -> Array:
        """(columns, bins): the rows in each; NaN for the padding."""
        counts = np.sum(
            self._own_bins[..., None] == np.arange(self.knots.shape[1]), axis=0
        )
        return counts + 0 * self.knots
