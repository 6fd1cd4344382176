"""pandas DataFrames as tables."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._typing import Array, State
from ._container import Edit, Table, wider_dtype, with_nan

_NULLABLE = {"int64": "Int64", "float64": "Float64", "object": "object"}


class PandasTable(Table):
    """A pandas DataFrame."""

    library = "pandas"

    def __init__(self, native: pd.DataFrame) -> None:
        super().__init__(native)
        self.names = native.columns.tolist()
        self._dtypes = native.dtypes.tolist()

    @property
    def index(self) -> pd.Index:
        return self.native.index.to_flat_index()

    @cached_property
    def _columns(self) -> list[pd.Series]:
        return [column for _, column in self.native.items()]

    def has_category_dtype(self, j: int) -> bool:
        return isinstance(self._dtypes[j], pd.CategoricalDtype)

    def cells(self, j: int) -> Array:
        if isinstance(self._dtypes[j], np.dtype):
            return self._columns[j].to_numpy()
        return self._columns[j].array.astype(object)

    def describe_dtype(self, j: int) -> State:
        dtype = self._dtypes[j]
        if isinstance(dtype, pd.CategoricalDtype):
            levels = dtype.categories.tolist()
            return {"name": "category", "levels": levels, "ordered": dtype.ordered}
        if _plain(dtype).kind == "O":
            return {"name": "object"}
        return {"name": str(dtype)}

    def take(self, rows: Array) -> pd.DataFrame:
        return self.native.take(rows)

    def emptied(self, columns: Sequence[int]) -> Table:
        frame = self.native.copy()
        for j in columns:
            frame.isetitem(j, np.full(self.n_rows, np.nan))
        return PandasTable(frame)

    def edit(self, edits: Mapping[int, Edit], *, exact: bool = False) -> pd.DataFrame:
        edited = self.native.copy()
        for j, (rows, cells) in edits.items():
            column = self._columns[j]
            is_sparse = isinstance(column.dtype, pd.SparseDtype)
            dense = column.sparse.to_dense() if is_sparse else column
            dtype = _dtype_for(dense.dtype, cells, exact=exact)
            array = dense.astype(dtype).array.copy()
            array[rows] = pd.array(with_nan(cells), dtype=dtype)
            if is_sparse and dtype == dense.dtype:
                dtype = column.dtype
            # With the dtype spelt out, pandas infers nothing from objects.
            edited.isetitem(j, pd.Series(array, index=edited.index, dtype=dtype))
        return edited

    @staticmethod
    def build(
        names: Sequence[Hashable], dtypes: Sequence[State], columns: Sequence[Array]
    ) -> pd.DataFrame:
        series = [
            pd.Series(cells, dtype=_dtype_for(_restore(dtype), cells))
            for dtype, cells in zip(dtypes, columns, strict=True)
        ]
        return pd.DataFrame(dict(zip(names, series, strict=True)))


def _restore(description: State) -> Any:
    if description["name"] == "category":
        return pd.CategoricalDtype(description["levels"], description["ordered"])
    return pd.api.types.pandas_dtype(description["name"])


def _plain(dtype: Any) -> np.dtype[Any]:
    """Return the NumPy dtype that holds the same values as a pandas one."""
    if isinstance(dtype, pd.StringDtype):
        return np.dtype(str)
    if isinstance(dtype, pd.SparseDtype):
        return dtype.subtype
    return getattr(dtype, "numpy_dtype", dtype)


def _dtype_for(dtype: Any, cells: Array, *, exact: bool = False) -> Any:
    """Return ``dtype``, widened if it cannot hold ``cells``."""
    if isinstance(dtype, pd.CategoricalDtype):
        levels = dtype.categories.tolist()
        new = [c for c in pd.unique(cells) if not pd.isna(c) and c not in levels]
        return pd.CategoricalDtype(levels + new, dtype.ordered) if new else dtype
    if not isinstance(dtype, np.dtype | pd.SparseDtype):  # It can hold any gap.
        cells = cells[~pd.isna(cells)]
    wider = wider_dtype(_plain(dtype), cells, exact=exact) if len(cells) else None
    if wider is None:
        return dtype
    return wider if isinstance(dtype, np.dtype) else _NULLABLE[wider.name]
