"""Training rows, as cells to copy and as a measure of what is plausible."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import product, zip_longest

import numpy as np
from scipy import special

from .._models import Outputs
from .._table import Schema, Ties
from .._typing import Array
from ._boosting import typical_cells

# A corner of two columns' range is empty if it has at most so many rows, and if
# independent columns would have as few with less than this probability.
_MOST_ROWS, _CHANCE = 4, 1e-4

_USUAL_SHARE = 0.95
_N_MEASURED, _BLOCK_ROWS = 512, 128
# A squared distance below this is rounding error.
_SAME = 1e-9


@dataclass(frozen=True)
class Clashes:
    """Finds the empty corners among some rows, for a column when it first leads.

    A tie binds a column to the few others that nearly fix it. It misses these, which
    matter only at one end of a column's range.
    """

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


@dataclass(frozen=True)
class Examples:
    """Distinct encoded rows, with the model's outputs for them."""

    schema: Schema
    encoded: Array
    outputs: Outputs

    @cached_property
    def values(self) -> Array:
        """As in `Schema.read`."""
        return self.schema.decode(self.encoded)

    @cached_property
    def typical_cells(self) -> Array:
        """(columns, cells): the values that are tried, padded with NaN."""
        cells = map(typical_cells, self.values.T, self.schema.categorical)
        return np.column_stack([*zip_longest(*cells, [np.nan], fillvalue=np.nan)])[:-1]

    @cached_property
    def clashes(self) -> Clashes:
        """The pairs of cells that they hardly ever have."""
        return Clashes(
            self.values, self.schema.categorical, np.sort(self.typical_cells)
        )

    def squared_distances(self, encoded: Array, weights: Array | float = 1.0) -> Array:
        """Return (rows, examples). A gap counts as 0, or with weights not at all."""
        rows, lengths = np.nan_to_num(encoded), self._lengths
        if isinstance(weights, np.ndarray):
            weights = weights * ~np.isnan(encoded)
            lengths = weights @ (self.filled**2).T
        squares = (-2 * weights * rows) @ self.filled.T
        squares += np.sum(weights * rows**2, axis=1, keepdims=True)
        squares += lengths
        return squares.clip(min=0, out=squares)

    def quantiles(self, j: int, count: int) -> Array:
        """Return cells of a column that stand for equal shares of the examples."""
        cells = np.sort(self.values[~np.isnan(self.values[:, j]), j])
        if not len(cells):
            return np.full(count, np.nan)
        return cells[(2 * np.arange(count) + 1) * len(cells) // (2 * count)]

    def neighbours_cells(self, values: Array, j: int, count: int) -> Array:
        """Return (rows, count): a column's cells in the examples most like each row.

        They are alike in the columns that tell of this one.
        """
        is_known = ~np.isnan(self.values[:, j])
        if not is_known.any():
            return np.full((len(values), 1), np.nan)
        scores = self.filled[is_known] - self.filled[is_known].mean(axis=0)
        scores /= np.linalg.norm(scores, axis=0).clip(min=_SAME)
        weights = np.max((scores[:, self.schema.spans[j]].T @ scores) ** 4, axis=0)
        squares = self.squared_distances(self.schema.encode(values), weights)
        # Rounding must not order the examples that are equally near.
        order = np.argsort(squares[:, is_known].round(9), kind="stable")
        return self.values[is_known, j][order[:, :count]]

    def least_squares(self, encoded: Array) -> Array:
        """Return each row's squared distance to its nearest example."""
        blocks = np.split(encoded, range(_BLOCK_ROWS, len(encoded), _BLOCK_ROWS))
        return np.concatenate([self.squared_distances(b).min(axis=1) for b in blocks])

    def among_themselves(self, weights: Array | float = 1.0) -> Array:
        """Return `squared_distances` of some examples, each from the others."""
        some = self.encoded[:: -(-len(self.encoded) // _N_MEASURED)]
        is_own = self.squared_distances(some) < _SAME
        return np.where(is_own, np.inf, self.squared_distances(some, weights))

    @cached_property
    def usual_square(self) -> float:
        """The squared distance within which nearly every example has another."""
        return np.quantile(self.among_themselves().min(1), _USUAL_SHARE, method="lower")

    @cached_property
    def filled(self) -> Array:
        """The encoded rows, with 0 in their gaps."""
        return np.nan_to_num(self.encoded)

    @cached_property
    def _lengths(self) -> Array:
        return np.sum(self.filled**2, axis=1)
