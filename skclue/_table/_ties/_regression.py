"""Find the few columns that fix a number, in spite of gaps and dirty rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..._typing import Array
from ._interface import MIN_ROWS

_MAX_ENTRIES = 32
# An entry is taken if it removes this share of what is left, and more than chance does.
_MIN_GAIN, _CHANCE = 0.02, 15
# Of the variance. Dirt and gaps can leave this much of an exact formula unexplained.
_MOST_LEFT_AT_FIRST = 0.5
# Of the standard deviation, once the dirty rows are set aside.
_MOST_LEFT = 0.12
_N_TRIMS, _TRIM = 5, 4.5
# An input stays if the error would grow by this factor without it.
_NEEDED = 1.4
_TINY = 1e-6
_ROWS_PER_WEIGHT = 4
_MIN_KNOWN = 0.8


@dataclass(frozen=True)
class Design:
    """Standardised entries, with NaN for gaps and for cells far from all others."""

    entries: Array
    #: Each entry's column, and its standard deviation.
    owners: Array
    scales: Array
    covariance: Array

    @classmethod
    def of(cls, entries: Array, owners: Array) -> Self:
        """Keep the entries that vary."""
        has_rows = np.sum(~np.isnan(entries), axis=0) >= MIN_ROWS
        entries, owners = entries[:, has_rows], owners[has_rows]
        if entries.size:
            low, high = np.nanquantile(entries, [0.02, 0.98], axis=0)
            reach = np.where(high > low, 2 * (high - low), np.inf)
            is_near = (low - reach <= entries) & (entries <= high + reach)
            entries = np.where(is_near, entries, np.nan)
        varies = np.fmax.reduce(entries) > np.fmin.reduce(entries)
        entries, owners = entries[:, varies], owners[varies]
        scales = np.nanstd(entries, axis=0)
        entries = (entries - np.nanmean(entries, axis=0)) / scales
        filled = np.nan_to_num(entries)
        return cls(entries, owners, scales, filled.T @ filled / len(filled))

    def explain(
        self, column: int, barred: set[int], n_retries: int = 3
    ) -> dict[int, float] | None:
        """Return the weights, by entry, of the columns that nearly fix a column."""
        (target,) = np.flatnonzero(self.owners == column).tolist()
        is_open = ~np.isin(self.owners, [column, *barred])
        chosen, left = self._select(target, is_open)
        if left > _MOST_LEFT_AT_FIRST:
            return None
        chosen += [k for k in self._jointly_needed(target, left) if is_open[k]]
        used = np.flatnonzero(np.isin(self.owners, self.owners[chosen]))
        table = self.entries[:, [*used, target]]
        table = table[~np.isnan(table).any(axis=1)]
        if len(table) < max(MIN_ROWS, _ROWS_PER_WEIGHT * len(used)):
            # One bystander with many gaps can leave too few whole rows.
            gaps = np.isnan(self.entries[:, used]).mean(axis=0)
            if not n_retries or gaps.max(initial=0) <= 1 - _MIN_KNOWN:
                return None
            gappiest = self.owners[used[gaps.argmax()]]
            return self.explain(column, barred | {gappiest}, n_retries - 1)
        table = np.column_stack([table[:, :-1], np.ones(len(table)), table[:, -1]])
        moments = _trimmed_moments(table)
        is_used = np.ones(len(used), dtype=bool)
        if (error := _solve(moments, is_used)[1]) > _MOST_LEFT:
            return None
        # Forward selection keeps bystanders, which only stood in for a true input.
        while len(columns := np.unique(self.owners[used[is_used]])):
            trials = [is_used & (self.owners[used] != j) for j in columns]
            errors = [_solve(moments, trial)[1] for trial in trials]
            if min(errors) > _NEEDED * error + _TINY:
                used, weights = used[is_used], _solve(moments, is_used)[0][:-1]
                weights = weights * self.scales[target] / self.scales[used]
                return dict(zip(used.tolist(), weights.tolist(), strict=True))
            is_used = trials[int(np.argmin(errors))]
        return None

    def _select(self, target: int, is_open: Array) -> tuple[list[int], float]:
        """Add the most useful entry while one helps; also return the variance left."""
        shared, own = self.covariance[target].copy(), self.covariance.diagonal().copy()
        start, chosen = own[target], list[int]()
        directions = np.zeros((_MAX_ENTRIES, len(own)))
        least = max(_MIN_GAIN, _CHANCE / len(self.entries))
        while len(chosen) < _MAX_ENTRIES and own[target] > _TINY**2:
            gains = np.where(is_open & (own > _TINY), shared**2 / own.clip(_TINY), 0)
            if gains[best := int(gains.argmax())] < least * own[target]:
                break
            new = self.covariance[best] - directions[:, best] @ directions
            directions[len(chosen)] = new = new / np.sqrt(own[best])
            shared, own = shared - new[target] * new, own - new**2
            chosen.append(best)
        return chosen, float(own[target] / start)

    def _jointly_needed(self, target: int, left: float) -> list[int]:
        """Return the entries that help only together, as a sum's do beside a proxy."""
        weights = np.abs(self._precision[target])
        has_rows = len(self.entries) > _ROWS_PER_WEIGHT * len(weights)
        if not has_rows or weights[target] * left < _NEEDED**2:
            return []
        # A category or a column with many gaps would cost more rows than it is worth.
        is_plain = np.bincount(self.owners)[self.owners] == 1
        is_plain &= self.covariance.diagonal() > _MIN_KNOWN
        largest = np.argsort(-weights * is_plain)[: min(_MAX_ENTRIES, is_plain.sum())]
        return largest[weights[largest] > _MIN_GAIN * weights[target]].tolist()

    @cached_property
    def _precision(self) -> Array:
        return np.linalg.inv(self.covariance + _TINY * np.eye(len(self.owners)))


def _trimmed_moments(table: Array) -> Array:
    """Return the second moments of the rows in which the last column is predictable."""
    kept, everything = table, np.ones(table.shape[1] - 2, dtype=bool)
    for _ in range(_N_TRIMS):
        weights, _ = _solve(kept.T @ kept / len(kept), everything)
        errors = np.abs(table[:, :-1] @ weights - table[:, -1])
        kept = table[errors <= _TRIM * np.median(errors) + _TINY]
    return kept.T @ kept / len(kept)


def _solve(moments: Array, is_used: Array) -> tuple[Array, float]:
    """Return the least-squares weights, the constant's last, and the typical error."""
    at = np.flatnonzero(np.append(is_used, True))
    # A category's levels add up to the constant, so a little ridge is needed.
    square = moments[np.ix_(at, at)] + 1e-12 * np.eye(len(at))
    weights = np.linalg.solve(square, moments[at, -1])
    return weights, max(moments[-1, -1] - weights @ moments[at, -1], 0) ** 0.5
