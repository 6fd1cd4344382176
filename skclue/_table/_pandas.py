"""pandas DataFrames as tables."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._typing import Array, State
from ._container import (
    Edit,
    Table,
    as_decimals,
    describe_objects,
    fit_digits,
    merged,
    wider_dtype,
    with_nan,
)

_NULLABLE = {"int64": "Int64", "float64": "Float64", "object": "object"}
# Up to here, making a column of text anew is quicker than writing to one.
_FEW_ROWS = 1000


class PandasTable(Table):
    """A pandas DataFrame."""

    library = "pandas"
    names: list[Hashable]

    def __init__(self, native: pd.DataFrame) -> None:
        super().__init__(native)
        self.names = native.columns.tolist()
        self._dtypes = native.dtypes.tolist()

    @property
    def own_index(self) -> pd.Index:
        return self.native.index

    @cached_property
    def _arrays(self) -> list[Any]:
        """The columns, which pandas is slow to hand out one by one."""
        return [
            column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
            for _, column in self.native.items()
        ]

    def has_category_dtype(self, j: int) -> bool:
        is_dictionary = _arrow_type(dtype := self._dtypes[j]).startswith("dictionary")
        return is_dictionary or isinstance(dtype, pd.CategoricalDtype)

    def cells(self, j: int) -> Array:
        if isinstance(array := self._arrays[j], np.ndarray):
            return array
        if isinstance(array, pd.Categorical):
            levels = np.fromiter([*array.categories.tolist(), np.nan], dtype=object)
            return levels[array.codes]
        if _arrow_type(self._dtypes[j]) == "string_view":
            raise TypeError(
                f"Column {self.names[j]!r} has Arrow's type string_view, from which "
                "pandas cannot pick rows. Convert it with astype('string')."
            )
        return np.asarray(array.astype(object))

    def describe_dtype(self, j: int) -> State:
        dtype = self._dtypes[j]
        if isinstance(dtype, pd.CategoricalDtype):
            levels = dtype.categories.tolist()
            return {"name": "category", "levels": levels, "ordered": dtype.ordered}
        if _numpy_dtype(dtype).kind == "O":
            return describe_objects(self.cells(j))
        if isinstance(dtype, pd.SparseDtype):  # pandas cannot parse all of its names.
            return {
                "name": dtype.subtype.name,
                "fill": np.asarray(dtype.fill_value).item(),
            }
        return {"name": str(dtype)}

    def take(self, rows: Array) -> pd.DataFrame:
        return self.native.take(rows)

    def emptied(self, columns: Sequence[int]) -> Table:
        frame = self.native.copy()
        for j in columns:
            frame.isetitem(j, np.full(self.n_rows, np.nan))
        return PandasTable(frame)

    def cast(self, dtypes: Mapping[int, State]) -> pd.DataFrame:
        frame = self.native.copy()
        for j, dtype in dtypes.items():
            column = self.build("pandas", [0], [dtype], [self.cells(j)])[0]
            frame.isetitem(j, column.set_axis(frame.index))
        return frame

    def edit(
        self,
        edits: Mapping[int, Edit],
        *,
        exact: bool = False,
        rows: Array | None = None,
    ) -> pd.DataFrame:
        if rows is None:
            edited, rows = self.native.copy(), np.arange(self.n_rows)
        elif len(rows) > self.n_rows:
            edited = self.native.take(rows)
        else:  # Convert no more cells than needed. And `take` may share all the rows.
            return PandasTable(self.native.take(rows)).edit(edits, exact=exact)
        for j, (at, cells) in edits.items():
            if isinstance(old := self._arrays[j], pd.Categorical):
                codes = old.codes[rows].astype(np.intp)
                codes[at], dtype = _codes(cells, old.dtype)
                array = pd.Categorical.from_codes(codes, dtype=dtype, validate=False)
            elif (dtype := _dtype_for(old.dtype, cells, exact=exact)) == "object":
                # With the dtype spelt out, pandas infers nothing from objects.
                array = with_nan(merged(self.cells(j)[rows], at, cells))
                array = pd.Series(array, index=edited.index, dtype=dtype)
            elif isinstance(dtype, pd.SparseDtype | pd.ArrowDtype) or (
                isinstance(dtype, pd.StringDtype) and len(rows) <= _FEW_ROWS
            ):
                # These cannot be written to, or not without a look at the old cells.
                array = _array(merged(self.cells(j)[rows], at, cells), dtype)
            elif isinstance(dtype, np.dtype):
                array = self.cells(j)[rows].astype(dtype, copy=False)
                array[at] = with_nan(cells)
            else:
                array = old.take(rows).astype(dtype, copy=False)
                array[at] = _array(cells, dtype)
            edited.isetitem(j, array)
        return edited

    @staticmethod
    def build(
        library: str,
        names: Sequence[Hashable],
        dtypes: Sequence[State],
        columns: Sequence[Array],
    ) -> pd.DataFrame:
        series = [
            pd.Series(cells, dtype=_dtype_for(_restore_dtype(dtype), cells))
            for dtype, cells in zip(dtypes, columns, strict=True)
        ]
        return pd.DataFrame(dict(zip(names, series, strict=True)))


def _codes(cells: Array, dtype: pd.CategoricalDtype) -> tuple[Array, Any]:
    """Return the cells' codes, and the dtype with any categories that it lacked."""
    codes = {level: code for code, level in enumerate(dtype.categories.tolist())}
    positions, distinct = pd.factorize(cells)
    found = [codes.setdefault(cell, len(codes)) for cell in distinct]
    if len(codes) > len(dtype.categories):
        dtype = pd.CategoricalDtype(list(codes), dtype.ordered)
    return np.array([*found, -1])[positions], dtype


def _array(cells: Array, dtype: Any) -> Any:
    is_decimal = _arrow_type(dtype).startswith("decimal")
    return pd.array(as_decimals(cells) if is_decimal else with_nan(cells), dtype=dtype)


def _arrow_type(dtype: Any) -> str:
    return str(getattr(dtype, "pyarrow_dtype", ""))


def _restore_dtype(description: State) -> Any:
    if description["name"] == "category":
        return pd.CategoricalDtype(description["levels"], description["ordered"])
    if "fill" in description:
        return pd.SparseDtype(description["name"], description["fill"])
    return pd.api.types.pandas_dtype(description["name"])


def _numpy_dtype(dtype: Any) -> np.dtype[Any]:
    """Return the NumPy dtype that holds the same values as a pandas one."""
    if isinstance(dtype, pd.StringDtype):
        return np.dtype(str)
    if isinstance(dtype, pd.SparseDtype):
        return dtype.subtype
    return getattr(dtype, "numpy_dtype", dtype)


def _dtype_for(dtype: Any, cells: Array, *, exact: bool = False) -> Any:
    """Return ``dtype``, widened if it cannot hold ``cells``."""
    if isinstance(dtype, pd.CategoricalDtype):
        return _codes(cells, dtype)[1]
    if not isinstance(dtype, np.dtype | pd.SparseDtype):  # It is nullable.
        cells = cells[~pd.isna(cells)]
    if not len(cells):
        return dtype
    if _arrow_type(dtype) == "null":
        return pd.Series(cells.tolist()).convert_dtypes(dtype_backend="pyarrow").dtype
    if _arrow_type(dtype).startswith("decimal"):
        digits = dtype.pyarrow_dtype.precision, dtype.pyarrow_dtype.scale
        return dtype if fit_digits(cells, *digits) else "Float64"
    if (wider := wider_dtype(_numpy_dtype(dtype), cells, exact=exact)) is None:
        return dtype
    return (
        wider if isinstance(dtype, np.dtype | pd.SparseDtype) else _NULLABLE[wider.name]
    )
