"""Find out, by trying, what a fitted pipeline makes of each raw column.

Watching behaviour serves every transformer, whatever its class or nesting.
"""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer

from .._table import NumericColumn, Schema, Table, as_table
from .._typing import Array, TableLike
from ._model import Model, flatten
from ._surfaces import NUDGE

_N_PROBES = 64
# A few nudges may happen to cross a jump; a slope shows in more.
_MAX_CROSSINGS = 2
# Irrational, so that probes miss whole numbers and the edges of bins.
_OFFSET = 2**-0.5


@dataclass(frozen=True)
class Findings:
    """How the network's inputs depend on the raw columns, given by position."""

    #: Not at all: they are dropped, or constant.
    ignored: list[int]
    #: Their numbers are codes for categories, and those in between mean nothing.
    codes: list[int]
    #: In jumps, with no gradient to follow; each with the step responsible.
    flat: list[tuple[int, str]]


def probe(model: Model, schema: Schema, table: Table, values: Array) -> Findings:
    """Try other values in each column of the training table, one at a time."""
    findings = Findings([], [], [])
    positions = np.arange(_N_PROBES) * table.n_rows // _N_PROBES
    rows = as_table(table.take(positions))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Encoders complain of made-up values.
        for j in range(table.n_columns):
            _ColumnProbe(model, schema, rows, j).examine(values[:, j], findings)
    return findings


@dataclass(frozen=True)
class _ColumnProbe:
    model: Model
    schema: Schema
    rows: Table
    j: int

    def examine(self, training_values: Array, findings: Findings) -> None:
        column = self.schema.columns[self.j]
        if column.constant:
            findings.ignored.append(self.j)
            return
        distinct = np.unique(training_values[~np.isnan(training_values)])
        spread = np.arange(_N_PROBES) * len(distinct) // _N_PROBES
        at_seen = self._encode(distinct[spread])
        # Every probed value against the last, so that both ends of the range count.
        responds = _n_different(at_seen, self._encode(distinct[[-1] * _N_PROBES])) > 0
        if not isinstance(column, NumericColumn):
            if not responds:
                findings.ignored.append(self.j)
            return

        # Between neighbouring values, so a long tail does not take all the probes.
        lower = spread.clip(max=len(distinct) - 2)
        between = distinct[lower] + _OFFSET * np.diff(distinct)[lower]
        nudged = between - np.sign(between - column.centre) * NUDGE * column.scale
        try:
            at_between = self._encode(between)
        except ValueError:  # An encoder refuses what it has not seen.
            findings.codes.append(self.j)
            return
        if _n_different(at_between, self._encode(nudged)) > _MAX_CROSSINGS:
            return
        if not responds:
            findings.ignored.append(self.j)
        elif (
            _n_different(at_between, self._encode(between[::-1])) == 0
            and _n_different(at_between, at_seen) >= _N_PROBES // 2
        ):  # All unseen numbers are alike, and unlike the seen ones.
            findings.codes.append(self.j)
        else:
            findings.flat.append((self.j, self._culprit(between, nudged)))

    def _table(self, cells: Array) -> TableLike:
        where = np.zeros((_N_PROBES, self.rows.n_columns), dtype=bool)
        where[:, self.j] = True
        values = np.broadcast_to(cells[:, None], where.shape)
        return self.schema.write(self.rows, values, where, exact=True)

    def _encode(self, cells: Array) -> Array:
        return self.model.encode(self._table(cells))

    def _culprit(self, cells: Array, nudged: Array) -> str:
        """Name the first step after which a nudge has left no trace."""
        tables = [self._table(cells), self._table(nudged)]
        for step in self.model.steps:
            before, tables = tables[0], [step.estimator.transform(X) for X in tables]
            if _n_different(*tables) <= _MAX_CROSSINGS:
                return f"{step}{self._branches(step.estimator, before)}"
        return type(self.model.network).__name__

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
    """Count the rows in which two tables differ. Missing cells equal each other."""
    a, b = (
        pd.DataFrame(X.toarray() if sparse.issparse(X) else np.asarray(X))
        for X in (first, second)
    )
    return int(((a != b) & ~(a.isna() & b.isna())).any(axis=1).sum())
