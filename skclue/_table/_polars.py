"""polars DataFrames as tables."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from .._typing import Array, State
from ._container import Edit, Table, wider_dtype


class _OnDemand:
    """Stands for polars, which is optional, and loads it at first use."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Tools that scan modules ask for these.
            raise AttributeError(name)
        return getattr(import_module("polars"), name)


if TYPE_CHECKING:
    import polars as pl
else:
    pl = _OnDemand()


class PolarsTable(Table):
    """A polars DataFrame."""

    library = "polars"

    def __init__(self, native: pl.DataFrame) -> None:
        super().__init__(native)
        self.names = list(native.columns)

    def has_category_dtype(self, j: int) -> bool:
        return isinstance(self.native.to_series(j).dtype, pl.Categorical | pl.Enum)

    def cells(self, j: int) -> Array:
        column = self.native.to_series(j)
        is_plain_integer = column.dtype.is_integer() and not column.has_nulls()
        if column.dtype.is_float() or is_plain_integer:
            return column.to_numpy()
        return np.fromiter(column.to_list(), dtype=object, count=self.n_rows)

    def describe_dtype(self, j: int) -> State:
        dtype = self.native.to_series(j).dtype
        if isinstance(dtype, pl.Enum):
            levels = dtype.categories.to_list()
            return {"name": "Enum", "levels": levels, "ordered": True}
        return {"name": dtype.base_type().__name__}

    def take(self, rows: Array) -> pl.DataFrame:
        return self.native[rows]

    def emptied(self, columns: Sequence[int]) -> Table:
        nothing = pl.lit(None, pl.Float64)
        names = (self.native.columns[j] for j in columns)
        return PolarsTable(self.native.with_columns(map(nothing.alias, names)))

    def edit(self, edits: Mapping[int, Edit], *, exact: bool = False) -> pl.DataFrame:
        columns = []
        for j, (rows, cells) in edits.items():
            column = self.native.to_series(j)
            new = _series(cells, column.dtype, exact=exact)
            # Gathering serves every dtype; scattering does not.
            source = np.arange(self.n_rows)
            source[rows] = self.n_rows + np.arange(len(rows))
            columns.append(pl.concat([column.cast(new.dtype), new]).gather(source))
        return self.native.with_columns(columns)

    @staticmethod
    def build(
        names: Sequence[Hashable], dtypes: Sequence[State], columns: Sequence[Array]
    ) -> pl.DataFrame:
        return pl.DataFrame(
            _series(cells, _restore(dtype)).alias(str(name))
            for name, dtype, cells in zip(names, dtypes, columns, strict=True)
        )


def _restore(description: State) -> pl.DataType:
    if description["name"] == "Enum":
        return pl.Enum(description["levels"])
    return getattr(pl, description["name"])()


def _series(cells: Array, dtype: pl.DataType, *, exact: bool = False) -> pl.Series:
    """Return ``cells`` as a series of ``dtype``, widened if that cannot hold them."""
    new = pl.Series(cells.tolist() if cells.dtype == object else cells, strict=False)
    if isinstance(dtype, pl.Enum):
        levels = pl.concat([dtype.categories, new.cast(pl.String).drop_nulls()])
        return new.cast(pl.String).cast(pl.Enum(levels.unique(maintain_order=True)))
    if isinstance(dtype, pl.String | pl.Categorical):
        return new.cast(pl.String).cast(dtype)
    if isinstance(dtype, pl.Null | pl.Decimal):
        return new
    plain = pl.Series(dtype=dtype).to_numpy().dtype
    wider = wider_dtype(plain, cells, exact=exact)
    if wider is None:
        return new.cast(dtype)
    return new if wider.kind == "O" else pl.Series(cells.astype(wider))
