"""Find the cells that cannot be measurements: slips and codes such as 999999.

A long tail is ordinary, and must not be taken for them. So a value is wild only if it
lies far beyond all the others, and either looks like a code or is far more than the
tail below it would lead one to expect.
"""

import re

import numpy as np

from .._typing import Array
from ._names import listing

_CODE = re.compile(r"-?9{1,9}[89]")
_MIN_ROWS = 10
# The gap to the other values, in their ranges.
_MIN_GAP, _MIN_GAP_OF_A_CODE = 10.0, 2.0
# Of the rows. A code, or any one value, may be more common than slips are.
_MAX_SHARE, _MAX_SHARE_OF_ONE_VALUE = 0.01, 0.1
_FEW = 3
_MAX_DISTINCT = 10
# The rows from which a tail's weight is estimated, and the fewest above the median.
_TAIL_ROWS, _MIN_ROWS_ABOVE = 20, 8
# Minus the log-probability that a Pareto tail of that weight leaps so far.
_MIN_SURPRISE = 9.0


def find_wild(numbers: Array) -> list[float]:
    """Return the distinct wild values among some known numbers."""
    wild: list[float] = []
    if len(numbers) < _MIN_ROWS:
        return wild
    rest = np.sort(numbers)
    # One wild value can hide another, so the search goes on without it.
    while found := _codes(rest) or _slips(rest) or [-x for x in _slips(-rest[::-1])]:
        wild += found
        rest = rest[~np.isin(rest, found)]
    return sorted(wild)


def describe_values(values: list[float]) -> str:
    """List numbers as they would be typed."""
    return listing(
        [int(x) if x.is_integer() and abs(x) < 1e15 else x for x in values], limit=5
    )


def _codes(ordered: Array) -> list[float]:
    """Return the codes at either end of some sorted numbers, if they stand apart."""
    values, counts = np.unique(ordered, return_counts=True)

    def n_codes(inwards: Array) -> int:
        is_code = [bool(_CODE.fullmatch(f"{x:.17g}")) for x in inwards[:_FEW]]
        return [*is_code, False].index(False)

    rest = values[n_codes(values) : len(values) - n_codes(values[::-1])]
    if len(rest) < 2:
        return []
    gaps = np.maximum(rest[0] - values, values - rest[-1])
    stands_apart = gaps / _MIN_GAP_OF_A_CODE > rest[-1] - rest[0]
    # However wide a column is, -999 does not belong among many amounts.
    has_wrong_sign = (values < 0) & (rest[0] >= 0) & (len(rest) >= _TAIL_ROWS)
    # Among a few prices, such as 19 and 29, a common 99 is one more.
    is_credible = (
        (counts <= _MAX_SHARE_OF_ONE_VALUE * len(ordered))
        | (values < 0)
        | (len(rest) >= _TAIL_ROWS)
    )
    return values[(stands_apart & is_credible) | has_wrong_sign].tolist()


def _slips(ordered: Array) -> list[float]:
    """Return the few greatest of some sorted numbers, if they are out of all reach."""
    values, firsts = np.unique(ordered, return_index=True)
    for n_wild in range(1, min(_MAX_DISTINCT + 1, len(values) - 1)):
        rest, least = ordered[: firsts[-n_wild]], values[-n_wild]
        share = _MAX_SHARE if n_wild > 1 else _MAX_SHARE_OF_ONE_VALUE
        if len(ordered) - len(rest) > max(_FEW, share * len(ordered)):
            break
        # The very lowest may be wild too, so they do not count for the range.
        span = rest[-1] - rest[min(_FEW, len(rest) // _TAIL_ROWS)]
        if (least - rest[-1]) / _MIN_GAP > span > 0 and _is_beyond_tail(least, rest):
            return values[-n_wild:].tolist()
    return []


def _is_beyond_tail(value: float, ordered: Array) -> bool:
    """Compare the leap to a value with the tail below it, by Hill's estimator."""
    middle = ordered[len(ordered) // 2]
    if middle == ordered[-1]:  # Such as a flag that is mostly on.
        middle = ordered[0]
    above = ordered[ordered > middle] - middle
    if len(above) < _MIN_ROWS_ABOVE:
        return False
    base, *tail = np.log(above[-min(_TAIL_ROWS, len(above) // 2 + 1) :])
    leap, climb = np.log(value - middle) - tail[-1], np.sum(np.subtract(tail, base))
    # The chance of such a leap is (1 + leap / climb) ** -len(tail).
    return bool(leap > climb * np.expm1(_MIN_SURPRISE / len(tail)))
