"""NumPy arrays as tables."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from .._typing import Array, State
from ._container import Edit, Table
from ._dtypes import describe_objects, merged, wider_dtype, with_nan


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
