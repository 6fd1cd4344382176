"""A few columns whose values occur only in some combinations, of whatever form.

Each column has a *scale*, on which two cells agree if they are at most 1 apart. It is a
piecewise linear function, given as (2, knots). `DependenceIndex` repairs rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pandas as pd

from ..._typing import Array
from .._schema import Schema
from ._interface import Rule, Tie
from ._sentences import describe

#: How far apart two levels are.
FAR = 1e3
#: The scales on which all numbers agree, and all but 0.
ANY = np.array([[0.0, 1.0], [0, 0]])
ZERO_OR_NOT = np.array([[-1e-300, 0, 1e-300], [FAR, 0, FAR]])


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
