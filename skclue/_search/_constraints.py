"""Turn the user's constraints into bounds on each cell, and a cost for each column."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from .._parameters import check_real
from .._table import (
    CategoricalColumn,
    Column,
    NumericColumn,
    Schema,
    Table,
    listing,
    select_columns,
)
from .._typing import Array


@dataclass(frozen=True)
class CellBounds:
    """Where each cell may go, should it change; in the user's units."""

    #: (rows, columns): whether it may change at all.
    free: Array
    low: Array
    high: Array
    #: (rows, encoded entries): false for the levels that a cell may not take up.
    allowed: Array

    def take(self, rows: Array) -> Self:
        """Keep some rows."""
        return type(self)(*(array[rows] for array in vars(self).values()))

    def without(self, cells: Array) -> Self:
        """Fix some more cells."""
        return replace(self, free=self.free & ~cells)


@dataclass(frozen=True)
class Constraints:
    """``bounds`` and ``direction``, checked, with an entry per column."""

    schema: Schema
    low: Array
    high: Array
    #: +1, -1, or 0 for either way.
    direction: Array
    #: (encoded entries,): false for the levels that no cell may take up.
    allowed: Array

    @classmethod
    def parse(cls, schema: Schema, bounds: Any = None, direction: Any = None) -> Self:
        """Read the parameters, and refuse what they cannot mean."""
        n_columns = len(schema.columns)
        low, high = np.full(n_columns, -np.inf), np.full(n_columns, np.inf)
        signs, allowed = np.zeros(n_columns), np.ones(len(schema.owners), dtype=bool)
        for j, setting in _by_column("bounds", bounds, schema.names):
            if isinstance(column := schema.columns[j], CategoricalColumn):
                allowed[schema.spans[j]] = _allowed_levels(column, setting)
            else:
                low[j], high[j] = _interval(column, setting)
        for j, setting in _by_column("direction", direction, schema.names):
            signs[j] = _sign(column := schema.columns[j], setting)
            if isinstance(column, CategoricalColumn) and schema.ranks(j) is None:
                raise ValueError(
                    f"direction lists {column.name!r}, whose categories have no order. "
                    "Fit on an ordered category dtype, or list the permitted ones in "
                    "bounds instead."
                )
        return cls(schema, low, high, signs, allowed)

    def apply(self, table: Table, values: Array, movable: Array) -> CellBounds:
        """Apply them to some rows, of which only the ``movable`` columns may change."""
        schema, signs = self.schema, self.direction * ~self.schema.categorical
        low = np.fmax(self.low, np.where(signs > 0, values, -np.inf))
        high = np.fmin(self.high, np.where(signs < 0, values, np.inf))
        free, allowed = (
            movable & ~np.isnan(values),
            np.tile(self.allowed, (len(low), 1)),
        )
        for j, column in enumerate(schema.columns):
            if isinstance(column, CategoricalColumn):
                if self.direction[j]:
                    ranks = self.direction[j] * schema.ranks(j)
                    own = ranks[np.nan_to_num(values[:, [j]]).astype(int)]
                    allowed[:, schema.spans[j]] &= ranks >= own
            elif signs[j] or np.isfinite([self.low[j], self.high[j]]).any():
                # Inwards, so that no later rounding can carry a cell over a limit.
                grid, dtype = schema.grid[j], table.describe_dtype(j)["name"]
                low[:, j] = _representable(grid.at_least(low[:, j]), dtype)
                high[:, j] = -_representable(-grid.at_most(high[:, j]), dtype)
                least, most = column.limits
                free[:, j] &= low[:, j].clip(min=least) <= high[:, j].clip(max=most)
        return CellBounds(free, low, high, allowed)


def read_change_costs(change_costs: Any, names: list[Hashable]) -> Array:
    """Return the factor on each column's distance."""
    costs = np.ones(len(names))
    for j, cost in _by_column("change_costs", change_costs, names):
        costs[j] = check_real(f"change_costs[{names[j]!r}]", cost)
    return costs


def _by_column(
    parameter: str, settings: Any, names: list[Hashable]
) -> Iterator[tuple[int, Any]]:
    if not isinstance(settings, Mapping | None):
        raise ValueError(
            f"{parameter} must be a dict with a column as each key; got {settings!r}."
        )
    for key, setting in (settings or {}).items():
        mask = select_columns([key], names, parameter, names_first=True)
        yield int(mask.argmax()), setting


def _is_list(setting: Any) -> bool:
    return isinstance(setting, Iterable) and not isinstance(setting, str | Mapping)


def _allowed_levels(column: CategoricalColumn, setting: Any) -> Array:
    cells = list(setting) if _is_list(setting) else []
    positions, unseen = column.read(np.fromiter(cells, dtype=object))
    if unseen or not cells:
        raise ValueError(
            f"bounds for the categorical column {column.name!r} must be a list of some "
            f"of {listing(column.levels, limit=50)}; got {setting!r}."
        )
    return np.isin(np.arange(column.width), positions)


def _interval(column: NumericColumn, setting: Any) -> tuple[float, float]:
    ends = list(setting) if _is_list(setting) else []
    if len(ends) == 2 and all(isinstance(end, Real | None) for end in ends):
        low = -math.inf if ends[0] is None else float(ends[0])
        high = math.inf if ends[1] is None else float(ends[1])
        if low <= high:
            return low, high
    raise ValueError(
        f"bounds for the numeric column {column.name!r} must be (low, high), with low "
        f"<= high and None for no limit; got {setting!r}."
    )


def _sign(column: Column, setting: Any) -> float:
    if isinstance(setting, bool) or not isinstance(setting, Real) or abs(setting) != 1:
        raise ValueError(
            f"direction for {column.name!r} must be +1 or -1; got {setting!r}."
        )
    return float(setting)


def _representable(limits: Array, dtype: str) -> Array:
    """Return the least numbers, no lower than these, that a dtype can hold."""
    for narrow in (np.float16, np.float32):
        if dtype.lower().startswith(narrow.__name__):
            with np.errstate(over="ignore"):
                near = limits.astype(narrow)
                limits = np.where(near < limits, np.nextafter(near, np.inf), near)
    return limits
