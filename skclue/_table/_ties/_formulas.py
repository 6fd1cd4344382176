"""A column that is a sum or a product of others."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._typing import Array
from .._schema import Schema
from ._base import Draft, Rule, Tie


@dataclass(frozen=True)
class Formula(Tie):
    """A column as a function of its inputs. When they change, that column follows."""

    #: That column, and then its inputs.
    columns: list[int]
    #: A number's factor or exponent, or what each of a category's levels adds.
    weights: list[float | list[float]]
    #: Added to a sum, or multiplying a product.
    constant: float
    is_product: bool
    #: The least and the greatest residual, which is relative for a product. An exact
    #: formula has none, but its column may be rounded by up to ``slack``.
    band: list[float]
    slack: float
    #: Each input's contribution, as a share of the column's standard deviation.
    parts: list[float]

    @property
    def column(self) -> int:
        return self.columns[0]

    @property
    def inputs(self) -> list[int]:
        return self.columns[1:]

    @property
    def is_exact(self) -> bool:
        return not any(self.band)

    @np.errstate(all="ignore")
    def predict(self, values: Array) -> Array:
        """Compute the column, skipping the inputs that are missing."""
        result = np.full(len(values), self.constant)
        for j, weight in zip(self.inputs, self.weights, strict=True):
            cells = values[:, j]
            is_known = cells == cells
            if isinstance(weight, list):
                result += np.take(weight, cells.astype(int), mode="clip") * is_known
            elif self.is_product:
                result *= np.where(is_known, cells, 1) ** weight
            else:
                result += np.where(is_known, cells, 0) * weight
        return result

    def holds(self, values: Array) -> Array:
        """Mark the rows that keep the formula, or that lack one of its cells."""
        return self._holds(values, self.predict(values))

    def _holds(self, values: Array, predicted: Array) -> Array:
        lower, upper = self._limits(predicted)
        own = values[:, self.column]
        return ((lower <= own) & (own <= upper)) | self.has_gaps(values)

    @np.errstate(all="ignore")
    def repair(self, draft: Draft) -> Array:
        j, grid = self.column, draft.grid.by_column[self.column]
        before, after = self.predict(draft.old), self.predict(draft.new)
        held = self._holds(draft.old, before)
        lower, upper = self._limits_for(draft, held, before, after)
        own, has_gaps = draft.old[:, j], self.has_gaps(draft.new)
        # A row keeps its residual, unless that is only rounding.
        carried = after + self._residuals(draft, before, after)
        carried = np.where(np.isfinite(carried), carried, after)
        carried = np.where(self.is_exact & ~has_gaps, after, carried)
        is_filled = draft.changed(self.columns) & np.isnan(draft.old[:, self.columns])
        is_within = (lower <= draft.new[:, j]) & (draft.new[:, j] <= upper)
        wanted = np.select(
            [is_filled[:, 0], ~held, after != before],
            [
                np.where(is_within, draft.new[:, j], after),
                draft.new[:, j],
                carried,
            ],
            own,
        )
        wanted = wanted.clip(grid.at_least(lower), grid.at_most(upper))
        stays = is_within & (wanted == draft.new[:, j]) & ~is_filled[:, 0]
        draft.move(j, wanted, ~stays & ((after != before) | ~is_within))
        for k in np.flatnonzero(is_filled[:, 1:].any(axis=0)).tolist():
            self._solve_for(k, draft, is_filled[:, 1 + k])
            lower, upper = self._limits_for(
                draft, held, before, self.predict(draft.new)
            )
        own = draft.new[:, j]
        return ~((lower <= own) & (own <= upper) | np.isnan(own))

    def mark_followers(self, values: Array, followers: Array) -> None:
        # In a row that breaks the formula, this very cell may be what is wrong.
        followers[:, self.column] |= self.holds(values)

    def causes(self) -> Iterator[tuple[int, int, float]]:
        for j, part in zip(self.inputs, self.parts, strict=True):
            yield self.column, j, part

    def rules(self, schema: Schema) -> Iterator[Rule]:
        names = [schema.names[j] for j in self.inputs]
        terms = list(zip(names, self.weights, strict=True))
        formula = (_product if self.is_product else _sum)(self.constant, terms)
        if not self.is_exact:
            error = max(map(abs, self.band))
            amount = f"{100 * error:.2g}%" if self.is_product else f"{error:.3g}"
            formula += f", to within {amount}"
        kind = "product" if self.is_product else "sum"
        if len(self.inputs) == 1:
            kind = "lookup" if isinstance(self.weights[0], list) else "copy"
        yield Rule(kind, self.columns, f"{schema.names[self.column]} is {formula}.")

    def has_gaps(self, values: Array) -> Array:
        """Mark the rows that lack one of its cells."""
        return np.isnan(values[:, self.columns].sum(axis=1))

    @np.errstate(all="ignore")
    def _limits(self, predicted: Array) -> tuple[Array, Array]:
        unit = np.abs(predicted) if self.is_product else 1
        low, high = (predicted + unit * error for error in self.band)
        return low - self.slack, high + self.slack

    @np.errstate(all="ignore")
    def _limits_for(
        self, draft: Draft, held: Array, before: Array, after: Array
    ) -> tuple[Array, Array]:
        """Return the allowed range, widened by each row's original residual."""
        residuals = self._residuals(draft, before, after)
        own = after + np.where(held, 0, residuals)
        lower, upper = self._limits(after)
        room = np.where(self.has_gaps(draft.new), np.inf, 0)
        return np.fmin(lower, own) - room, np.fmax(upper, own) + room

    def _residuals(self, draft: Draft, before: Array, after: Array) -> Array:
        """Return the rows' own, such that neither they nor their ratios grow."""
        scale = np.fmin(np.abs(after / before), 1) if self.is_product else 1
        return scale * (draft.old[:, self.column] - before)

    def _solve_for(self, k: int, draft: Draft, where: Array) -> None:
        """Solve for input ``k``, where it was imputed and the column is known."""
        j, weight = self.inputs[k], self.weights[k]
        where, neutral = where & ~self.holds(draft.new), draft.new.copy()
        neutral[:, j] = np.nan
        own, rest = draft.new[:, self.column], self.predict(neutral)
        if isinstance(weight, list):
            # Among several categories, it would be a guess that might break exclusions.
            levels = np.abs((own - rest)[:, None] - weight).argmin(axis=1)
            draft.move(j, levels, where & (len(self.inputs) == 1))
        elif self.is_product:
            draft.move(j, (own / rest) ** (1 / weight), where)
        else:
            draft.move(j, (own - rest) / weight, where)


_Terms = list[tuple[object, float | list[float]]]


def _sum(constant: float, terms: _Terms) -> str:
    words, labels = "", [str(name) for name, w in terms if isinstance(w, list)]
    for name, weight in terms:
        if not isinstance(weight, list):
            factor = "" if abs(weight) == 1 else f"{abs(weight):g} * "
            words += f" {'-' if weight < 0 else '+'} {factor}{name}"
    if len(labels) > 1:
        words += f" + an amount for each of {', '.join(labels)}"
    elif labels:
        words += f" + a number that depends on {labels[0]}"
    elif constant:
        words += f" {'-' if constant < 0 else '+'} {abs(constant):g}"
    return words.removeprefix(" +").strip()


def _product(constant: float, terms: _Terms) -> str:
    words = f"{float(f'{constant:.3g}'):g}"
    for name, weight in sorted(terms, key=lambda term: np.all(np.less(term[1], 0))):
        assert not isinstance(weight, list)
        power = "" if abs(weight) == 1 else f"^{abs(weight):g}"
        words += f" {'/' if weight < 0 else '*'} {name}{power}"
    return words.removeprefix("1 * ")
