"""Tell whether a column's own cells have changed between two tables."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import stats

from .._table import CategoricalColumn, Column, listing
from .._typing import Array
from .._wording import format_number, one_line

_QUANTILES = np.array([0.01, 0.03, *np.linspace(0.1, 0.9, 9), 0.97, 0.99])
_MOST_UNKNOWN = 50


class Finding(NamedTuple):
    """The evidence of a change in one column."""

    #: The logarithm of a p-value, corrected for all that was tried in the column.
    log_p: float
    #: The greatest change in a share of the rows.
    shift: float
    sentence: str


class Cells(NamedTuple):
    """One column of one table."""

    raw: Array
    values: Array
    is_missing: Array

    @property
    def is_unreadable(self) -> Array:
        """The unseen categories and the wild numbers."""
        return np.isnan(self.values) & ~self.is_missing

    @property
    def known(self) -> Array:
        return self.values[~np.isnan(self.values)]


class _Event(NamedTuple):
    """Something that holds of so many cells, out of so many, on each side."""

    words: str
    counts: list[int]
    totals: list[int]


def find_drift(column: Column, old: Cells, new: Cells) -> Finding:
    """Put each of some events to Fisher's exact test, and report the clearest."""
    events = list(_events(column, old, new))
    counts, totals = np.transpose([event[1:] for event in events], (1, 2, 0))
    law = stats.hypergeom(totals.sum(axis=0), counts.sum(axis=0), totals[1])
    tails = np.minimum(law.cdf(counts[1]), law.sf(counts[1] - 1))
    # Where a tail is too small for a float, its first term is nearly all of it.
    log_tails = np.log(tails, out=law.logpmf(counts[1]), where=tails > 0)
    shares, clearest = counts / totals, log_tails.argmin()
    before, after = shares[:, clearest]
    return Finding(
        min(0.0, log_tails[clearest] + np.log(2 * len(events))),
        np.abs(shares[1] - shares[0]).max(),
        f"{events[clearest].words}: {_percent(before)} → {_percent(after)}",
    )


def _events(column: Column, old: Cells, new: Cells) -> Iterator[_Event]:
    def event(words: str, *masks: Array) -> _Event:
        return _Event(words, [m.sum() for m in masks], [len(m) for m in masks])

    yield event("missing", old.is_missing, new.is_missing)
    if old.is_unreadable.any() or new.is_unreadable.any():
        unreadable = [*new.raw[new.is_unreadable], *old.raw[old.is_unreadable]]
        words = f"unknown, as {listing(dict.fromkeys(unreadable), limit=2)}"
        yield event(one_line(words), old.is_unreadable, new.is_unreadable)
        # Unknown cells may also take each other's place.
        counts = [Counter(side.raw[side.is_unreadable].tolist()) for side in (old, new)]
        for cell, _ in (counts[0] + counts[1]).most_common(_MOST_UNKNOWN):
            yield _Event(
                one_line(cell), [c[cell] for c in counts], [len(old.raw), len(new.raw)]
            )
    before, after = old.known, new.known
    if not (len(before) and len(after)):
        return
    # What is tried depends on both sides alike, which keeps the tests exact.
    both = np.concatenate([before, after])
    distinct = np.unique(both)
    if isinstance(column, CategoricalColumn):
        for level, name in zip(distinct, column.cells(distinct), strict=True):
            yield event(one_line(name), before == level, after == level)
    else:
        # The distinct values' quantiles see beside a spike.
        knots = [np.quantile(a, _QUANTILES, method="lower") for a in (both, distinct)]
        for knot in np.setdiff1d(knots, distinct[-1:]):
            yield event(f"above {format_number(knot)}", before > knot, after > knot)


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"
