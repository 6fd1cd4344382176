"""Which rows belong together: copies, the user's groups, and neighbours in time."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from .._table import Duplicates, Table, find_duplicates, warn_if_reordered, wrap
from .._typing import Array, TableLike

# With fewer dates, they are more like a category than an order.
_MIN_TIMES = 6
# Steps forward less steps back. A panel steps back once for each of its series.
_MIN_ORDER = 0.8
# The stretches of time whose means show how much neighbours are alike.
_N_BATCHES = 12
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:.*)?")
_N_SPARSE_SUMS = 64


@dataclass(frozen=True)
class Clusters:
    """Some rows, divided into parts that are independent pieces of evidence."""

    duplicates: Duplicates
    #: The columns that the model never sees, in which copies may differ.
    unread: Sequence[int]
    #: A number for each row's group, if the user has named any.
    groups: Array | None = None
    #: Each row's rank in time, if they are in that order and have no groups.
    times: Array | None = None

    @classmethod
    def of(
        cls, X: TableLike, y: Any = None, groups: Any = None, unread: Sequence[int] = ()
    ) -> Self:
        """Look at any model's inputs, with their targets and groups if known."""
        table = _as_columns(X)
        duplicates = compare_rows(table, y, unread)
        if groups is None:
            return cls(duplicates, unread, None, _times(table))
        warn_if_reordered("groups", groups, table.own_index)
        if np.shape(groups)[1:] not in {(), (1,)} or not np.ndim(groups):
            raise ValueError(
                "groups must have one label for each row, as X['patient'] has; got "
                f"the shape {np.shape(groups)}."
            )
        codes = pd.factorize(np.ravel(groups))[0]
        if len(codes) != table.n_rows:
            raise ValueError(f"X has {table.n_rows} rows, but groups has {len(codes)}.")
        if (n_missing := np.sum(codes < 0)) > 0:
            raise ValueError(f"groups is missing in {n_missing} rows. Give each one.")
        # A copy joins its original's group. Merging the two could merge them all.
        codes = pd.factorize(codes[duplicates.originals])[0]
        if not codes.any():
            raise ValueError("groups has one value, so no group can be held out.")
        return cls(duplicates, unread, codes)

    @cached_property
    def labels(self) -> Array:
        """A number from 0 for each row's group, or else for the row and its copies."""
        if self.groups is not None:
            return self.groups
        return np.unique(self.duplicates.originals, return_inverse=True)[1]

    def periods(self, n_periods: int) -> Array:
        """Cut time into stretches of about as many rows, and return each row's."""
        assert self.times is not None
        times = self.times[self.duplicates.originals]
        n_earlier = np.sort(times).searchsorted(times)
        return np.unique(n_earlier * n_periods // len(times), return_inverse=True)[1]

    def shuffled(self, rng: np.random.Generator) -> Array:
        """Give each row its cluster's, or its batch's, place in a random order."""
        labels = self.labels if self.times is None else self.periods(4 * _N_BATCHES)
        return rng.permutation(labels.max() + 1)[labels]

    def hold_out(self, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return the positions of rows to fit on, and of others: the latest, if any."""
        if self.times is None:
            places = self.shuffled(rng)
        else:
            places = -self.times[self.duplicates.originals]
        cut = np.sort(places)[max(round(share * len(places)), 1) - 1]
        is_held_out = (places <= cut) & (places < places.max())
        return np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)

    def effective_size(self, rows: Array, values: Array) -> float:
        """Return how many independent rows would tell as much of the mean ``values``.

        Those have an item for each of the ``rows``. A cluster is one observation, so
        this is Kish's formula. In time, the means of batches show the variance.
        """
        sizes = np.bincount(self.labels[rows])
        size = sizes.sum() ** 2 / max(sizes @ sizes, 1)
        if self.times is None or not size:
            return size
        deviations = values - values.mean()
        sums = np.bincount(self._batches[rows], deviations)
        sizes = np.bincount(self._batches[rows])
        # Deviations from their own mean add up to zero, which hides this much.
        kept = 1 - sizes @ sizes / sizes.sum() ** 2
        if not (sums.any() and kept):
            return size
        return min(size, len(values) * kept * (deviations @ deviations) / (sums @ sums))

    @cached_property
    def _batches(self) -> Array:
        return self.periods(_N_BATCHES)


def compare_rows(X: TableLike, y: Any, unread: Sequence[int] = ()) -> Duplicates:
    """Find the duplicates among any model's inputs, with their targets if known."""
    table, skipped = _as_columns(X), set(unread)
    columns = [table.cells(j) for j in range(table.n_columns) if j not in skipped]
    targets = [] if y is None else [np.asarray(y).reshape(table.n_rows)]
    return find_duplicates([*columns, *targets] or [np.arange(table.n_rows)])


def _as_columns(X: TableLike) -> Table:
    """Wrap a table, or what else a model takes: texts, images or a sparse matrix."""
    if sparse.issparse(X):
        j = np.arange(X.shape[1])
        weights = np.random.default_rng(0).uniform(1, 2, len(j))
        sums = sparse.csr_array((weights, (j, j * _N_SPARSE_SUMS // len(j))))
        return wrap((X @ sums).toarray())
    try:
        return wrap(X)
    except (TypeError, ValueError):
        cells = np.asarray(X) if hasattr(X, "shape") else np.fromiter(X, object)
        return wrap(cells.reshape(len(cells), -1))


def _times(table: Table) -> Array | None:
    """Rank the rows by any dates that they follow, in either direction."""
    for dates in _dates(table):
        ranks = pd.factorize(dates, sort=True)[0] + 1  # A gap comes first.
        steps, counts = np.sign(np.diff(ranks)), np.bincount(ranks)
        is_ordered = abs(steps.sum()) >= _MIN_ORDER * abs(steps).sum()
        if is_ordered and len(counts) > _MIN_TIMES and counts.max() < len(ranks) / 2:
            return ranks
    return None


def _dates(table: Table) -> Iterator[Array]:
    index = table.index if table.own_index is None else table.own_index
    levels = (index.get_level_values(k).to_numpy() for k in range(index.nlevels))
    for cells in (*levels, *map(table.cells, range(table.n_columns))):
        if cells.dtype.kind in "MO" and len(known := cells[~pd.isna(cells)]):
            kind = pd.api.types.infer_dtype(known)
            if kind in {"date", "datetime", "datetime64", "period"} or (
                kind == "string" and _ISO_DATE.fullmatch(known[0])
            ):
                yield cells
