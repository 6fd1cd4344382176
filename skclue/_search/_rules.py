"""Turn the changes that a search chooses into rows that could exist.

A search proposes *leads*: rows with just the cells that it means to change. Here they
are put on their columns' grids, and other cells follow, to keep the ties that `fit`
found and the user's own.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from .._models import differ
from .._table import (
    Draft,
    Schema,
    Table,
    Tie,
    Ties,
    by_label,
    quietly,
    select_columns,
)
from .._typing import Array, TableLike
from ._constraints import CellBounds

Function = Callable[[TableLike], Any]
# Of the grid's spacing: a smaller move is single precision's rounding error.
_SAME = 1e-2


def check_functions(
    names: list[Hashable], derived: Any, valid: Any
) -> dict[int, Function]:
    """Check ``derived`` and ``valid``, and return the former by position."""
    if not (valid is None or callable(valid)):
        raise ValueError(
            f"valid must be a function from a table to a mask of rows; got {valid!r}."
        )
    derived = {} if derived is None else derived
    if not (isinstance(derived, Mapping) and all(map(callable, derived.values()))):
        raise ValueError(
            "derived must be a dict from a column to a function of the table; got "
            f"{derived!r}."
        )
    select = partial(select_columns, names_first=True)
    return {
        int(select([key], names, "derived").argmax()): function
        for key, function in derived.items()
    }


def reads(function: Function, table: Table, j: int) -> bool:
    """Tell whether one of the user's functions cannot do without a column."""
    try:
        with np.errstate(all="ignore"):
            whole, without = (
                pd.Series(_call("", function, rows.edit({})))
                for rows in (table, table.emptied([j]))
            )
    except Exception:
        return True
    return not whole.equals(without)


@dataclass(frozen=True)
class Rules:
    """All that a counterfactual must keep, beside the bounds on its cells."""

    ties: Ties
    derived: dict[int, Function]
    #: The columns that each of those reads.
    inputs: dict[int, list[int]]
    valid: Function | None

    @classmethod
    def of(
        cls,
        ties: Ties,
        derived: dict[int, Function],
        valid: Function | None,
        examples: Array,
    ) -> Self:
        """See what the functions read, by swapping cells among encoded examples."""
        schema, inputs = ties.schema, dict[int, list[int]]()
        if derived:
            values, n_columns = schema.decode(examples), len(schema.columns)
            is_swapped = np.eye(n_columns + 1, n_columns, dtype=bool)[:, None]
            probes = np.concatenate(np.where(is_swapped, values[::-1], values))
            for j, function in derived.items():
                cells = _derive(schema, j, function, schema.build(probes))
                *swapped, plain = np.nan_to_num(cells).reshape(n_columns + 1, -1)
                is_read = np.any(swapped != plain, axis=1)
                inputs[j] = [k for k in np.flatnonzero(is_read).tolist() if k != j]
        return cls(ties, derived, inputs, valid)

    def ties_for(self, table: Table, values: Array) -> Ties:
        """Return the ties, with the derived columns, for candidates of some rows."""
        if not self.derived:
            return self.ties
        schema, write = self.ties.schema, partial(self._write, table, values)
        return self.ties.with_derived(
            {
                j: Derived(
                    [j, *self.inputs[j]],
                    partial(_derive, schema, j, function),
                    write,
                    _derive(schema, j, function, table.edit({})),
                )
                for j, function in self.derived.items()
            }
        )

    def repairer(self, table: Table, values: Array, bounds: CellBounds) -> "Repairer":
        """Return what completes the leads for some rows."""
        valid = None if self.valid is None else partial(self._accepts, table, values)
        ties = self.ties_for(table, values)
        low = np.fmax(ties.grid.at_least(bounds.low), ties.limits[0])
        high = np.fmin(ties.grid.at_most(bounds.high), ties.limits[1])
        narrowed = CellBounds(bounds.free & (low <= high), low, high, bounds.allowed)
        return Repairer(ties, values, narrowed, valid)

    def _write(
        self, table: Table, values: Array, new: Array, row_ids: Array
    ) -> TableLike:
        is_changed = (new != values[row_ids]) & ~np.isnan(new)
        return self.ties.schema.write(table, new, is_changed, rows=row_ids)

    def _accepts(
        self, table: Table, values: Array, new: Array, row_ids: Array
    ) -> Array:
        assert self.valid is not None
        mask = _call("valid", self.valid, self._write(table, values, new, row_ids))
        known = mask[~pd.isna(mask)]
        if pd.api.types.infer_dtype(known) not in {"boolean", "empty"}:
            raise ValueError(
                f"valid must return True or False for each row; got {known[0]!r}."
            )
        # A nullable dtype has no answer where a cell is missing, which breaks no rule.
        return np.where(pd.isna(mask), True, mask).astype(bool)


class Completed(NamedTuple):
    """The values of completed leads."""

    values: Array
    follows: Array
    #: Whether a row keeps every tie, and the user accepts it.
    is_possible: Array


@dataclass(frozen=True)
class Repairer:
    """Completes leads for some rows."""

    ties: Ties
    values: Array
    #: The user's, within the training range and on the columns' grids.
    bounds: CellBounds
    #: Takes values and their row_ids, and marks the rows that the user accepts.
    valid: Callable[[Array, Array], Array] | None = None

    @cached_property
    def search_bounds(self) -> CellBounds:
        """The bounds, less what is left to follow."""
        allowed = self.bounds.allowed.copy()
        allowed[:, self.ties.redundant_levels] = False
        return replace(self.bounds.without(self._followers), allowed=allowed)

    def through_followers(self, importances: Array) -> Array:
        """Hand the importances of cells that can only follow to their leads."""
        owed = importances * self._followers
        # `influence` takes the square of the columns.
        return owed @ self.ties.influence if owed.any() else owed

    def complete(
        self, leads: Array, row_ids: Array, nudged: Array | None = None
    ) -> Completed:
        """Complete leads of the rows at ``row_ids``, from any ``nudged`` cells."""
        old, ties, bounds = self.values[row_ids], self.ties, self.bounds.take(row_ids)
        led = ties.grid.nearest(leads).clip(bounds.low, bounds.high)
        is_led = (leads != old) & (np.abs(led - old) > _SAME * ties.grid.spacing)
        new = np.where(is_led, led, old)
        if nudged is not None:
            within = ties.grid.nearest(nudged).clip(bounds.low, bounds.high)
            new = np.where(differ(nudged, leads), within, new)
        limits = bounds.free & ~is_led, bounds.low, bounds.high, bounds.allowed
        draft = Draft(
            old, new, *limits, ties.schema, ties.grid, row_ids, stops_at_failure=True
        )
        is_possible = ties.repair(draft).sum(axis=1) == 0
        if self.valid is not None and len(new):
            is_possible &= self.valid(new, row_ids)
        return Completed(new, (new != old) & ~np.isnan(old) & ~is_led, is_possible)

    @cached_property
    def _followers(self) -> Array:
        return self.ties.followers(self.values)


@dataclass(frozen=True)
class Derived(Tie):
    """A column that is worked out anew wherever its function gives something new."""

    #: That column, and those that the function was seen to read.
    columns: list[int]
    derive: Callable[[TableLike], Array]
    write: Callable[[Array, Array], TableLike]
    #: What the function gives for the rows being explained.
    before: Array

    reads_all = True

    def repair(self, draft: Draft) -> Array:
        j, cells = self.columns[0], draft.new[:, self.columns[0]]
        after = self.derive(self.write(draft.new, draft.row_ids))
        before = self.before[draft.row_ids]
        is_same = (after == before) | (np.isnan(after) & np.isnan(before))
        due = np.where(is_same, draft.old[:, j], after)
        # Its steps and range are the function's business, but the user's bounds hold.
        fits = (draft.low[:, j] <= due) & (due <= draft.high[:, j])
        np.copyto(cells, due, where=fits & draft.movable[:, j])
        return (cells != due) & ~np.isnan(cells)

    def mark_followers(self, values: Array, followers: Array) -> None:
        followers[:, self.columns[0]] = True

    def causes(self) -> Iterator[tuple[int, int, float]]:
        column, *inputs = self.columns
        for j in inputs:
            yield column, j, len(inputs) ** -0.5


def _derive(schema: Schema, j: int, function: Function, table: TableLike) -> Array:
    """Return the values of a derived column; NaN for what it cannot hold."""
    column = schema.columns[j]
    with np.errstate(all="ignore"), quietly():
        cells = _call(f"derived[{column.name!r}]", function, table)
        if cells.dtype.kind == "f":
            cells = np.where(np.isinf(cells), np.nan, cells)
        return column.read(cells)[0]


def _call(name: str, function: Function, table: TableLike) -> Array:
    n_rows = len(table)
    try:
        result = np.asarray(by_label(function, table))
    except Exception as error:
        error.add_note(f"Raised by {name}, which must take a table of many rows.")
        raise
    if result.shape != (n_rows,):
        raise ValueError(
            f"{name} must return one item for each row, but gave the shape "
            f"{result.shape} for {n_rows:,} rows."
        )
    return result
