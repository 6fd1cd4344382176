"""Find gross outliers: data-entry errors, and sentinel codes such as 999999.

A long tail is ordinary, and must not be taken for them. So a value is an outlier only
if it lies far beyond all the others, and either looks like a sentinel or is far larger
than the tail below it would lead one to expect.
"""

import re

import numpy as np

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


def describe_values(values: list[float]) -> str:
    """List numbers as they would be typed."""
    return listing(
        [int(x) if x.is_integer() and abs(x) < 1e15 else x for x in values], limit=5
    )


def _sentinels(ordered: Array) -> list[float]:
    """Return the sentinels at either end of sorted numbers, if they stand apart."""
    values, counts = np.unique(ordered, return_counts=True)

    def n_sentinels(inwards: Array) -> int:
        is_sentinel = [bool(_SENTINEL.fullmatch(f"{x:.17g}")) for x in inwards[:_FEW]]
        return [*is_sentinel, False].index(False)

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
