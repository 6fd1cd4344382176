"""All the ties of a table, and its grid."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ..._typing import Array, ColumnSpec, State
from .._columns import NumericColumn
from .._grid import Grid
from .._schema import Schema
from ._dummies import Dummies, find_dummies
from ._exclusion_search import find_exclusions
from ._exclusions import Exclusions
from ._formula_search import dependants, find_formulas
from ._formulas import Formula
from ._grid_search import find_grid
from ._interface import MIN_ROWS, Draft, Tie
from ._orderings import Ordering, find_orderings

_KINDS: dict[str, Any] = {
    "dummies": Dummies,
    "exclusions": Exclusions,
    "formula": Formula,
    "ordering": Ordering,
}
# Rules about rare levels need many rows to be detected; formulas do not.
_MAX_ROWS, _MAX_CELLS, _MAX_ROWS_FOR_FORMULAS = 50_000, 2**22, 2000
# Every pair of columns is tried, so wider tables are not searched.
_MAX_COLUMNS = 2000
_MAX_ROUNDS = 6


@dataclass(frozen=True)
class Ties:
    """A table's ties and grid, which make edited or imputed rows consistent."""

    schema: Schema
    grid: Grid
    #: In the order in which they repair.
    ties: list[Tie]
    #: The columns whose new values may lie beyond the training range.
    unlimited: Sequence[int] = ()

    @classmethod
    def of_grid(cls, schema: Schema, values: Array, whole: ColumnSpec) -> Self:
        """Learn the grid, and no ties. ``whole`` is ``integer_features``."""
        only_whole = not isinstance(whole, str)
        return cls(schema, find_grid(schema, values, only_whole=only_whole), [])

    def with_ties_of(self, values: Array, *, of_gaps: bool) -> Self:
        """Find the ties in training rows; with ``of_gaps``, missingness counts too."""
        schema = self.schema
        is_too_wide = len(schema.columns) > _MAX_COLUMNS
        if len(values) < MIN_ROWS or is_too_wide or schema.image_shape is not None:
            return self
        max_rows = min(_MAX_ROWS, _MAX_CELLS // values.shape[1])
        values = values[np.random.default_rng(0).permutation(len(values))[:max_rows]]
        # Ties do not depend on whether the user wants numbers rounded.
        grid = find_grid(schema, values, only_whole=False)
        dummies = list(find_dummies(schema, values))
        formulas = find_formulas(schema, values[:_MAX_ROWS_FOR_FORMULAS], grid)

        explained = np.zeros((values.shape[1],) * 2, dtype=bool)
        for group in dummies:
            explained[np.ix_(group.columns, group.columns)] = True
        for formula in formulas:
            if len(formula.inputs) == 1 or not formula.is_exact:
                j, inputs = formula.column, formula.inputs
                explained[j, inputs] = explained[inputs, j] = True
        exclusions = find_exclusions(schema, values, grid, explained, of_gaps=of_gaps)
        numbers = schema.owners[schema.measurements]
        orderings = [
            tie
            for tie in find_orderings(values, numbers[~grid.is_flag[numbers]])
            if not any({tie.lesser, tie.greater} <= {*f.columns} for f in formulas)
        ]
        return replace(self, ties=[*dummies, *exclusions, *orderings, *formulas])

    @classmethod
    def from_state(cls, schema: Schema, state: State | None) -> Self:
        """Undo `to_state`. Without one, no tie or grid is known."""
        if state is None:
            return cls(schema, schema.grid, [])
        ties = [_KINDS[kind](**tie) for kind, tie in state["ties"]]
        return cls(schema, Grid(**state["steps"]), ties)

    def to_state(self) -> State:
        """Return arrays and built-in types. The key ``"steps"`` holds the grid."""
        ties = [
            [kind, {field.name: getattr(tie, field.name) for field in fields(own)}]
            for tie in self.ties
            for kind, own in _KINDS.items()
            if isinstance(tie, own)
        ]
        return {"steps": asdict(self.grid), "ties": ties}

    def to_frame(self) -> pd.DataFrame:
        """Return a frame that describes each rule."""
        lines = [
            (kind, tuple(self.schema.names[j] for j in columns), sentence)
            for tie in self.ties
            for kind, columns, sentence in tie.rules(self.schema)
        ]
        return pd.DataFrame(lines, columns=["kind", "columns", "rule"])

    def structural_gaps(self, values: Array) -> Array:
        """Mark the cells that must be missing, such as an absent garage's quality."""
        found = np.zeros(values.shape, dtype=bool)
        for tie in self.ties:
            if isinstance(tie, Exclusions):
                found |= tie.structural_gaps(values)
        return found

    def with_derived(self, derived: dict[int, Tie]) -> Self:
        """Add the ties of user-derived columns, dropping the formulas that conflict."""
        inputs = {j: [k for _, k, _ in tie.causes()] for j, tie in derived.items()}
        kept = []
        for tie in self.ties:
            if isinstance(tie, Formula):
                if tie.column in inputs or dependants(tie.column, inputs) & {
                    *tie.inputs
                }:
                    continue
                inputs[tie.column] = tie.inputs
            kept.append(tie)
        # A derived column may leave the training range, and its grid.
        is_derived = np.isin(np.arange(len(self.schema.columns)), list(derived))
        grid = self.grid.without(is_derived)
        return replace(
            self, grid=grid, ties=[*kept, *derived.values()], unlimited=list(derived)
        )

    @cached_property
    def limits(self) -> Array:
        """The least and the greatest new value of each column."""
        low, high = np.transpose(
            [
                c.limits
                if isinstance(c, NumericColumn) and j not in self.unlimited
                else (-np.inf, np.inf)
                for j, c in enumerate(self.schema.columns)
            ]
        )
        on_grid = np.array([self.grid.at_least(low), self.grid.at_most(high)])
        return np.where(on_grid[0] <= on_grid[1], on_grid, [low, high])

    @cached_property
    def influence(self) -> Array:
        """(columns, columns): the share of a change in column i that is due to j."""
        influence = np.eye(len(self.schema.columns))
        for tie in self.ties:
            before = influence.copy()
            for follower, cause, part in tie.causes():
                influence[follower] += min(part, 1) * before[cause]
        return influence

    @cached_property
    def has_followers(self) -> bool:
        """Whether `influence` is anything but the identity."""
        return any(any(tie.causes()) for tie in self.ties)

    def followers(self, values: Array) -> Array:
        """Mark the cells that change only as a result of others."""
        followers = np.zeros(values.shape, dtype=bool)
        for tie in self.ties:
            tie.mark_followers(values, followers)
        return followers

    @cached_property
    def redundant_levels(self) -> list[int]:
        """The encoded levels that repeat an earlier level, and should follow it."""
        is_level = self.schema.categorical[self.schema.owners]
        found = [
            tie.redundant_levels for tie in self.ties if isinstance(tie, Exclusions)
        ]
        return [entry for entries in found for entry in entries if is_level[entry]]

    def draft(self, old: Array, new: Array, movable: Array, row_ids: Array) -> Draft:
        """Prepare rows whose only limits are those of the training range."""
        low, high = (np.broadcast_to(end, old.shape) for end in self.limits)
        allowed = np.broadcast_to(True, (len(old), len(self.schema.owners)))
        return Draft(old, new, movable, low, high, allowed, self.grid, row_ids)

    def repair(self, draft: Draft) -> Array:
        """Move the followers, and return the mask of cells that still break a tie."""
        violations, rows = (
            np.zeros(draft.new.shape, dtype=bool),
            np.arange(len(draft.new)),
        )
        part = draft
        # A follower may break an earlier tie, so the rows that moved go round again.
        for n_left in reversed(range(_MAX_ROUNDS)):
            has_moved = np.zeros(len(rows), dtype=bool)
            broken = np.zeros(part.new.shape, dtype=bool)
            for tie in self.ties:
                if not len(at := np.flatnonzero(tie.concerns(part))):
                    continue
                concerned = part.take(at)
                if n_left:
                    tie.repair(concerned)
                    has_moved[at] |= np.any(
                        abs(concerned.new - part.new[at]) > 0, axis=1
                    )
                    part.new[at] = concerned.new
                broken[at] |= tie.violations(concerned)
            draft.new[rows], violations[rows] = part.new, broken
            if not has_moved.any() or len(self.ties) == 1:
                break
            rows, part = rows[has_moved], part.take(has_moved)
        return violations

    def complete(self, given: Array, filled: Array) -> Array:
        """Fill the missing cells of ``given`` from ``filled``, rounded and repaired."""
        is_filled = np.isnan(given) & ~np.isnan(filled)
        new = np.where(is_filled, self.grid.nearest(filled).clip(*self.limits), given)
        self.repair(self.draft(given, new, is_filled, np.arange(len(given))))
        return new
