"""The interface that hides which library holds a table."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._typing import Array, State, TableLike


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
