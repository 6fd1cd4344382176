"""Recognise the user's container, check its shape, and pair vectors with its rows."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from .._typing import Array, TableLike
from ._container import NumpyTable, Table
from ._names import listing, warn
from ._narwhals import NarwhalsTable
from ._pandas import PandasTable


def table_class(library: str) -> type[Table]:
    """Return the class that handles a library's tables."""
    return {"numpy": NumpyTable, "pandas": PandasTable}.get(library, NarwhalsTable)


def wrap(X: TableLike) -> Table:
    """Put an array or a frame behind the common interface, unless it is there."""
    if isinstance(X, Table):
        return X
    if isinstance(X, pd.DataFrame):
        return PandasTable(X)
    if isinstance(X, Mapping) and not sparse.issparse(X):
        raise ValueError(
            "X is a dict, but a table is required. Make a frame: pandas.DataFrame([X]) "
            "for one row, or pandas.DataFrame(X) for a dict of columns."
        )
    if hasattr(X, "__dask_graph__"):
        return wrap(X.compute())
    frame = nw.from_native(X, pass_through=True, allow_series=True)
    if isinstance(frame, nw.Series):
        raise ValueError(
            "X is a Series, but a table is required. Reshape your data: "
            "frame.iloc[[i]] gives one row, and frame[[name]] one column."
        )
    if isinstance(frame, nw.LazyFrame):
        if frame.implementation.is_polars():
            raise TypeError("X is a polars LazyFrame. Pass X.collect().")
        return wrap(frame.collect().to_native())  # As NumPy would, but with the names.
    if isinstance(frame, nw.DataFrame):
        return NarwhalsTable(frame)
    if hasattr(X, "__arrow_c_stream__") and hasattr(X, "column_names"):
        return NarwhalsTable(nw.from_arrow(X, backend="pyarrow"))
    return NumpyTable(_as_array(X))


def as_table(X: TableLike) -> Table:
    """Wrap the user's table, refusing one that is empty or ambiguous."""
    table = wrap(X)
    for count, unit in [(table.n_rows, "sample"), (table.n_columns, "feature")]:
        if count == 0:
            raise ValueError(
                f"X has 0 {unit}(s) (shape={table.native.shape}) while a minimum "
                "of 1 is required."
            )
    if repeated := [name for name, n in Counter(table.labels).items() if n > 1]:
        raise ValueError(
            f"X has duplicate column names: {listing(repeated)}. Rename or drop them."
        )
    return table


def _as_array(X: TableLike) -> Array:
    if sparse.issparse(X):
        raise TypeError(
            "X is a sparse matrix, but dense data is required. Pass X.toarray(). In a "
            "pipeline, set sparse_output=False on the OneHotEncoder that made it, or "
            "sparse_threshold=0 on the ColumnTransformer."
        )
    array = np.asarray(X)
    if array.dtype.kind in "ST" or (array.dtype.kind == "U" and array is not X):
        # In a list of rows, NumPy would turn the numbers beside text into text.
        array = np.asarray(X, dtype=object)
    if np.ma.is_masked(X):
        array = array.astype(float if array.dtype.kind in "iuf" else object)
        array[X.mask] = np.nan
    if array.ndim == 1 and len(array) and isinstance(array[0], Mapping):
        raise ValueError(
            "X is a list of dicts, but a table is required. Make a frame: "
            "pandas.DataFrame(X)."
        )
    if array.ndim != 2:
        check_array(array, dtype=None, ensure_all_finite=False)
    return array


def warn_if_reordered(name: str, vector: Any, labels: Any) -> None:
    """Warn if a Series has the rows' labels in another order."""
    own = getattr(vector, "index", None)
    if not (isinstance(own, pd.Index) and isinstance(labels, pd.Index)):
        return
    own, labels = own.to_flat_index(), labels.to_flat_index()
    if not own.equals(labels) and own.isin(labels).all() and labels.isin(own).all():
        warn(
            f"{name} has the rows' index labels in another order. It is paired with "
            f"them by position, not by label. To pair by label, reindex it first; to "
            "silence this, pass its to_numpy()."
        )


def by_label(function: Callable[[TableLike], Any], table: TableLike) -> Any:
    """Call a function of a table, and put a Series that it gives in the rows' order."""
    result = function(table)
    if not (isinstance(result, pd.Series) and isinstance(table, pd.DataFrame)):
        return result
    own, labels = result.index, table.index
    # pandas numbers a Series from 0 if it was made without labels.
    is_unlabelled = isinstance(own, pd.RangeIndex) and not isinstance(
        labels, pd.RangeIndex
    )
    if own.is_(labels) or is_unlabelled or len(own) != len(labels):
        return result
    codes = pd.Series(labels.to_flat_index().factorize(use_na_sentinel=False)[0])
    if codes.is_unique:
        return result.reindex(labels) if own.isin(labels).all() else result
    # Several candidates share a row's label, so ask about one of each at a time.
    turns = codes.groupby(codes.groupby(codes).cumcount()).indices.values()
    parts = [by_label(function, table.take(rows)) for rows in turns]
    return pd.concat(parts).iloc[np.concatenate([*turns]).argsort()]


def pick_rows(key: Any, labels: pd.Index) -> Array:
    """Return the positions that an integer, a slice, a list or a mask stands for."""
    if not isinstance(key, slice):
        if np.asarray(key).dtype == bool:
            warn_if_reordered("The mask", key, labels)
        key = np.asarray(key) if np.size(key) else slice(0)
    return np.asarray(np.arange(len(labels))[key])
