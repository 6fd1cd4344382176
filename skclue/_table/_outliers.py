"""Find gross outliers: lone data-entry errors, and sentinel codes such as -999.

A long tail is ordinary, and so is a large value that several rows share. A value is an
outlier only if it is a sentinel that cannot be data, or if one row alone has it and it
is far larger than the tail below it would lead one to expect.
"""

import re
from collections.abc import Callable, Iterable

import numpy as np

from .._typing import Array
from ._duplicates import find_duplicates
from ._names import listing

# Such as 99, 998, -999.9 and -8888.
_SENTINEL = re.compile(r"-?9+[789]|(-99|-?9{3,})\.\d+|-([678])\2+")
_MIN_ROWS, _FEW, _MANY = 10, 3, 20
# The least distance from the other values, in multiples of their range.
_MIN_GAP, _MIN_SENTINEL_GAP = 10.0, 2.0
# Beside a fill value such as 1e30, single precision cannot tell the others apart.
_MIN_FILL_VALUE_GAP = 1e7
# Commoner nines may be data. To leave out a policy's limit would bias every prediction,
# so a target has its own share, unless it is a count or score of one or two digits.
_MAX_SHARE, _MAX_SHARE_OF_TARGET = 0.1, 0.01
# Nines that are so many times the greatest other value are no price or limit.
_IMPOSSIBLE_RATIO = 1000.0
# The rows from which the tail index is estimated, and the fewest above the median.
_TAIL_ROWS, _MIN_ROWS_ABOVE = 20, 8
# Minus the log-probability that a Pareto tail of that index makes so large a jump.
_MIN_NEG_LOG_PROB = 9.0


def find_outliers(
    numbers: Array, columns: Callable[[], Iterable[Array]], *, is_target: bool = False
) -> list[float]:
    """Return the distinct gross outliers of a column, which may have NaN.

    ``columns`` gives the whole table, by which to know the copies of a row.
    """
    outliers: list[float] = []
    # One outlier can mask another, so the search is repeated without it.
    while np.count_nonzero(~np.isnan(numbers)) >= _MIN_ROWS and (
        found := _sentinels(numbers[~np.isnan(numbers)], is_target)
        or _lone_maximum(numbers, columns)
        or [-x for x in _lone_maximum(-numbers, columns)]
    ):
        outliers += found
        numbers = np.where(np.isin(numbers, found), np.nan, numbers)
    return sorted(outliers)


def describe_values(values: list[float]) -> str:
    """List numbers as they would be typed."""
    return listing(
        [int(x) if x.is_integer() and abs(x) < 1e15 else x for x in values], limit=5
    )


def _sentinels(numbers: Array, is_target: bool) -> list[float]:
    """Return the sentinels at either end of some numbers, if they cannot be data."""
    values, counts = np.unique(numbers, return_counts=True)

    def n_sentinels(inwards: Array) -> int:
        matches = [_SENTINEL.fullmatch(f"{x:.17g}") for x in inwards[:_FEW]]
        return [*matches, None].index(None)

    rest = values[n_sentinels(values) : len(values) - n_sentinels(values[::-1])]
    if not 2 <= len(rest) < len(values):
        return []
    gaps = np.maximum(rest[0] - values, values - rest[-1])
    stands_apart = gaps / _MIN_SENTINEL_GAP > rest[-1] - rest[0]
    # However wide a column is, -999 does not belong among many amounts.
    has_wrong_sign = (values < 0) & (rest[0] >= 0) & (len(rest) >= _MANY)
    is_score = rest[-1] < 100 and not np.any(rest % 1)
    share = _MAX_SHARE_OF_TARGET if is_target and not is_score else _MAX_SHARE
    is_credible = (values > 0) & (values / _IMPOSSIBLE_RATIO < np.abs(rest).max())
    is_common = counts[stands_apart & is_credible].sum() > max(1, share * len(numbers))
    may_be_data = is_credible & (is_common or _are_prices(rest))
    return values[(stands_apart & ~may_be_data) | has_wrong_sign].tolist()


def _are_prices(values: Array) -> bool:
    """Tell whether sorted values are a short list with gaps, or mostly end in 9."""
    if len(values) < _MANY and np.median(np.diff(values)) > 1:
        return True
    some = values[:: len(values) // _MANY + 1]
    return bool(np.mean([f"{x:g}".endswith("9") for x in some]) > 0.5)


def _lone_maximum(
    numbers: Array, columns: Callable[[], Iterable[Array]]
) -> list[float]:
    """Return the greatest number, if it is far above the rest and in one row alone."""
    top = np.nanmax(numbers)
    is_top, is_rest = numbers == top, numbers < top
    if len(rest := np.sort(numbers[is_rest])) < _MIN_ROWS_ABOVE:
        return []
    # The very lowest may be outliers too, so they do not count for the range.
    span = rest[-1] - rest[min(_FEW, len(rest) // _TAIL_ROWS)]
    if not (gap := top - rest[-1]) / _MIN_GAP > span > 0:
        return []
    if is_top.sum() > 1 and gap / _MIN_FILL_VALUE_GAP < span:
        rows = find_duplicates(columns())
        # In a narrow table, rows that merely share the value look like copies too.
        most_copies = np.bincount(rows.originals[is_rest]).max()
        if np.sum(is_top & rows.is_original) > 1 or is_top.sum() > most_copies:
            return []
        rest = np.sort(numbers[is_rest & rows.is_original])
    return [float(top)] if _is_beyond_tail(top, rest) else []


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
