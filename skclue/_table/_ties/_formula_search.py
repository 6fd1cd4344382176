"""Find the columns that are sums or products of others, and sort them by dependency."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Self

import numpy as np

from ..._typing import Array
from .._grid import Grid
from .._grid_search import commonest
from .._schema import Schema
from ._base import MAX_VIOLATED, MIN_ROWS
from ._formulas import Formula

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

_MAX_LEVELS = 64
# An inexact formula's largest residual spread, as a share of the column's: for a
# product of several columns, for other round weights, and for any weights at all.
_PRODUCT_ERROR, _ROUND_ERROR, _ANY_ERROR = 0.1, 0.05, 0.01
_BAND_QUANTILES = 0.005, 0.995
_MIN_POSITIVE = 0.5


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


def find_formulas(schema: Schema, values: Array, grid: Grid) -> list[Formula]:
    """Return at most one formula for each column, after those for its inputs."""
    finders = [_Finder.of(schema, values, grid, logs) for logs in (False, True)]

    def best(j: int, barred: set[int]) -> Formula | None:
        found = filter(None, (finder.find(j, barred) for finder in finders))
        return min(found, key=precedence, default=None)

    def precedence(formula: Formula) -> tuple[float, ...]:
        # Prefer to derive a total from its parts. Otherwise derive the column that is
        # rounded most finely, or that varies most, since it can absorb any change in
        # the others.
        j, largest = formula.column, round(max(formula.parts), 2)
        if not formula.is_exact:
            return 2, 0, largest, -j
        signs = {np.sign(w) for w in formula.weights if not isinstance(w, list)}
        is_total = signs == {1} and len(formula.inputs) > 1 and not formula.is_product
        coarseness = grid.spacing[j] / np.nanstd(values[:, j])
        return not is_total, float(f"{coarseness:.2g}"), largest, -j

    numbers = schema.owners[schema.measurements].tolist()
    first = filter(None, (best(j, set()) for j in numbers))
    formulas: dict[int, Formula] = {}
    for j in [formula.column for formula in sorted(first, key=precedence)]:
        if formula := best(j, dependants(j, [f.columns for f in formulas.values()])):
            formulas[j] = formula
    order = TopologicalSorter({j: f.inputs for j, f in formulas.items()}).static_order()
    return [formulas[j] for j in order if j in formulas]


def dependants(column: int, formulas: list[list[int]]) -> set[int]:
    """Return a column and all that are worked out from it, given formulas' columns."""
    found = {column}
    while new := {j for j, *inputs in formulas if found.intersection(inputs)} - found:
        found |= new
    return found


@dataclass(frozen=True)
class _Finder:
    """Finds sums of numbers and levels or, as sums of logarithms, products."""

    schema: Schema
    values: Array
    grid: Grid
    is_product: bool
    design: Design
    #: For each entry of the design, its level.
    levels: Array

    @classmethod
    def of(
        cls, schema: Schema, values: Array, grid: Grid, is_product: bool
    ) -> "_Finder":
        owners, is_level = schema.owners, schema.categorical[schema.owners]
        levels = np.arange(len(owners)) - owners.searchsorted(owners)
        is_usable = np.bincount(owners)[owners] <= _MAX_LEVELS
        if is_product:
            is_positive = np.mean(values > 0, axis=0) >= _MIN_POSITIVE
            is_usable = ~is_level & is_positive[owners]
        usable = np.flatnonzero(is_usable & ~schema.constant[owners])
        cells = values[:, owners[usable]]
        if is_product:
            entries = np.log(np.where(cells > 0, cells, np.nan))
        else:
            is_hot = is_level[usable] & ~np.isnan(cells)
            entries = np.where(is_hot, cells == levels[usable], cells)
        design = Design.of(entries, usable)
        by_column = replace(design, owners=owners[design.owners])
        return cls(schema, values, grid, is_product, by_column, levels[design.owners])

    def find(self, j: int, barred: set[int]) -> Formula | None:
        """Return a formula for column ``j`` that uses no ``barred`` column."""
        if self.grid[j].is_flag or j not in self.design.owners:
            return None
        if (weights := self.design.explain(j, barred)) is None:
            return None
        fitted = self._formula(j, weights)
        exact = max(self._roundings(fitted), key=self._share_kept)
        exact = self._with_rare_terms(exact, barred)
        # If the column is nearly always 0, the formula must fit the other rows too.
        _, usual = commonest(self.values[self._is_complete(exact), j])
        min_share = 1 - MAX_VIOLATED * min(1, 3 * (1 - usual))
        if self._share_kept(exact) >= min_share:
            return exact
        return self._with_band(fitted, min_share)

    def _formula(self, j: int, by_entry: dict[int, float]) -> Formula:
        owners, entries = self.design.owners, np.array(list(by_entry))
        inputs, factors = np.unique(owners[entries]), np.array([*by_entry.values()])
        weights: list[float | list[float]] = []
        parts = []
        for k in inputs:
            own = owners[entries] == k
            effects = np.zeros(self.schema.columns[k].width)
            effects[self.levels[entries[own]]] = factors[own]
            is_label = self.schema.categorical[k]
            weights.append(effects.tolist() if is_label else float(effects[0]))
            sizes = factors[own] * self.design.scales[entries[own]]
            part = np.nanstd(self.design.entries[:, entries[own]] @ sizes)
            parts.append(float(part / self._column_std(j)))
        size = np.nanquantile(np.abs(self.values[:, j]), 0.99)
        slack = float(self.grid.spacing[j] / 2 + 1e-6 * size)
        return Formula(
            [j, *inputs.tolist()], weights, 0.0, self.is_product, [0, 0], slack, parts
        )

    def _column_std(self, j: int) -> float:
        return float(self.design.scales[self.design.owners == j][0])

    def _is_complete(self, formula: Formula) -> Array:
        return ~formula.has_gaps(self.values)

    def _share_kept(self, formula: Formula) -> float:
        return float(formula.holds(self.values)[self._is_complete(formula)].mean())

    @np.errstate(all="ignore")
    def _residuals(self, formula: Formula) -> Array:
        own, predicted = self.values[:, formula.column], formula.predict(self.values)
        residuals = np.log(own / predicted) if self.is_product else own - predicted
        return residuals[self._is_complete(formula) & np.isfinite(residuals)]

    @np.errstate(over="ignore")
    def _with_weights(self, formula: Formula, weights: list[Array]) -> Formula:
        """Set the weights, and the constant that suits them."""
        as_lists = [weight.tolist() for weight in weights]
        plain = replace(formula, weights=as_lists, constant=float(self.is_product))
        # Huge exponents overflow in every row.
        middle = np.median(found) if len(found := self._residuals(plain)) else np.nan
        constant = np.exp(middle) if self.is_product else middle
        return replace(plain, constant=float(constant))

    def _roundings(self, fitted: Formula) -> Iterator[Formula]:
        """Yield the formula with its coefficients rounded to more and more digits."""
        for digits in (1, 2, 3, 4, 6, 12):
            weights = [
                np.array(w if isinstance(w, list) else float(f"{w:.{digits}g}"))
                for w in fitted.weights
            ]
            formula = self._with_weights(fitted, weights)
            yield replace(formula, constant=float(self.is_product))
            for n in (2, 4, 12):
                yield replace(formula, constant=float(f"{formula.constant:.{n}g}"))

    @np.errstate(invalid="ignore")
    def _with_rare_terms(self, formula: Formula, barred: set[int]) -> Formula:
        """Add to a sum the terms that are mostly 0, whose rows looked like outliers."""
        if self.is_product or self._share_kept(formula) < 0.5:
            return formula
        rows = self.values[~formula.holds(self.values)]
        residuals = rows[:, formula.column] - formula.predict(rows)
        for sign in (1.0, -1.0):
            n_fixed = np.sum(abs(sign * rows - residuals[:, None]) <= formula.slack, 0)
            n_fixed[[*formula.columns, *barred]] = 0
            k = int((n_fixed * ~self.schema.categorical).argmax())
            wider = replace(
                formula,
                columns=[*formula.columns, k],
                weights=[*formula.weights, sign],
                parts=[*formula.parts, 0.0],
            )
            if n_fixed[k] > 1 and self._share_kept(wider) > self._share_kept(formula):
                return self._with_rare_terms(wider, barred)
        return formula

    def _with_band(self, fitted: Formula, min_share: float) -> Formula | None:
        """Return an inexact formula with its range of residuals, if these are small."""
        weights = [np.array(weight) for weight in fitted.weights]
        if self.is_product:
            rounded = [np.round(2 * w) / 2 for w in weights]
        else:
            rounded = [w if w.ndim else np.sign(w) for w in weights]
        is_compound = self.is_product and len(weights) > 1
        trials = [(rounded, _PRODUCT_ERROR if is_compound else _ROUND_ERROR)]
        if is_compound:
            # Correlated inputs can trade exponents, so try rounding their running sum
            # too.
            sums = np.round(2 * np.cumsum(weights)) / 2
            trials.append(
                (list(map(np.array, np.diff(sums, prepend=0))), _PRODUCT_ERROR)
            )
        for trial, share in [*trials, (weights, _ANY_ERROR)]:
            formula = self._with_weights(fitted, trial)
            limit, residuals = (
                share * self._column_std(fitted.column),
                self._residuals(formula),
            )
            usual = residuals[np.abs(residuals) <= 3 * limit]
            is_close = len(usual) >= max(1, min_share * len(residuals))
            if is_close and usual.std() <= limit and all(w.any() for w in trial):
                band = np.quantile(usual, _BAND_QUANTILES)
                band = np.expm1(band) if self.is_product else band
                slack = fitted.slack - self.grid.spacing[fitted.column] / 2
                return replace(formula, band=band.tolist(), slack=float(slack))
        return None
