"""Search for rows with more events than expected, and confirm them on other rows.

Three quarters of the clusters of rows suggest the segments with the highest likelihood
ratio, and the rest test them, in turn. The tests share ``alpha`` by Bonferroni's rule.
"""

import heapq
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from ..._models import HeldOutRows
from ..._table import Condition, meeting_all
from ..._typing import Array

# With more rows than one search takes, all the others confirm it, and one is enough.
_N_FOLDS, _MAX_ROWS, _MAX_CONDITIONS = 4, 20_000, 800
_MIN_ROWS, _MIN_SHARE, _MAX_SHARE = 10, 0.01, 0.55
#: The alternatives: so large a share of a segment's outcomes is reversed.
_REVERSED = np.array([[0.25], [0.06]])
#: Each search's suggestions, and their shares of its ``alpha``.
_WEIGHTS = 0.6, 0.2, 0.1, 0.1
# Two segments are one finding if this share of the smaller lies within the other.
_MAX_OVERLAP = 0.5


class Segment(NamedTuple):
    """Some conditions, the mask of rows that meet them all, and an adjusted p-value."""

    conditions: list[Condition]
    mask: Array
    p_value: float


def p_value(events: Array, expected: Array, share: float = 1) -> float:
    """Bound the chance of so many independent events (Hoeffding, 1956).

    Events that are not independent count for a ``share`` of their number.
    """
    n_events, n_trials = share * events.sum(), share * len(events)
    if n_events < share * expected.sum() + 1:
        return 1.0
    return float(special.betainc(n_events, n_trials - n_events + 1, expected.mean()))


def p_value_in(rows: HeldOutRows, mask: Array, events: Array, expected: Array) -> float:
    """Return the `p_value` of some of the rows, for what those count."""
    tested = np.flatnonzero(mask & rows.counts)
    size = rows.clusters.effective_size(tested, events[tested] - expected[tested])
    return p_value(events[tested], expected[tested], size / max(len(tested), 1))


def scan(
    rows: HeldOutRows,
    frame: pd.DataFrame,
    conditions: list[Condition],
    events: Array,
    expected: Array,
    alpha: float,
    rng: np.random.Generator,
) -> list[Segment]:
    """Return the confirmed segments, the clearest first, without near duplicates."""
    ratios = _log_ratios(events, expected) * rows.counts
    places = rows.clusters.shuffled(rng)
    folds = [places % _N_FOLDS == k for k in range(_N_FOLDS)]
    if np.sum(rows.counts & ~folds[0]) > _MAX_ROWS:
        folds = [places >= np.sort(places[rows.counts])[_MAX_ROWS]]
    # The best of many more pairs than single conditions is better by chance alone.
    penalty, found = np.log(len(conditions) or 1) / 2, []
    for is_new in folds:
        is_old = rows.counts & ~is_new
        suggestions = _suggest(frame[is_old], conditions, ratios[:, is_old], penalty)
        for weight, chosen in zip(_WEIGHTS, suggestions, strict=False):
            mask = meeting_all(chosen, frame)
            p = p_value_in(rows, mask & is_new, events, expected) * len(folds) / weight
            if p <= alpha:
                found.append(Segment(chosen, mask, p))
                is_new[mask] = False  # A later segment needs evidence of its own.
    found.sort(key=lambda s: penalty * len(s.conditions) - (ratios @ s.mask).max())
    return _distinct(found)


def _log_ratios(events: Array, expected: Array) -> Array:
    """Return (alternatives, rows): each row's log-likelihood ratio."""
    # An excess that all the rows share tells no segment apart.
    null = expected * max(1, events.mean() / max(expected.mean(), 1e-9))
    # An event that the model all but rules out must not count without limit.
    null = null.clip(0.01, 0.99)
    chances = null + _REVERSED * np.maximum(1 - 2 * null, (1 - null) / 2)
    ratios = np.where(events, chances / null, (1 - chances) / (1 - null))
    return np.log(ratios).astype(np.float32)


def _suggest(
    frame: pd.DataFrame, conditions: list[Condition], ratios: Array, penalty: float
) -> Iterator[list[Condition]]:
    """Yield the best one or two conditions, and then those for the other rows."""
    least, most = max(_MIN_ROWS, _MIN_SHARE * len(frame)), _MAX_SHARE * len(frame)
    masks = ((condition, condition.mask(frame)) for condition in conditions)
    kept = heapq.nlargest(
        _MAX_CONDITIONS,
        (pair for pair in masks if least <= pair[1].sum() < len(frame)),
        key=lambda pair: (ratios[-1, pair[1]] - ratios[-1].mean()).sum(),
    )
    if not kept:
        return
    matrix = np.array([mask for _, mask in kept], np.float32)
    sums, is_left = _sums_by_pair(matrix, ratios), np.ones(len(frame), dtype=bool)
    while True:
        scores, n_rows = (
            sums[1:].max(axis=0) - penalty * (1 - np.eye(len(kept))),
            sums[0],
        )
        scores[(n_rows < least) | (n_rows > most)] = 0
        if scores.max() <= 0:
            return
        pair = sorted({*np.unravel_index(scores.argmax(), scores.shape)})
        yield sorted((kept[k][0] for k in pair), key=conditions.index)
        is_taken = matrix[pair].all(axis=0) & is_left
        sums -= _sums_by_pair(matrix[:, is_taken], ratios[:, is_taken])
        is_left &= ~is_taken


def _sums_by_pair(matrix: Array, ratios: Array) -> Array:
    """Count the rows that meet each two conditions, and then sum their ratios."""
    return np.array([matrix @ matrix.T, *(matrix * r @ matrix.T for r in ratios)])


def _distinct(segments: Iterable[Segment]) -> list[Segment]:
    kept: list[Segment] = []
    for new in segments:
        sizes = [min(new.mask.sum(), old.mask.sum()) for old in kept]
        shared = [np.sum(new.mask & old.mask) for old in kept]
        if np.all(np.less(shared, np.multiply(_MAX_OVERLAP, sizes))):
            kept.append(new)
    return kept
