"""Find gross outliers: data-entry errors, and sentinel codes such as 999999.

A long tail is ordinary, and must not be taken for them. So a value is an outlier only
if it lies far beyond all the others, and either looks like a sentinel or is far larger
than the tail below it would lead one to expect. Even then it is real if the rest of its
rows predicts it.
"""

import math
import re

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.ensemble import RandomForestClassifier

from .._typing import Array
from ._names import listing

_SENTINEL = re.compile(r"-?9{1,9}[89]")
_MIN_ROWS = 10
# The least distance from the other values, in multiples of their range.
_MIN_GAP, _MIN_SENTINEL_GAP = 10.0, 2.0
# The largest share of rows. A sentinel, or any one value, may be commoner than errors.
_MAX_SHARE, _MAX_SHARE_OF_ONE_VALUE = 0.01, 0.1
_FEW = 3
_MAX_DISTINCT = 10
# The rows from which the tail index is estimated, and the fewest above the median.
_TAIL_ROWS, _MIN_ROWS_ABOVE = 20, 8
# Minus the log-probability that a Pareto tail of that index makes so large a jump.
_MIN_NEG_LOG_PROB = 9.0
# Values are predicted if a forest tells their rows from the rest with this AUC, which
# chance would give less often than this.
_MIN_AUC, _MAX_CHANCE = 0.85, 1e-3
_N_TREES, _MAX_ROWS_PER_SIDE = 40, 500


def find_outliers(numbers: Array) -> list[float]:
    """Return the distinct gross outliers among numbers that have no NaN."""
    outliers: list[float] = []
    if len(numbers) < _MIN_ROWS:
        return outliers
    rest = np.sort(numbers)
    # One outlier can mask another, so the search is repeated without it.
    while (
        found := _sentinels(rest)
        or _extreme_values(rest)
        or [-x for x in _extreme_values(-rest[::-1])]
    ):
        outliers += found
        rest = rest[~np.isin(rest, found)]
    return sorted(outliers)


def unpredicted(
    outliers: list[float], cells: Array, values: Array, own: int | None = None
) -> list[float]:
    """Keep those of a column's outliers that the rows' ``values`` do not predict.

    ``own`` is the column's position, if it is among those.
    A value that repeats is judged alone, and the rest together.
    """
    if np.isin(cells, outliers).sum() < _FEW or values.shape[1] == (own is not None):
        return outliers
    rng, is_outlier = np.random.default_rng(0), np.isin(cells, outliers)
    sides = np.flatnonzero(is_outlier), np.flatnonzero(~is_outlier & ~np.isnan(cells))
    rows = np.concatenate(
        [rng.permutation(side)[:_MAX_ROWS_PER_SIDE] for side in sides]
    )
    cells, others = (
        cells[rows],
        np.delete(values[rows], own if own is not None else [], 1),
    )
    is_outlier = is_outlier[rows]
    # A row's copy would give it away, unless a table of a few levels is all copies.
    is_first = ~pd.DataFrame(others).assign(own=cells).duplicated().to_numpy()
    if is_first.sum() > _TAIL_ROWS:
        cells, others, is_outlier = (
            cells[is_first],
            others[is_first],
            is_outlier[is_first],
        )
    if all(map(_is_sentinel, outliers)):
        others = _without_unknowns(others, rng)
    forest = RandomForestClassifier(
        _N_TREES, max_features=0.5, oob_score=True, random_state=0
    )
    forest.fit(pd.DataFrame(others).rank().fillna(0), is_outlier)
    scores = forest.oob_decision_function_[:, 1]
    aucs = stats.percentileofscore(scores[~is_outlier], scores, "mean") / 100

    def is_predicted(value: float) -> bool:
        ranks = aucs[cells == value]
        ranks = ranks if len(ranks) >= _FEW else aucs[is_outlier & is_rare]
        if (n := len(ranks)) < _FEW or ranks.mean() < _MIN_AUC:
            return False
        # A bound on the chance that so many uniform ranks miss 1 by so little in all.
        misses = np.sum(1 - ranks) + n / len(cells)
        return n * math.log(misses) - math.lgamma(n + 1) < math.log(_MAX_CHANCE)

    is_rare = pd.Series(cells).groupby(cells).transform("size").to_numpy() < _FEW
    return [value for value in outliers if not is_predicted(value)]


def _without_unknowns(values: Array, rng: np.random.Generator) -> Array:
    """Fill gaps and sentinels at random: one code for "unknown" explains no other."""
    values = values.copy()
    for column in values.T:
        codes = _sentinels(column[~np.isnan(column)])
        is_unknown = np.isnan(column) | np.isin(column, codes)
        if not is_unknown.all():
            column[is_unknown] = rng.choice(column[~is_unknown], is_unknown.sum())
    return values


def _is_sentinel(value: float) -> bool:
    return bool(_SENTINEL.fullmatch(f"{value:.17g}"))


def describe_values(values: list[float]) -> str:
    """List numbers as they would be typed."""
    return listing(
        [int(x) if x.is_integer() and abs(x) < 1e15 else x for x in values], limit=5
    )


def _sentinels(ordered: Array) -> list[float]:
    """Return the sentinels at either end of sorted numbers, if they stand apart."""
    values, counts = np.unique(ordered, return_counts=True)

    def n_sentinels(inwards: Array) -> int:
        return [*map(_is_sentinel, inwards[:_FEW]), False].index(False)

    rest = values[n_sentinels(values) : len(values) - n_sentinels(values[::-1])]
    if len(rest) < 2:
        return []
    gaps = np.maximum(rest[0] - values, values - rest[-1])
    stands_apart = gaps / _MIN_SENTINEL_GAP > rest[-1] - rest[0]
    # However wide a column is, -999 does not belong among many amounts.
    has_wrong_sign = (values < 0) & (rest[0] >= 0) & (len(rest) >= _TAIL_ROWS)
    # Among a few prices, such as 19 and 29, a common 99 is one more.
    is_credible = (
        (counts <= _MAX_SHARE_OF_ONE_VALUE * len(ordered))
        | (values < 0)
        | (len(rest) >= _TAIL_ROWS)
    )
    return values[(stands_apart & is_credible) | has_wrong_sign].tolist()


def _extreme_values(ordered: Array) -> list[float]:
    """Return the few greatest of sorted numbers, if they are far above the rest."""
    values, firsts = np.unique(ordered, return_index=True)
    for n_outliers in range(1, min(_MAX_DISTINCT + 1, len(values) - 1)):
        rest, least = ordered[: firsts[-n_outliers]], values[-n_outliers]
        share = _MAX_SHARE if n_outliers > 1 else _MAX_SHARE_OF_ONE_VALUE
        if len(ordered) - len(rest) > max(_FEW, share * len(ordered)):
            break
        # The very lowest may be outliers too, so they do not count for the range.
        span = rest[-1] - rest[min(_FEW, len(rest) // _TAIL_ROWS)]
        if (least - rest[-1]) / _MIN_GAP > span > 0 and _is_beyond_tail(least, rest):
            return values[-n_outliers:].tolist()
    return []


def _is_beyond_tail(value: float, ordered: Array) -> bool:
    """Tell whether a value is too large for the tail below it, by Hill's estimator."""
    middle = ordered[len(ordered) // 2]
    if middle == ordered[-1]:  # Such as a flag that is mostly on.
        middle = ordered[0]
    above = ordered[ordered > middle] - middle
    if len(above) < _MIN_ROWS_ABOVE:
        return False
    base, *tail = np.log(above[-min(_TAIL_ROWS, len(above) // 2 + 1) :])
    log_jump, log_excess = (
        np.log(value - middle) - tail[-1],
        np.sum(np.subtract(tail, base)),
    )
    # The probability of such a jump is (1 + log_jump / log_excess) ** -len(tail).
    return bool(log_jump > log_excess * np.expm1(_MIN_NEG_LOG_PROB / len(tail)))
