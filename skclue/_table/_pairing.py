"""Pair a vector with rows, by position or by label."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from .._typing import Array, TableLike
from ._names import warn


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
