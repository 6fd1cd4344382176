"""A few columns whose values occur only in some combinations, of whatever form.

Each column has a *scale*, on which two cells agree if they are at most 1 apart. It is a
piecewise linear function, given as (2, knots).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ..._typing import Array
from .._schema import Schema
from ._interface import Draft, Rule, Tie
from ._sentences import describe

#: How far apart two levels are.
FAR = 1e3
#: The scales on which all numbers agree, and all but 0.
ANY = np.array([[0.0, 1.0], [0, 0]])
ZERO_OR_NOT = np.array([[-1e-300, 0, 1e-300], [FAR, 0, FAR]])
_MISSING = -1e9
# A cell that one tie has moved is this much dearer to move again, so that ties settle.
_MOVED_AGAIN = 10
_MAX_CELLS = 2**20


def scale_of_levels(levels: Array) -> Array:
    """Return the scale on which each of some sorted values agrees only with itself."""
    return np.array([levels, FAR * np.arange(len(levels))])


@dataclass(frozen=True)
class Dependence(Tie):
    """A row's cells in some columns must agree with those of one of the examples."""

    #: How it is described: ``"dependence"``, ``"exclusion"`` or ``"dummies"``.
    kind: str
    columns: list[int]
    scales: list[Array]
    #: (examples, columns), the commonest first. In a column where none is missing, a
    #: missing cell agrees with any.
    examples: Array

    def repair(self, draft: Draft) -> Array:
        """Copy cells from the example that needs the fewest, and smallest, changes."""
        at = self.columns
        old, new = self._locate(draft.old[:, at]), self._locate(draft.new[:, at])
        has_moved = (new != old) & ~np.isnan(new)
        is_broken = has_moved.any(axis=1)
        # The tree knows no wildcards, so it leaves rows with gaps to the full search.
        queries = np.nan_to_num(new[is_broken], nan=-_MISSING)
        nearest, _ = self._tree.query(queries, p=np.inf, distance_upper_bound=2)
        is_broken[is_broken] = nearest > 1
        pending, size = np.flatnonzero(is_broken), _MAX_CELLS // self.examples.size + 1
        for start in range(0, len(pending), size):
            rows = pending[start : start + size]
            costs = self._costs(draft, rows, new[rows], has_moved[rows])
            donors, is_broken[rows] = costs.argmin(axis=1), np.isinf(costs.min(axis=1))
            moves = abs(new[rows] - self._points.T[donors]) > 1
            moves[is_broken[rows]], cells = False, (rows[:, None], at)
            draft.new[cells] = np.where(moves, self.examples[donors], draft.new[cells])
        return is_broken

    def rules(self, schema: Schema) -> Iterator[Rule]:
        yield describe(self.kind, self.columns, self.scales, self.examples, schema)

    def mark_followers(self, values: Array, followers: Array) -> None:
        # The change is to set another of a full set of dummies, and the old 1 follows.
        if any(self.causes()):
            is_on = values[:, self.columns] == 1
            followers[:, self.columns] |= is_on & (is_on.sum(axis=1) == 1)[:, None]

    def causes(self) -> Iterator[tuple[int, int, float]]:
        if self.kind == "dummies" and self.examples.any(axis=1).all():
            yield from ((a, b, 1.0) for a, b in permutations(self.columns, 2))

    def repeated_levels(self) -> list[int]:
        """Return the second column's levels that each match one level of the first."""
        if self.kind != "exclusion":
            return []
        pairs = pd.DataFrame(self.examples).dropna()
        is_alone = ~pairs.apply(pd.Series.duplicated, keep=False).any(axis=1)
        return pairs[1][is_alone].astype(int).tolist()

    def structural_gaps(self, values: Array) -> Array:
        """Mark the missing cells for which the row's known cells allow no value."""
        cells, is_known = values[:, self.columns], ~np.isnan(self.examples)
        points = np.where(np.isnan(cells), np.nan, self._locate(cells))
        agrees = ~np.any(abs(points[..., None] - self._points) > 1, axis=1)
        return np.isnan(cells) & ~(agrees @ is_known) & agrees.any(axis=1)[:, None]

    def _costs(self, draft: Draft, rows: Array, new: Array, has_moved: Array) -> Array:
        """Return (rows, examples): the cost of copying the cells that disagree."""
        is_barred = np.zeros((len(rows), len(self.examples)), dtype=bool)
        for k, is_fixed in enumerate(~draft.movable[rows][:, self.columns].T):
            is_barred[is_fixed] |= abs(new[is_fixed, k, None] - self._points[k]) > 1
        own, donors = np.nonzero(~is_barred)
        costs, total = np.full(is_barred.shape, np.inf, np.float32), np.zeros(len(own))
        for k, j in enumerate(self.columns):
            distances = abs(new[own, k] - self._points[k, donors])
            prices = (FAR + distances.clip(max=FAR)) * _MOVED_AGAIN ** has_moved[own, k]
            prices[~draft.permits(rows[own], j, self.examples[donors, k])] = np.inf
            total += np.where(distances > 1, prices, 0)
        costs[own, donors] = total
        return costs

    @cached_property
    def _points(self) -> Array:
        return self._locate(self.examples).T.copy()

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._points.T)

    @cached_property
    def _missing(self) -> Array:
        return np.where(np.isnan(self.examples).any(axis=0), _MISSING, np.nan)

    def _locate(self, cells: Array) -> Array:
        points = [np.interp(c, *s) for c, s in zip(cells.T, self.scales, strict=True)]
        return np.where(np.isnan(cells), self._missing, np.array(points).T).astype("f4")
