"""Recognise the rows that skclue has fitted on, by their hashes."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from .._typing import Array, State, TableLike
from ._clusters import Clusters, compare_rows

_CHANCE = 1e-5


class Match(NamedTuple):
    """How some rows compare with those of a `record_rows`."""

    #: The mask of the copies of recorded rows.
    is_copy: Array
    #: Whether there are too many of those for new rows, and whether beyond doubt.
    is_suspect: bool
    is_certain: bool


def record_rows(clusters: Clusters) -> State:
    """Return what is needed to know these rows again, which is none of their cells."""
    duplicates = clusters.duplicates
    order = duplicates.hashes.argsort()
    return {
        "hashes": duplicates.hashes[order],
        "is_distinctive": duplicates.is_distinctive[order],
        "unread": list(clusters.unread),
    }


def match_rows(record: State, X: TableLike, y: Any) -> Match:
    """Compare rows with a record. New ones match as often as its own do each other."""
    known, is_distinctive = record["hashes"], record["is_distinctive"]
    hashes = compare_rows(X, y, record["unread"]).hashes
    has_twin = pd.Series(known).duplicated(keep=False).to_numpy()
    is_known, is_copy = np.isin(hashes, known), np.isin(hashes, known[is_distinctive])
    is_certain = is_known.all() and (
        np.array_equal(np.sort(hashes), known) or _is_commoner(is_known, has_twin)
    )
    is_suspect = is_copy.mean() > 0.5 or _is_commoner(
        is_copy, has_twin & is_distinctive
    )
    return Match(is_copy, bool(is_certain or is_suspect), bool(is_certain))


def _is_commoner(mask: Array, other: Array) -> bool:
    counts = [[np.sum(side), np.sum(~side)] for side in (mask, other)]
    return stats.fisher_exact(counts, alternative="greater").pvalue < _CHANCE
