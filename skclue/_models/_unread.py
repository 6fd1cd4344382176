"""Find the columns that a fitted estimator's transformers drop, by permuting them."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from .._table import Table, as_table, wrap
from .._typing import Array, TableLike
from ._estimators import flatten, model_inputs, parts_within

# Fewer rows may all share a bin, or have levels that an encoder takes for one.
_MIN_ROWS = 30
_ROWS_PER_COLUMN, _MAX_CELLS = 8, 2**22


def unread_columns(estimator: Any, X: TableLike) -> list[int]:
    """Return the positions of the columns that reach no model within the estimator.

    A column counts as read wherever these rows cannot show that it is not.
    """
    if not _has_transformer(estimator):
        return []
    try:
        table = as_table(X)
    except (TypeError, ValueError):  # Sparse, or no table at all, such as documents.
        return []
    unread = _without_effect(estimator, table, _permuted, _screen(estimator, table))
    # Where a permutation says little, the transformers must do without the column.
    unsure = [j for j in unread if table.n_rows < _MIN_ROWS or _is_constant(table, j)]
    spare = _without_effect(estimator, table, _removed, unsure) if table.names else []
    return sorted(set(unread) - set(unsure) | set(spare))


def check_unread(
    refusals: dict[int, Exception], estimator: Any, table: Table, advice: str
) -> None:
    """Raise the error of a column that skclue cannot use, if the model reads it."""
    unread = _without_effect(estimator, table, _permuted, list(refusals))
    for j, refusal in refusals.items():
        if j not in unread:
            refusal.add_note(advice)
            raise refusal


def rows_differ(first: TableLike, second: TableLike) -> Array:
    """Mark the rows in which two tables differ. Missing cells equal each other."""
    if sparse.issparse(first):
        a, b = (sparse.csr_array(X, copy=True) for X in (first, second))
        a.data, b.data = (np.nan_to_num(X.data, nan=np.inf) for X in (a, b))
        return (a != b).sum(axis=1) > 0
    a, b = (pd.DataFrame(np.asarray(X)) for X in (first, second))
    return ((a != b) & ~(a.isna() & b.isna())).any(axis=1).to_numpy()


def _without_effect(
    estimator: Any,
    table: Table,
    change: Callable[[Table, list[int]], TableLike],
    columns: list[int],
) -> list[int]:
    """Change some columns all at once, and halves of them if that has an effect."""
    own = _inputs(estimator, table.native) if columns else []

    def search(some: list[int]) -> list[int]:
        with suppress(Exception):  # Whatever refuses the change has read it.
            if not (some and _changed(own, estimator, change(table, some)).any()):
                return some
        half = len(some) // 2
        return search(some[:half]) + search(some[half:]) if half else []

    return search(columns)


def _screen(estimator: Any, table: Table) -> list[int]:
    """Try each column in a few rows, many in one call; return those with no effect."""
    columns, rng = np.arange(table.n_columns), np.random.default_rng(0)
    size = max(1, _MAX_CELLS // (_ROWS_PER_COLUMN * table.n_columns))
    is_read = np.zeros(table.n_columns, dtype=bool)
    for group in np.split(columns, columns[size::size]):
        tried = group.repeat(_ROWS_PER_COLUMN)
        rows, others = rng.integers(table.n_rows, size=(2, len(tried)))
        donors = {j: np.where(tried == j, others, rows) for j in group.tolist()}
        with suppress(Exception):  # A transformer may refuse rows that are mixed.
            own = _inputs(estimator, table.take(rows))
            is_read[tried[_changed(own, estimator, _mix(table, rows, donors))]] = True
    return columns[~is_read].tolist()


def _has_transformer(estimator: Any) -> bool:
    *steps, last = flatten(estimator)
    return bool(steps) or any(map(_has_transformer, parts_within(last.estimator)))


def _inputs(estimator: Any, X: TableLike) -> list[TableLike]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Encoders complain of unseen levels.
        return [rows for _, rows in model_inputs(estimator, X)]


def _changed(own: list[TableLike], estimator: Any, X: TableLike) -> Array:
    pairs = zip(own, _inputs(estimator, X), strict=True)
    return np.any([rows_differ(*pair) for pair in pairs], axis=0)


def _permuted(table: Table, columns: list[int]) -> TableLike:
    """Move every cell of some columns, and so also a level that occurs once."""
    rng = np.random.default_rng(0)
    orders = {j: rng.permutation(table.n_rows) for j in columns}
    donors = {j: np.roll(order, 1)[order.argsort()] for j, order in orders.items()}
    return _mix(table, np.arange(table.n_rows), donors)


def _removed(table: Table, columns: list[int]) -> TableLike:
    if isinstance(X := table.native, pd.DataFrame):
        return X.drop(columns=X.columns[columns])
    return nw.from_native(X).drop([str(table.labels[j]) for j in columns]).to_native()


def _mix(table: Table, rows: Array, donors: dict[int, Array]) -> TableLike:
    """Take some rows, with some columns' cells from other rows, in the same dtypes."""
    X, mixed = table.native, table.take(rows)
    for j, others in donors.items():
        if isinstance(X, np.ndarray):
            mixed[:, j] = X[others, j]
        elif isinstance(X, pd.DataFrame):
            mixed.isetitem(j, X.iloc[:, j].take(others).set_axis(mixed.index))
        else:
            name = str(table.labels[j])
            column = wrap(nw.from_native(X).select(name).to_native()).take(others)
            frame = nw.from_native(mixed).with_columns(nw.from_native(column)[name])
            mixed = frame.to_native()
    return mixed


def _is_constant(table: Table, j: int) -> bool:
    try:
        return len(pd.unique(table.cells(j))) == 1
    except TypeError:  # Lists have no hash.
        return len(set(map(str, table.cells(j)))) == 1
