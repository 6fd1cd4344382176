"""polars' and Arrow's tables, and any other frame that narwhals reads."""

from collections.abc import Hashable, Mapping, Sequence
from importlib import import_module
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from .._typing import Array, State, TableLike
from ._container import Edit, Table, as_decimals, fit_digits, merged, wider_dtype

_WIDER = {"int64": nw.Int64, "float64": nw.Float64, "object": nw.Unknown}


class NarwhalsTable(Table):
    """A frame of any library but pandas, which needs a class of its own."""

    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        super().__init__(frame.to_native())
        self.library, self.names = str(frame.implementation), list(frame.columns)
        self._frame = frame

    @property
    def own_index(self) -> pd.Index | None:
        return nw.maybe_get_index(self._frame)

    def has_category_dtype(self, j: int) -> bool:
        return isinstance(self._column(j).dtype, nw.Categorical | nw.Enum)

    def cells(self, j: int) -> Array:
        dtype = (column := self._column(j)).dtype
        if _numpy_dtype(dtype).kind in ("f" if column.null_count() else "iuf"):
            return column.to_numpy()
        return np.fromiter(column.to_list(), dtype=object, count=self.n_rows)

    def describe_dtype(self, j: int) -> State:
        dtype = self._column(j).dtype
        if isinstance(dtype, nw.Enum):
            return {"name": "Enum", "levels": list(dtype.categories), "ordered": True}
        if isinstance(dtype, nw.Decimal):
            return {"name": "Decimal", "digits": [dtype.precision, dtype.scale]}
        return {"name": type(dtype).__name__} | _details(self._column(j).to_native())

    def take(self, rows: Array) -> TableLike:
        if self.library != "pyarrow":
            return self._frame[rows].to_native()
        # Arrow cannot pick rows from its view types.
        pa, own = import_module("pyarrow"), self.native.schema
        fields = [
            f.with_type(pa.large_string()) if f.type == "string_view" else f
            for f in own
        ]
        return self.native.cast(pa.schema(fields)).take(rows).cast(own)

    def emptied(self, columns: Sequence[int]) -> Table:
        nothing = nw.lit(None, nw.Float64)
        names = (self._frame.columns[j] for j in columns)
        return NarwhalsTable(self._frame.with_columns(map(nothing.alias, names)))

    def cast(self, dtypes: Mapping[int, State]) -> TableLike:
        columns = (
            _described(str(self.labels[j]), self.cells(j), dtype, self.library)
            for j, dtype in dtypes.items()
        )
        return self._frame.with_columns(columns).to_native()

    def edit(
        self,
        edits: Mapping[int, Edit],
        *,
        exact: bool = False,
        rows: Array | None = None,
    ) -> TableLike:
        if rows is not None:
            taken = NarwhalsTable(nw.from_native(self.take(rows), eager_only=True))
            return taken.edit(edits, exact=exact)
        columns = []
        for j, (at, cells) in edits.items():
            old, whole = self._column(j), merged(self.cells(j), at, cells)
            dtype = _dtype_for(old.dtype, cells, exact=exact)
            new = _series(old.name, whole, dtype, self.library)
            if (
                self.library in {"polars", "pyarrow"}
                and dtype == old.dtype != nw.Unknown
            ):
                # narwhals has one dtype for several kinds of text, or of categories.
                own = old.to_native()
                new = _cast(new, own.type if self.library == "pyarrow" else own.dtype)
            columns.append(new)
        return self._frame.with_columns(columns).clone().to_native()

    @staticmethod
    def build(
        library: str,
        names: Sequence[Hashable],
        dtypes: Sequence[State],
        columns: Sequence[Array],
    ) -> TableLike:
        series = (
            _described(str(name), cells, dtype, library)
            for name, dtype, cells in zip(names, dtypes, columns, strict=True)
        )
        return nw.from_dict({column.name: column for column in series}).to_native()

    def _column(self, j: int) -> nw.Series[Any]:
        return self._frame.get_column(str(self.labels[j]))


def _details(column: Any) -> State:
    """Describe what narwhals does not know of a polars or Arrow column's dtype."""
    if str(text := getattr(column, "type", "")) in {"large_string", "string_view"}:
        return {"text": str(text)}
    if (scope := getattr(getattr(column, "dtype", None), "categories", None)) is None:
        return {}
    return {"categories": [scope.name(), scope.namespace(), str(scope.physical())]}


def _described(name: str, cells: Array, dtype: State, library: str) -> nw.Series[Any]:
    """Make a column in a dtype that `Table.describe_dtype` has described."""
    column = _series(name, cells, _dtype_for(_restore_dtype(dtype), cells), library)
    if "text" in dtype:
        return _cast(column, dtype["text"])
    if "categories" in dtype and column.dtype == nw.Categorical:
        pl, (*names, physical) = import_module("polars"), dtype["categories"]
        return _cast(
            column, pl.Categorical(pl.Categories(*names, getattr(pl, physical)))
        )
    return column


def _cast(column: nw.Series[Any], native_dtype: Any) -> nw.Series[Any]:
    native = column.to_native().cast(native_dtype)
    return nw.from_native(native, series_only=True).alias(column.name)


def _restore_dtype(description: State) -> nw.dtypes.DType:
    if description["name"] == "Enum":
        return nw.Enum(description["levels"])
    return getattr(nw, description["name"], nw.Unknown)(*description.get("digits", ()))


def _numpy_dtype(dtype: nw.dtypes.DType) -> np.dtype[Any]:
    """Return the NumPy dtype that holds the same values."""
    name = type(dtype).__name__.lower()
    if (dtype.is_integer() or dtype.is_float()) and not name.endswith("128"):
        return np.dtype(name)
    return np.dtype({"boolean": bool, "string": str}.get(name, object))


def _dtype_for(dtype: nw.dtypes.DType, cells: Array, *, exact: bool = False) -> Any:
    """Return ``dtype``, widened if it cannot hold ``cells``; ``Unknown`` is any."""
    if not len(cells := cells[~pd.isna(cells)]) or dtype == nw.String:
        return dtype
    if isinstance(dtype, nw.Enum):
        return nw.Enum(dict.fromkeys([*dtype.categories, *map(str, cells)]))
    if isinstance(dtype, nw.Decimal):
        return (
            dtype if fit_digits(cells, dtype.precision, dtype.scale) else nw.Float64()
        )
    plain = (
        np.dtype(np.int64) if dtype in (nw.Int128, nw.UInt128) else _numpy_dtype(dtype)
    )
    wider = wider_dtype(plain, cells, exact=exact)
    return dtype if wider is None else _WIDER[wider.name]()


def _series(name: str, cells: Array, dtype: Any, library: Any) -> nw.Series[Any]:
    """Make a column, with nulls for the missing cells."""
    is_dictionary = library == "pyarrow" and dtype == nw.Categorical
    items, is_known = np.full(len(cells), None), ~pd.isna(cells)
    items[is_known] = (cells if is_dictionary else _coerced(cells, dtype))[is_known]
    if is_dictionary:  # Its levels may be numbers, which narwhals would make text.
        native = import_module("pyarrow").chunked_array([items.tolist()])
        return nw.from_native(native.dictionary_encode(), series_only=True).alias(name)
    known = None if dtype == nw.Unknown else dtype
    return nw.new_series(name, items.tolist(), known, backend=library)


def _coerced(cells: Array, dtype: nw.dtypes.DType) -> Array:
    """Give cells the Python type that a dtype insists on."""
    if isinstance(dtype, nw.Decimal):
        return as_decimals(cells)
    if dtype.is_float():
        return np.where(pd.isna(cells), np.nan, cells).astype(float)
    if dtype.is_integer():
        return np.fromiter(map(int, np.where(pd.isna(cells), 0, cells)), dtype=object)
    is_text = isinstance(dtype, nw.String | nw.Categorical | nw.Enum)
    return cells.astype(str) if is_text else cells
