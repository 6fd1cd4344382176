"""What every kind of tie can do, and the rows that it does it to."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ..._typing import Array
from .._grid import Grid
from .._schema import Schema

#: The share of the training rows that may break a rule.
MAX_DIRTY = 0.03
#: With fewer rows than this, anything could be chance.
MIN_ROWS = 40


class Rule(NamedTuple):
    """A tie, as the user is told of it."""

    kind: str
    columns: list[int]
    sentence: str


@dataclass(frozen=True)
class Draft:
    """Changed or filled rows, (rows, columns), which ties repair in place."""

    #: The rows as they were, with NaN in the cells that were then filled.
    old: Array
    new: Array
    #: The cells that may move to keep a tie, and their limits.
    movable: Array
    low: Array
    high: Array
    #: (rows, encoded entries): false for the levels that a cell may not take up.
    allowed: Array
    grid: Grid
    #: For each row, the position of the original among those that the user gave.
    row_ids: Array

    def take(self, rows: Array) -> Self:
        """Return a copy of some rows."""
        arrays = {k: v[rows] for k, v in vars(self).items() if k != "grid"}
        return replace(self, **arrays)

    def changed(self, columns: Array | list[int] | int | slice = slice(None)) -> Array:
        """Mark the cells that differ from what they were."""
        new = self.new[:, columns]
        return (new != self.old[:, columns]) & ~np.isnan(new)

    def cells(self, rows: Array, columns: list[int]) -> Array:
        """Return the mask of some columns' cells, in the rows of a mask."""
        mask = np.zeros(self.new.shape, dtype=bool)
        mask[:, columns] = rows[:, None]
        return mask

    def move(self, j: int, values: Array, where: Array) -> None:
        """Put a column's movable cells as near to some numbers as they can go."""
        near = self.grid[j].nearest(values).clip(self.low[:, j], self.high[:, j])
        np.copyto(
            self.new[:, j], near, where=where & self.movable[:, j] & ~np.isnan(near)
        )


class Tie(ABC):
    """A rule among some columns. A row that broke it may go on doing so, as badly."""

    @abstractmethod
    def concerns(self, draft: Draft) -> Array:
        """Mark the rows that `repair` or `violations` might touch, or more."""

    @abstractmethod
    def repair(self, draft: Draft) -> None:
        """Move the cells that must follow, as far as they may."""

    @abstractmethod
    def violations(self, draft: Draft) -> Array:
        """Mark the cells that break the rule."""

    def rules(self, schema: Schema) -> Iterator[Rule]:
        """State the tie, if it is one that was found."""
        return iter(())

    def mark_followers(self, values: Array, followers: Array) -> None:  # noqa: B027
        """Mark the cells that can change only by following others."""

    def causes(self) -> Iterator[tuple[int, int, float]]:
        """Yield such a follower, a column that moves it, and that column's part."""
        return iter(())
