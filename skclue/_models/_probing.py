"""Find out, by trying, what a fitted pipeline makes of each raw column.

Watching behaviour serves every transformer, whatever its class or nesting.
"""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer

from .._table import NumericColumn, Schema, Table, as_table
from .._typing import Array, TableLike
from ._estimators import flatten
from ._model import Model
from ._unread import rows_differ

_N_PROBES, _MAX_CELLS = 64, 2**22
# In standard deviations: small, yet well above single precision's rounding error.
_NUDGE = 1e-4
# A few nudges may happen to cross a jump; a slope shows in more.
_MAX_CROSSINGS = 2
# Irrational, so that probes miss whole numbers and the edges of bins.
_OFFSET = 2**-0.5


@dataclass(frozen=True)
class Findings:
    """How the last step's inputs depend on the raw columns, given by position."""

    #: Their numbers are codes for categories, and those in between mean nothing.
    codes: list[int]
    #: In jumps, which hide a network's gradient; each with the step responsible.
    flat: list[tuple[int, str]]


def probe(model: Model, schema: Schema, table: Table, values: Array) -> Findings:
    """Try other values in each numeric column of the training table, one at a time."""
    findings = Findings([], [])
    if not model.steps:
        return findings
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Encoders complain of made-up values.
        numbers = np.flatnonzero(~(schema.constant | schema.categorical))
        followed = _clearly_followed(model, schema, table, values, numbers)
        for j in np.setdiff1d(numbers, followed).tolist():
            column_probe = _ColumnProbe.of(model, schema, table, values, j)
            if (use := column_probe.use()) == "codes":
                findings.codes.append(j)
            elif use == "flat" and model.is_network:
                findings.flat.append((j, column_probe.culprit()))
    return findings


def _clearly_followed(
    model: Model, schema: Schema, table: Table, values: Array, columns: Array
) -> list[int]:
    """Return the columns that pass a short probe, which tries many in one call."""
    n_each = _MAX_CROSSINGS + 1
    if not len(columns):
        return []
    if len(columns) * n_each * table.n_columns <= _MAX_CELLS:
        probes = [
            _ColumnProbe.of(model, schema, table, values, j, n_each) for j in columns
        ]
        rows = as_table(table.take(np.concatenate([p.positions for p in probes])))
        where = columns.repeat(n_each)[:, None] == np.arange(table.n_columns)
        try:
            first, second = (
                model.inputs(
                    schema.write(
                        rows,
                        np.broadcast_to(cells[:, None], where.shape),
                        where,
                        exact=True,
                    )
                )
                for cells in np.hstack([p.unseen_numbers() for p in probes])
            )
            return columns[
                rows_differ(first, second).reshape(-1, n_each).all(axis=1)
            ].tolist()
        except ValueError:  # An encoder refuses what it has not seen.
            pass
    halves = np.array_split(columns, 2) if len(columns) > 1 else []
    return [
        j
        for half in halves
        for j in _clearly_followed(model, schema, table, values, half)
    ]


@dataclass(frozen=True)
class _ColumnProbe:
    """Training rows that span the values of column ``j``."""

    model: Model
    schema: Schema
    j: int
    table: Table
    positions: Array
    #: Each row's own value, and the one next to it among those of the column.
    own: Array
    neighbour: Array

    @classmethod
    def of(
        cls,
        model: Model,
        schema: Schema,
        table: Table,
        values: Array,
        j: int,
        n_rows: int = _N_PROBES,
    ) -> Self:
        known = np.flatnonzero(~np.isnan(values[:, j]))
        distinct, first = np.unique(values[known, j], return_index=True)
        ranks = np.linspace(0, len(distinct) - 1, n_rows).round().astype(np.intp)
        beside = np.where(ranks + 1 < len(distinct), ranks + 1, ranks - 1)
        positions = known[first[ranks]]
        return cls(
            model, schema, j, table, positions, distinct[ranks], distinct[beside]
        )

    @cached_property
    def rows(self) -> Table:
        return as_table(self.table.take(self.positions))

    def use(self) -> Literal["followed", "ignored", "codes", "flat"]:
        """Tell how the column reaches the last step; see `Findings`."""
        at_own = self._encode(self.own)
        between, nudged = self.unseen_numbers()
        try:
            at_between = self._encode(between)
        except ValueError:  # An encoder refuses what it has not seen.
            return "codes"
        if _n_different(at_between, self._encode(nudged)) > _MAX_CROSSINGS:
            return "followed"
        if not self._matters(at_own):
            return "ignored"
        unseen_are_alike = not _n_different(at_between, self._encode(between[::-1]))
        stand_apart = _n_different(at_between, at_own) >= _N_PROBES // 2
        if unseen_are_alike and stand_apart:
            return "codes"
        return "followed" if self._follows_whole_steps(at_own) else "flat"

    def culprit(self) -> str:
        """Name the first step after which a nudge has left no trace."""
        tables = [self._table(cells) for cells in self.unseen_numbers()]
        for step in self.model.steps:
            before, tables = tables[0], [step.estimator.transform(X) for X in tables]
            if _n_different(*tables) <= _MAX_CROSSINGS:
                return f"{step}{self._branches(step.estimator, before)}"
        return "at the end"

    def _matters(self, at_own: Array) -> bool:
        """Tell whether swapping values between the rows changes anything."""
        swaps = (self.own[::-1], self.neighbour)
        return any(_n_different(at_own, self._encode(cells)) for cells in swaps)

    def _follows_whole_steps(self, at_own: Array) -> bool:
        """Tell whether steps of 1, which the search takes in a whole column, count."""
        column = self.schema.columns[self.j]
        if not (isinstance(column, NumericColumn) and column.whole):
            return False
        stepped = self._encode(self.own + np.sign(self.neighbour - self.own))
        return _n_different(at_own, stepped) > _N_PROBES // 2

    def unseen_numbers(self) -> tuple[Array, Array]:
        """Return numbers between those of the column, and the same after a nudge."""
        column = self.schema.columns[self.j]
        assert isinstance(column, NumericColumn)
        between = self.own + _OFFSET * (self.neighbour - self.own)
        inwards = np.sign(column.centre - between)
        return between, between + inwards * _NUDGE * column.scale

    def _table(self, cells: Array) -> TableLike:
        where = np.zeros((_N_PROBES, self.rows.n_columns), dtype=bool)
        where[:, self.j] = True
        values = np.broadcast_to(cells[:, None], where.shape)
        return self.schema.write(self.rows, values, where, exact=True)

    def _encode(self, cells: Array) -> Array:
        return self.model.inputs(self._table(cells))

    def _branches(self, transformer: object, X: TableLike) -> str:
        """Name the branches of a ColumnTransformer that take the column."""
        labels, name = as_table(X).labels, self.schema.names[self.j]
        if not isinstance(transformer, ColumnTransformer) or name not in labels:
            return ""
        inside = [
            str(step)
            for branch, estimator, columns in transformer.transformers_
            if name in _selected(columns, labels) and estimator != "drop"
            for step in flatten(estimator, branch)
        ]
        return f", through {' and '.join(inside)}," if inside else ""


def _selected(columns: Any, labels: list[Hashable]) -> list[Hashable]:
    """Resolve a ColumnTransformer's choice of columns to their labels."""
    series = pd.Series(labels, index=labels)
    ends = (
        [columns.start, columns.stop]
        if isinstance(columns, slice)
        else np.ravel(columns)
    )
    by_name = any(isinstance(end, str) for end in ends)
    return list(np.ravel((series.loc if by_name else series.iloc)[columns]))


def _n_different(first: TableLike, second: TableLike) -> int:
    return int(rows_differ(first, second).sum())
