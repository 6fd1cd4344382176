"""One interface to a table of any library, and what a column's dtype can hold."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._typing import Array, State, TableLike
from ._columns import is_number


class Edit(NamedTuple):
    """New cells for some rows of one column."""

    rows: Array
    cells: Array


class Table(ABC):
    """A read-only view of the user's table; every change makes a copy."""

    library: str
    #: ``None`` for an array.
    names: list[Hashable] | None

    def __init__(self, native: TableLike) -> None:
        self.native = native
        self.n_rows: int = native.shape[0]
        self.n_columns: int = native.shape[1]
        #: The columns as `Schema.read` last knew them, and what it made of the cells.
        self.last_read: tuple[object, Array, list[str]] | None = None

    @cached_property
    def labels(self) -> list[Hashable]:
        """The columns' names, made up as scikit-learn does for an array."""
        return self.names or [f"x{j}" for j in range(self.n_columns)]

    @property
    def own_index(self) -> pd.Index | None:
        """The rows' labels, if the library has any."""
        return None

    @property
    def index(self) -> pd.Index:
        """The rows' labels, or their positions where there are none."""
        own = self.own_index
        return pd.RangeIndex(self.n_rows) if own is None else own.to_flat_index()

    def missing(self) -> Array:
        """Return the mask of empty cells."""
        return np.column_stack([pd.isna(self.cells(j)) for j in range(self.n_columns)])

    def thin(self, most: int) -> TableLike:
        """Return a copy of at most ``most`` rows, evenly spaced."""
        n_kept = min(self.n_rows, most)
        return self.take(np.arange(n_kept) * self.n_rows // n_kept)

    def has_category_dtype(self, j: int) -> bool:
        """Tell whether the dtype of column ``j`` declares it categorical."""
        return False

    def cast(self, dtypes: Mapping[int, State]) -> TableLike:
        """Return a copy with some columns in other dtypes, where their cells fit."""
        return self.native

    @abstractmethod
    def cells(self, j: int) -> Array:
        """Return column ``j`` as an array that must not be written to."""

    @abstractmethod
    def describe_dtype(self, j: int) -> State:
        """Describe the dtype of column ``j`` in built-in types, for `build`."""

    @abstractmethod
    def take(self, rows: Array) -> TableLike:
        """Return a copy of the rows at these positions."""

    @abstractmethod
    def emptied(self, columns: Sequence[int]) -> "Table":
        """Return a copy in which these columns are numbers that are all missing."""

    @abstractmethod
    def edit(
        self,
        edits: Mapping[int, Edit],
        *,
        exact: bool = False,
        rows: Array | None = None,
    ) -> TableLike:
        """Return a copy, or `take` some ``rows``, with some of its cells replaced.

        A column keeps its dtype unless that cannot hold the new cells. With
        ``exact``, floats narrower than 64 bits count as unable to.
        """

    @staticmethod
    @abstractmethod
    def build(
        library: str,
        names: Sequence[Hashable],
        dtypes: Sequence[State],
        columns: Sequence[Array],
    ) -> TableLike:
        """Make a table from its columns, in these dtypes where they fit."""


def with_nan(cells: Array) -> Array:
    """Write missing cells as NaN, which scikit-learn's transformers look for."""
    return np.where(pd.isna(cells), np.nan, cells) if cells.dtype == object else cells


def wider_dtype(
    dtype: np.dtype[Any], cells: Array, *, exact: bool = False
) -> np.dtype[Any] | None:
    """Return the dtype that a column needs to take ``cells``; None if its own does."""
    if dtype.kind == "O":
        return None
    if (is_missing := pd.isna(cells)).any():
        known = cells[~is_missing]
        wider = wider_dtype(dtype, known, exact=exact) if len(known) else None
        if (kind := (dtype if wider is None else wider).kind) in "fmM":
            return wider
        return np.dtype(np.float64 if kind in "iu" else object)
    content = pd.api.types.infer_dtype(cells, skipna=False)
    if (dtype.kind, content) in {("b", "boolean"), ("U", "string")}:
        return None
    numbers = content in {"integer", "floating", "mixed-integer-float"}
    if not numbers or dtype.kind not in "iuf":
        return np.dtype(np.float64 if numbers and dtype.kind == "b" else object)
    values = cells.astype(np.float64)
    if dtype.kind == "f":
        is_narrow = dtype.itemsize < 8
        is_due = is_narrow and (exact or np.any(np.abs(values) > np.finfo(dtype).max))
        return np.dtype(np.float64) if is_due else None
    if (values == np.rint(values)).all():
        for candidate in (dtype, np.dtype(np.int64)):
            limits = np.iinfo(candidate)
            if limits.min <= int(values.min()) and int(values.max()) <= limits.max:
                return None if candidate is dtype else candidate
    return np.dtype(np.float64)


def describe_objects(cells: Array) -> State:
    """Describe a column of objects, as `Table.describe_dtype`."""
    return {"name": "object", "is_decimal": _are_decimals(cells)}


def _are_decimals(cells: Array) -> bool:
    return cells.dtype == object and pd.api.types.infer_dtype(cells) == "decimal"


def merged(old: Array, rows: Array, new: Array) -> Array:
    """Return a column as objects, with some rows replaced; Decimals stay Decimals."""
    cells = old.astype(object)
    cells[rows] = as_decimals(new) if _are_decimals(old) else with_nan(new)
    return cells


def as_decimals(cells: Array) -> Array:
    """Convert floats to Decimals, without the digits that are only rounding error."""

    def convert(cell: Any) -> Any:
        if pd.isna(cell):
            return None
        return Decimal(f"{cell:.15g}") if isinstance(cell, float | int) else cell

    return np.fromiter(map(convert, cells.tolist()), dtype=object, count=len(cells))


def fit_digits(cells: Array, precision: int, scale: int) -> bool:
    """Tell whether cells, none missing, fit a decimal of this precision and scale."""
    return all(
        is_number(cell)
        and abs(cell) < 10 ** (precision - scale)
        and cell.scaleb(scale) == cell.scaleb(scale).to_integral_value()
        for cell in as_decimals(cells)
    )


class NumpyTable(Table):
    """A two-dimensional array."""

    library = "numpy"
    names = None

    def cells(self, j: int) -> Array:
        return self.native[:, j]

    def describe_dtype(self, j: int) -> State:
        dtype = self.native.dtype
        is_plain = dtype.kind in "biuf"
        return {"name": dtype.name} if is_plain else describe_objects(self.cells(j))

    def take(self, rows: Array) -> Array:
        return self.native[rows]

    def emptied(self, columns: Sequence[int]) -> Table:
        array = self.native.astype(float if self.native.dtype.kind == "f" else object)
        array[:, columns] = np.nan
        return NumpyTable(array)

    def edit(
        self,
        edits: Mapping[int, Edit],
        *,
        exact: bool = False,
        rows: Array | None = None,
    ) -> Array:
        dtype = self.native.dtype
        for _, cells in edits.values():
            wider = wider_dtype(dtype, cells, exact=exact)
            if wider is not None:
                dtype = wider
            elif dtype.kind == "U":  # Or NumPy would cut longer text short.
                dtype = np.promote_types(dtype, cells.astype(str).dtype)
        edited = (self.native if rows is None else self.take(rows)).astype(dtype)
        for j, (at, cells) in edits.items():
            if edited.dtype == object:
                edited[:, j] = merged(edited[:, j], at, cells)
            else:
                edited[at, j] = with_nan(cells)
        return edited

    @staticmethod
    def build(
        library: str,
        names: Sequence[Hashable],
        dtypes: Sequence[State],
        columns: Sequence[Array],
    ) -> Array:
        rows = np.arange(len(columns[0]))
        blank = np.zeros((len(rows), len(columns)), dtype=dtypes[0]["name"])
        return NumpyTable(blank).edit(
            {j: Edit(rows, cells) for j, cells in enumerate(columns)}
        )
