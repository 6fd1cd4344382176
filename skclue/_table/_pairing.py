"""Pair a vector with rows by position, where pandas would go by label."""

from typing import Any

import numpy as np
import pandas as pd

from .._typing import Array
from ._warnings import warn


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


def pick_rows(key: Any, labels: pd.Index) -> Array:
    """Return the positions that an integer, a slice, a list or a mask stands for."""
    if not isinstance(key, slice):
        if np.asarray(key).dtype == bool:
            warn_if_reordered("The mask", key, labels)
        key = np.asarray(key) if np.size(key) else slice(0)
    return np.asarray(np.arange(len(labels))[key])
