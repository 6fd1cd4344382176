"""The interface of a tie, and the edited rows that ties repair."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ..._typing import Array
from .._grid import Grid
from .._schema import Schema

#: The share of the training rows that may break a rule.
MAX_VIOLATED = 0.03
#: With fewer rows than this, anything could be chance.
MIN_ROWS = 40


class Rule(NamedTuple):
    """The description of a tie that is shown to the user."""

    kind: str
    columns: list[int]
    sentence: str


@dataclass(frozen=True)
class Draft:
    """Changed or filled rows, (rows, columns), which ties repair in place."""

    #: The rows as they were, with NaN in the cells that were then filled.
    old: Array
    new: Array
    #: The mask of cells that a repair may change, and each cell's bounds.
    movable: Array
    low: Array
    high: Array
    #: (rows, encoded entries): false for the levels that a cell may not take up.
    allowed: Array
    schema: Schema
    grid: Grid
    #: For each row, the position of the original among those that the user gave.
    row_ids: Array
    #: Whether a row is left at the first tie that cannot be mended.
    stops_at_failure: bool = False

    def take(self, rows: Array) -> Self:
        """Return a copy of some rows."""
        fields = vars(self).values()
        taken: list[Any] = [f[rows] if isinstance(f, np.ndarray) else f for f in fields]
        return type(self)(*taken)

    def changed(self, columns: Array | list[int] | int | slice = slice(None)) -> Array:
        """Mark the cells that differ from what they were."""
        new = self.new[:, columns]
        return (new != self.old[:, columns]) & ~np.isnan(new)

    def permits(self, rows: Array, columns: Array, values: Array) -> Array:
        """Tell whether each cell's limits allow its value. Only a gap may stay one."""
        at, is_gap = (rows, columns), np.isnan(values)
        fits = (self.low[at] <= values) & (values <= self.high[at])
        if (is_level := self.schema.categorical[columns] & fits).any():
            entries = np.where(is_level, self.schema.starts[columns] + values, 0)
            fits &= self.allowed[rows, entries.astype(int)] | ~is_level
        return fits | is_gap & np.isnan(self.old[at]) if is_gap.any() else fits

    def move(self, j: int, values: Array, where: Array) -> None:
        """Set column ``j`` to the nearest allowed values, where asked and movable."""
        near = (
            self.grid.by_column[j].nearest(values).clip(self.low[:, j], self.high[:, j])
        )
        np.copyto(
            self.new[:, j], near, where=where & self.movable[:, j] & ~np.isnan(near)
        )


class Tie:
    """A rule among some columns. A row that broke it may still do so, but no worse.

    All but a `Dependence` have a ``repair``, which moves a `Draft`'s cells in place to
    restore the rule, and marks the rows that still break it.
    """

    #: The positions of the columns that it reads or moves.
    columns: list[int]
    #: Whether it may read others too, and so is asked after any change.
    reads_all = False

    def rules(self, schema: Schema) -> Iterator[Rule]:
        """Describe the tie for the user, if it was found in the data."""
        return iter(())

    def mark_followers(self, values: Array, followers: Array) -> None:
        """Mark in ``followers`` the cells that change only as a result of others."""

    def causes(self) -> Iterator[tuple[int, int, float]]:
        """Yield a follower's column, a column that moves it, and that one's share."""
        return iter(())
