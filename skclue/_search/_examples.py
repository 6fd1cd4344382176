"""Training rows, as cells to copy and as a measure of what is plausible."""

from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

import numpy as np

from .._models import Outputs
from .._table import Schema
from .._typing import Array
from ._boosting import typical_cells
from ._clashes import Clashes

_USUAL_SHARE = 0.95
_N_MEASURED, _BLOCK_ROWS = 512, 128
# A squared distance below this is rounding error.
_SAME = 1e-9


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
