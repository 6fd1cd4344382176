"""Robust forward selection of the few columns that determine a numeric column."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..._typing import Array
from ._interface import MIN_ROWS

_MAX_ENTRIES = 32
# An entry is added if it removes this share of the residual variance, and more than
# chance would.
_MIN_GAIN, _MIN_CHI_SQUARE = 0.02, 15
# The share of variance that outliers and missing cells can leave unexplained in an
# exact formula.
_MAX_UNTRIMMED_VARIANCE = 0.5
# As a share of the column's standard deviation, once outlying rows are trimmed.
_MAX_RESIDUAL_STD = 0.12
_N_TRIMS, _TRIM = 5, 4.5
# An input stays if the error would grow by this factor without it.
_MIN_ERROR_GROWTH = 1.4
_TINY = 1e-6
_ROWS_PER_WEIGHT = 4
_MIN_KNOWN = 0.8


@dataclass(frozen=True)
class Design:
    """A standardised design matrix, with NaN for missing cells and for outliers."""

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
            margin = np.where(high > low, 2 * (high - low), np.inf)
            is_near = (low - margin <= entries) & (entries <= high + margin)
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
        """Return the weights, by entry, of inputs that nearly determine a column."""
        (target,) = np.flatnonzero(self.owners == column).tolist()
        is_candidate = ~np.isin(self.owners, [column, *barred])
        chosen, unexplained = self._select(target, is_candidate)
        if unexplained > _MAX_UNTRIMMED_VARIANCE:
            return None
        chosen += [
            k for k in self._jointly_needed(target, unexplained) if is_candidate[k]
        ]
        used = np.flatnonzero(np.isin(self.owners, self.owners[chosen]))
        table = self.entries[:, [*used, target]]
        table = table[~np.isnan(table).any(axis=1)]
        if len(table) < max(MIN_ROWS, _ROWS_PER_WEIGHT * len(used)):
            # One irrelevant column that is often missing can leave too few complete
            # rows.
            missing_shares = np.isnan(self.entries[:, used]).mean(axis=0)
            if not n_retries or missing_shares.max(initial=0) <= 1 - _MIN_KNOWN:
                return None
            most_missing = self.owners[used[missing_shares.argmax()]]
            return self.explain(column, barred | {most_missing}, n_retries - 1)
        table = np.column_stack([table[:, :-1], np.ones(len(table)), table[:, -1]])
        moments = _trimmed_moments(table)
        is_used = np.ones(len(used), dtype=bool)
        if (error := _solve(moments, is_used)[1]) > _MAX_RESIDUAL_STD:
            return None
        # Backward elimination, of the columns that were only proxies for a true input.
        while len(columns := np.unique(self.owners[used[is_used]])):
            trials = [is_used & (self.owners[used] != j) for j in columns]
            errors = [_solve(moments, trial)[1] for trial in trials]
            if min(errors) > _MIN_ERROR_GROWTH * error + _TINY:
                used, weights = used[is_used], _solve(moments, is_used)[0][:-1]
                weights = weights * self.scales[target] / self.scales[used]
                return dict(zip(used.tolist(), weights.tolist(), strict=True))
            is_used = trials[int(np.argmin(errors))]
        return None

    def _select(self, target: int, is_candidate: Array) -> tuple[list[int], float]:
        """Select entries greedily; also return the share of variance unexplained."""
        covariances, variances = (
            self.covariance[target].copy(),
            self.covariance.diagonal().copy(),
        )
        start, chosen = variances[target], list[int]()
        directions = np.zeros((_MAX_ENTRIES, len(variances)))
        min_gain = max(_MIN_GAIN, _MIN_CHI_SQUARE / len(self.entries))
        while len(chosen) < _MAX_ENTRIES and variances[target] > _TINY**2:
            gains = np.where(
                is_candidate & (variances > _TINY),
                covariances**2 / variances.clip(_TINY),
                0,
            )
            if gains[best := int(gains.argmax())] < min_gain * variances[target]:
                break
            new = self.covariance[best] - directions[:, best] @ directions
            directions[len(chosen)] = new = new / np.sqrt(variances[best])
            covariances, variances = covariances - new[target] * new, variances - new**2
            chosen.append(best)
        return chosen, float(variances[target] / start)

    def _jointly_needed(self, target: int, unexplained: float) -> list[int]:
        """Return entries that help only together, such as terms hidden by a proxy."""
        weights = np.abs(self._precision[target])
        has_rows = len(self.entries) > _ROWS_PER_WEIGHT * len(weights)
        if not has_rows or weights[target] * unexplained < _MIN_ERROR_GROWTH**2:
            return []
        # A category or an often missing column would cost more rows than it is worth.
        is_plain = np.bincount(self.owners)[self.owners] == 1
        is_plain &= self.covariance.diagonal() > _MIN_KNOWN
        largest = np.argsort(-weights * is_plain)[: min(_MAX_ENTRIES, is_plain.sum())]
        return largest[weights[largest] > _MIN_GAIN * weights[target]].tolist()

    @cached_property
    def _precision(self) -> Array:
        return np.linalg.inv(self.covariance + _TINY * np.eye(len(self.owners)))


def _trimmed_moments(table: Array) -> Array:
    """Return the second moments, without rows whose last column is badly fitted."""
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
