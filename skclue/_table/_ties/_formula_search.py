"""Find the columns that are sums or products of others, and sort them by dependency."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter

import numpy as np

from ..._typing import Array
from .._grid import Grid
from .._grid_search import commonest
from .._schema import Schema
from ._formulas import Formula
from ._interface import MAX_VIOLATED
from ._regression import Design

_MAX_LEVELS = 64
# An inexact formula's largest residual spread, as a share of the column's: for a
# product of several columns, for other round weights, and for any weights at all.
_PRODUCT_ERROR, _ROUND_ERROR, _ANY_ERROR = 0.1, 0.05, 0.01
_BAND_QUANTILES = 0.005, 0.995
_MIN_POSITIVE = 0.5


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
