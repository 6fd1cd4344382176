"""The steps in which numbers come: cents, quarters, or one of a few values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..._typing import Array
from .._columns import NumericColumn
from .._schema import Schema

#: A column with at most so many values, each seen often enough, keeps to them.
MAX_FEW = 20
_ROWS_PER_VALUE = 5
_MAX_DECIMALS = 6
# Fewer could share one by chance.
_MIN_VALUES_FOR_A_FACTOR = 10
_MIN_SHARE_ON_STEP = 0.99
_ROUND_MULTIPLES = np.outer(10 ** np.arange(7), [1, 2, 5, 25]).ravel()
# Relative. Columns are often stored in single precision.
_NOISE = 2e-7
# Beyond this many steps, that noise is a good part of one.
_MAX_NOISY_STEPS = 2e5


@dataclass(frozen=True)
class Steps:
    """Numbers are ``(origin + k * size) / scale``; each field has one per column."""

    #: 0 where any number will do.
    size: Array
    origin: Array
    #: A power of ten. Dividing by it gives exactly the number that one would type.
    scale: Array
    #: (columns, `MAX_FEW`): the only values, in order and padded with NaN.
    few: Array

    @classmethod
    def of_whole_numbers(cls, schema: Schema) -> Self:
        """Ask only that the columns which are kept whole be so."""
        size = np.array([getattr(c, "whole", False) for c in schema.columns], float)
        return cls(size, 0 * size, 0 * size + 1, np.full((len(size), MAX_FEW), np.nan))

    @classmethod
    def find(cls, schema: Schema, values: Array, *, only_whole: bool) -> Self:
        """Learn the steps of all numbers, or only of those that are kept whole."""
        steps = cls.of_whole_numbers(schema)
        for j in schema.owners[schema.measurements]:
            column, known = schema.columns[j], values[~np.isnan(values[:, j]), j]
            assert isinstance(column, NumericColumn)
            if not len(known) or (only_whole and not column.whole):
                continue
            known = known.round() if column.whole else known
            distinct = np.unique(known)
            if 1 < len(distinct) <= min(MAX_FEW, len(known) / _ROWS_PER_VALUE):
                steps.few[j, : len(distinct)] = distinct
            if found := _find_step(known):
                steps.size[j], steps.origin[j], steps.scale[j] = found
        return steps

    def __getitem__(self, columns: int | Array) -> Self:
        """Keep some columns; with an integer, the methods then take one column."""
        return type(self)(*(array[columns] for array in self._fields))

    @property
    def length(self) -> Array:
        """The step in the column's own units."""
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
        """Round numbers to their columns' steps."""
        return self._round(values, np.round, np.abs)

    def at_least(self, values: Array) -> Array:
        """Round up; above all of a few values, that gives infinity."""
        return self._round(
            values,
            lambda k: np.ceil(k - 1e-9),
            lambda gaps: np.where(gaps >= 0, gaps, np.inf),
        )

    def at_most(self, values: Array) -> Array:
        """Round down."""
        mirrored = type(self)(self.size, -self.origin, self.scale, -self.few)
        return 0.0 - mirrored.at_least(-values)

    @property
    def _fields(self) -> tuple[Array, ...]:
        return self.size, self.origin, self.scale, self.few

    @cached_property
    def _skips(self) -> Array:
        """Whether the few values leave out steps, so that rounding is not enough."""
        return np.any(abs(np.diff(self.few)) > 1.5 * self.length[..., None], axis=-1)

    def _round(
        self,
        values: Array,
        to_whole: Callable[[Array], Array],
        cost: Callable[[Array], Array],
    ) -> Array:
        with np.errstate(invalid="ignore", divide="ignore"):
            k = to_whole((values * self.scale - self.origin) / self.size)
            on_step = (self.origin + k * self.size) / self.scale
        rounded = np.where(self.size > 0, on_step, values)
        if (has_few := self._skips).any():
            few = self.few[has_few]
            # Minus infinity would be equally far from them all.
            floored = values[..., has_few].clip(min=np.nanmin(few, axis=1))
            costs = np.fmin(cost(few - floored[..., None]), np.inf)
            chosen = few[np.arange(len(few)), costs.argmin(-1)]
            beyond = np.where(np.isnan(values[..., has_few]), np.nan, np.inf)
            rounded[..., has_few] = np.where(costs.min(-1) < np.inf, chosen, beyond)
        return rounded


def commonest(known: Array) -> tuple[float, float]:
    """Return the commonest of some numbers, and its share of them."""
    distinct, counts = np.unique(known, return_counts=True)
    return float(distinct[counts.argmax()]), float(counts.max() / len(known))


def _find_step(known: Array) -> tuple[float, float, float] | None:
    """Return the size, origin and scale of the coarsest step that nearly all keep."""
    # The commonest value is on every step, and may be nearly all of the column.
    usual, _ = commonest(known)
    others = known[known != usual]
    for decimals in range(_MAX_DECIMALS + 1 if len(others) else 0):
        scale = 10.0**decimals
        scaled = np.append(others, usual) * scale
        whole, sizes = scaled.round(), np.abs(scaled)
        if sizes.max() > 2**40:
            break
        noise = np.minimum(sizes, _MAX_NOISY_STEPS) * _NOISE
        is_whole = np.abs(scaled - whole) <= noise
        if is_whole.mean() >= _MIN_SHARE_ON_STEP and is_whole[-1]:
            size = _common_factor((whole[is_whole] - whole[-1]).astype(np.int64))
            return size, whole[-1] % size, scale
    return None


def _common_factor(offsets: Array) -> int:
    distinct = np.unique(offsets)
    if len(distinct) < _MIN_VALUES_FOR_A_FACTOR:
        return 1
    factors = [np.gcd.reduce(distinct), commonest(np.diff(distinct))[0]]
    return max(
        int(factor)
        for factor in [*factors, *_ROUND_MULTIPLES]
        if np.mean(offsets % int(factor) == 0) >= _MIN_SHARE_ON_STEP
    )
