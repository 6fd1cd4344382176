"""What training learnt about a table's columns, and the conversions that follow."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, compress, pairwise
from typing import Self

import numpy as np

from .._typing import Array, ColumnSpec, ImageShape, State, TableLike
from ._columns import (
    CategoricalColumn,
    Column,
    NumericColumn,
    as_pixels,
    check_image_shape,
)
from ._container import Edit, Table, as_decimals
from ._grid import Grid
from ._inference import infer_columns
from ._names import check_same_names, listing, warn
from ._reading import table_class, wrap


@dataclass(frozen=True)
class Schema:
    """The columns of a training table, and the container that held them."""

    columns: list[Column]
    library: str
    dtypes: list[State]
    #: The shape of the image, if the leading columns are its pixels.
    image_shape: list[int] | None = None

    @classmethod
    def infer(
        cls,
        table: Table,
        categorical_features: ColumnSpec = "from_dtype",
        integer_features: ColumnSpec = "auto",
        image_shape: ImageShape = None,
        *,
        drop_outliers: bool = True,
        target: Array | None = None,
    ) -> Self:
        """Learn the schema of a training table. A target tells alike rows apart."""
        columns = infer_columns(
            table,
            categorical_features,
            integer_features,
            # A pixel that is nearly always dark may well be bright once.
            drop_outliers=drop_outliers and image_shape is None,
            target=target,
        )
        if table.missing().all():
            raise ValueError("Every cell of X is missing: there is nothing to learn.")
        dtypes = [table.describe_dtype(j) for j in range(table.n_columns)]
        if (shape := check_image_shape(image_shape, table.n_columns)) is not None:
            values = cls(columns, table.library, dtypes).read(table)
            columns = as_pixels(
                columns, values, whole_together=isinstance(integer_features, str)
            )
        return cls(columns, table.library, dtypes, shape)

    @classmethod
    def standard(cls, n_columns: int) -> Self:
        """Describe an array of numbers that need no encoding."""
        return cls(
            [NumericColumn.unbounded(j) for j in range(n_columns)],
            "numpy",
            [{"name": "float64"}] * n_columns,
        )

    def to_state(self) -> State:
        """Return the schema in built-in types."""
        return {
            "columns": [dict(vars(c)) for c in self.columns],
            "library": self.library,
            "dtypes": self.dtypes,
            "image_shape": self.image_shape,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Undo `to_state`."""
        columns = [
            CategoricalColumn(**fields)
            if "levels" in fields
            else NumericColumn(**fields)
            for fields in state["columns"]
        ]
        return cls(columns, state["library"], state["dtypes"], state["image_shape"])

    @cached_property
    def names(self) -> list[Hashable]:
        """The columns' names."""
        return [column.name for column in self.columns]

    @cached_property
    def categorical(self) -> Array:
        """The mask of categorical columns."""
        return np.array([isinstance(c, CategoricalColumn) for c in self.columns])

    @cached_property
    def constant(self) -> Array:
        """The mask of columns that never varied in training."""
        return np.array([column.constant for column in self.columns])

    @property
    def n_varying(self) -> int:
        """The number of columns that are not constant."""
        return int(np.sum(~self.constant))

    @cached_property
    def grid(self) -> Grid:
        """The grid that rounds the integer columns to whole numbers."""
        return Grid.of_whole_numbers(self.columns)

    @cached_property
    def pixels(self) -> Array:
        """The mask of columns that are pixels."""
        return np.arange(len(self.columns)) < math.prod(self.image_shape or [0])

    @cached_property
    def measurements(self) -> Array:
        """The encoded positions of the numbers that vary, and are not pixels."""
        others = self.categorical | self.constant | self.pixels
        return np.flatnonzero(~others[self.owners])

    @cached_property
    def pixel_range(self) -> tuple[float, float]:
        """The values of black and of white."""
        columns = compress(self.columns, self.pixels & ~self.constant)
        ends = [(c.low, c.high) for c in columns if isinstance(c, NumericColumn)]
        return (float(np.min(ends)), float(np.max(ends))) if ends else (0.0, 1.0)

    @cached_property
    def log_scales(self) -> Array:
        """Each column's log-scale, by which encoding it raises a log-density."""
        scales = [getattr(column, "scale", 1) or 1 for column in self.columns]
        return np.log(scales) * ~self.pixels

    @cached_property
    def inverse_scales(self) -> Array:
        """The standard deviations in one unit of each column; 0 if it has none."""
        return 1 / np.array([getattr(c, "scale", 0) or np.inf for c in self.columns])

    @cached_property
    def spans(self) -> list[slice]:
        """Each column's entries in an encoded row."""
        edges = accumulate((column.width for column in self.columns), initial=0)
        return [slice(start, stop) for start, stop in pairwise(edges)]

    @cached_property
    def starts(self) -> Array:
        """The position of each column's first entry."""
        return np.array([span.start for span in self.spans])

    @cached_property
    def owners(self) -> Array:
        """For each entry of an encoded row, the position of its column."""
        return np.repeat(np.arange(len(self.columns)), [c.width for c in self.columns])

    def ranks(self, j: int) -> Array | None:
        """Return the place of each of a column's levels, if its dtype orders them."""
        column, dtype = self.columns[j], self.dtypes[j]
        if not (isinstance(column, CategoricalColumn) and dtype.get("ordered")):
            return None
        places, _ = CategoricalColumn(column.name, dtype["levels"]).read(
            np.fromiter(column.levels, dtype=object)
        )
        return places

    def encoded_names(self, names: Sequence[Hashable]) -> Array:
        """Name the entries of an encoded row, given the columns' names."""
        entries = []
        for name, column in zip(names, self.columns, strict=True):
            if isinstance(column, CategoricalColumn):
                entries += [f"{name}_{level}" for level in column.levels]
            else:
                entries.append(str(name))
        return np.array(entries, dtype=object)

    def with_encoding_of(self, other: "Schema") -> Self:
        """Return a copy with the scales, ranges and levels of ``other``.

        The names, dtypes and rounding remain this schema's own.
        """
        columns: list[Column] = []
        for mine, theirs in zip(self.columns, other.columns, strict=True):
            if isinstance(mine, NumericColumn) and isinstance(theirs, NumericColumn):
                columns.append(replace(theirs, name=mine.name, whole=mine.whole))
            else:
                columns.append(replace(theirs, name=mine.name))
        return replace(self, columns=columns)

    def check_columns(self, table: Table, owner: str) -> None:
        """Raise unless the table has the training table's columns, in order."""
        had_names = self.library != "numpy"
        if had_names and table.names is not None:
            check_same_names(self.names, table.names)
        elif table.n_columns != len(self.columns):
            raise ValueError(
                f"X has {table.n_columns} features, but {owner} is expecting "
                f"{len(self.columns)} features as input."
            )
        elif had_names and isinstance(self.names[0], str):
            warn(
                f"X does not have valid feature names, but {owner} was fitted with "
                "feature names"
            )
        elif table.names and isinstance(table.names[0], str):
            warn(f"X has feature names, but {owner} was fitted without feature names")

    def read(self, table: Table) -> Array:
        """Return a table's values. Unseen categories count as missing."""
        if table.last_read is None or table.last_read[0] != self.columns:
            table.last_read = self.columns, *self._read(table)
        _, values, unseen = table.last_read
        if unseen:
            warn(
                f"X has categories unseen in training: {'; '.join(unseen)}. They "
                "are treated as missing. Correct them, or fit on rows that have them."
            )
        return values.copy()

    def _read(self, table: Table) -> tuple[Array, list[str]]:
        values, found = np.empty((table.n_rows, len(self.columns))), []
        for j, column in enumerate(self.columns):
            values[:, j], unseen = column.read(table.cells(j))
            if unseen:
                found.append(f"{listing(unseen, limit=5)} in column {column.name!r}")
        return values, found

    def encode(self, values: Array) -> Array:
        """Standardise the numbers, and spread the categories one-hot."""
        encoded = values[:, self.owners].astype(float, copy=False)
        centres, scales, levels = self._encoding
        is_hot = encoded == levels
        encoded -= centres
        encoded /= scales
        encoded += is_hot
        encoded[:, np.isnan(scales)] = 0
        return encoded

    @cached_property
    def _encoding(self) -> Array:
        """Each entry's centre, its scale (NaN if it is empty), and its level or NaN."""
        entries: list[tuple[float, float, float]] = []
        for c in self.columns:
            if isinstance(c, NumericColumn):
                scale = np.nan if c.empty else c.scale or np.inf
                entries.append((c.centre, scale, np.nan))
            else:  # An infinite scale makes a known cell 0, and leaves a gap NaN.
                entries += [(0, np.inf, level) for level in range(c.width)]
        return np.reshape(entries, (-1, 3)).T

    def decode(
        self, encoded: Array, *, clip: bool = True, rounds: bool = True
    ) -> Array:
        """Undo `encode`, taking the top-scoring level of each categorical column.

        With ``rounds``, numbers are whole where they must be, and with ``clip``, within
        the training range.
        """
        values = np.column_stack(
            [
                column.decode(encoded[:, span], clip=clip)
                for column, span in zip(self.columns, self.spans, strict=True)
            ]
        )
        return self.grid.nearest(values) if rounds else values

    def decode_changes(
        self, encoded: Array, values: Array, *, clip: bool = True
    ) -> Array:
        """`decode` the cells that differ from ``values``, and keep the rest as is."""
        moved = self.sum_by_column(np.nan_to_num(encoded - self.encode(values)) != 0)
        return np.where(moved, self.decode(encoded, clip=clip), values)

    def sum_by_column(self, entries: Array) -> Array:
        """Add up each column's entries."""
        columns, starts = np.unique(self.owners, return_index=True)
        sums = np.zeros((len(entries), len(self.columns)))
        sums[:, columns] = np.add.reduceat(entries, starts, axis=1, dtype=float)
        return sums

    def write(
        self,
        table: Table,
        values: Array,
        where: Array,
        *,
        exact: bool = False,
        rows: Array | None = None,
    ) -> TableLike:
        """Copy a table, with ``values`` in the cells of ``where`` and no others.

        With ``rows``, the copy is of the rows at these positions, which may repeat.
        """
        edits = {}
        for j in np.flatnonzero(where.any(axis=0)).tolist():
            (at,) = where[:, j].nonzero()
            edits[j] = Edit(at, self.columns[j].cells(values[at, j]))
        return table.edit(edits, exact=exact, rows=rows)

    def with_training_dtypes(
        self, table: Table, values: Array, *, only_levels: bool = False
    ) -> Table:
        """Give the columns that have no known ``values`` their dtype of training.

        A column that was blanked with NaN has lost its own, on which models insist.
        With ``only_levels``, only category dtypes are restored, which can hold gaps.
        """
        blank = np.flatnonzero(np.isnan(values).all(axis=0) & ~self.constant).tolist()
        dtypes = {
            j: self.dtypes[j]
            for j in blank
            if table.describe_dtype(j)["name"] != self.dtypes[j]["name"]
            and ("levels" in self.dtypes[j] or not only_levels)
        }
        is_due = dtypes and table.library == self.library
        return wrap(table.cast(dtypes)) if is_due else table

    def build(self, values: Array) -> TableLike:
        """Make a new table with the training table's container and dtypes."""
        cells = [column.cells(values[:, j]) for j, column in enumerate(self.columns)]
        for j, dtype in enumerate(self.dtypes):
            cells[j] = as_decimals(cells[j]) if dtype.get("is_decimal") else cells[j]
        return table_class(self.library).build(
            self.library, self.names, self.dtypes, cells
        )
