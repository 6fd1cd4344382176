"""Round numbers to the values that their columns take: whole numbers, cents, 1 to 5."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
from torch import Tensor

from .._typing import Array
from ._columns import Column

#: A column with at most this many distinct values, each seen often enough, is rounded
#: to those values.
MAX_DISCRETE_VALUES = 20

Numbers = TypeVar("Numbers", Array, Tensor)


def round_to_grid(
    values: Numbers,
    origin: Numbers,
    spacing: Numbers,
    to_whole: Callable[[Numbers], Numbers],
) -> Numbers:
    """Round arrays or tensors to ``origin + k * spacing``, for a whole number k."""
    return origin + to_whole((values - origin) / spacing) * spacing


@dataclass(frozen=True)
class Grid:
    """The values that each column may take: ``(origin + k * size) / scale``, k whole.

    Each field has one item per column.
    """

    #: The spacing, times ``scale``; 0 for a column that is not rounded.
    size: Array
    origin: Array
    #: A power of ten. Dividing by it gives exactly the number that one would type.
    scale: Array
    #: (columns, `MAX_DISCRETE_VALUES`): all the values of a column that has only a few,
    #: sorted and padded with NaN.
    few: Array

    @classmethod
    def of_whole_numbers(cls, columns: Sequence[Column]) -> Self:
        """Return the grid that rounds integer columns, and leaves the others alone."""
        size = np.array([getattr(c, "whole", False) for c in columns], float)
        return cls(
            size,
            0 * size,
            0 * size + 1,
            np.full((len(size), MAX_DISCRETE_VALUES), np.nan),
        )

    def __getitem__(self, columns: int | Array) -> Self:
        """Keep some columns; with an integer, the methods then take one column."""
        return type(self)(*(array[columns] for array in self._fields))

    @property
    def spacing(self) -> Array:
        """The distance between neighbouring values, in the column's own units."""
        return self.size / self.scale

    @property
    def is_flag(self) -> Array:
        """Whether the column has just two values, and so is as good as a label."""
        return np.sum(~np.isnan(self.few), axis=-1) == 2

    def without(self, columns: Array) -> Self:
        """Allow any number in the columns of a mask."""
        few = np.where(columns[:, None], np.nan, self.few)
        return type(self)(self.size * ~columns, self.origin, self.scale, few)

    def nearest(self, values: Array) -> Array:
        """Round to the nearest value."""
        return self._round(values, up=False)

    def at_least(self, values: Array) -> Array:
        """Round up. Above the largest of a column's `few` values, give infinity."""
        return self._round(values, up=True)

    def at_most(self, values: Array) -> Array:
        """Round down."""
        return 0.0 - self._mirrored.at_least(-values)

    @cached_property
    def by_column(self) -> list[Self]:
        """Each column's own grid."""
        return [self[j] for j in range(len(self.size))]

    @cached_property
    def _mirrored(self) -> Self:
        return type(self)(self.size, -self.origin, self.scale, -self.few)

    @property
    def _fields(self) -> tuple[Array, ...]:
        return self.size, self.origin, self.scale, self.few

    @cached_property
    def _is_irregular(self) -> Array:
        """Whether the `few` values skip grid points, so that rounding is not enough."""
        return np.any(abs(np.diff(self.few)) > 1.5 * self.spacing[..., None], axis=-1)

    @cached_property
    def _steps(self) -> Array:
        """(steps, irregular columns): their `few` values, sorted between infinities."""
        few = np.sort(np.fmin(self.few[self._is_irregular], np.inf)).T
        return np.pad(few, [(1, 1), (0, 0)], constant_values=(-np.inf, np.inf))

    @np.errstate(invalid="ignore", divide="ignore")
    def _round(self, values: Array, *, up: bool) -> Array:
        to_whole = (lambda k: np.ceil(k - 1e-9)) if up else np.rint
        scaled = round_to_grid(values * self.scale, self.origin, self.size, to_whole)
        rounded = np.where(self.size > 0, scaled / self.scale, values)
        if (steps := self._steps).size:
            cells, each = values[..., self._is_irregular], np.arange(steps.shape[1])
            k = np.sum(steps[1:] < cells[..., None, :], axis=-2, dtype=np.uint8)
            below, above = steps[k, each], steps[k + 1, each]
            is_down = cells - below <= above - cells
            chosen = np.where(is_down & (not up), below, above)
            rounded[..., self._is_irregular] = np.where(np.isnan(cells), np.nan, chosen)
        return rounded
