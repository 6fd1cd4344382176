"""Find all the ties of a table, and keep them and its grid when cells change."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any, Self

import numpy as np
import pandas as pd

from ..._typing import Array, State
from .._grid import Grid
from .._grid_search import find_grid
from .._schema import Schema
from ._base import MIN_ROWS, Draft, Tie
from ._dependence import Dependence, DependenceIndex
from ._dependence_search import find_dependences, find_dummies, find_exclusions
from ._formula_search import dependants, find_formulas
from ._formulas import Formula
from ._orderings import Ordering, find_orderings

_KINDS = {"dependence": Dependence, "formula": Formula, "ordering": Ordering}
_MAX_ROUNDS, _NO_LIMITS = 4, (-np.inf, np.inf)

# Rules about rare levels need many rows to be detected; formulas do not.
_MAX_ROWS, _MAX_CELLS, _MAX_ROWS_FOR_FORMULAS = 50_000, 2**22, 2000
# Every pair of columns is tried, so wider tables are not searched.
_MAX_COLUMNS = 2000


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
    def from_state(cls, schema: Schema, state: State) -> Self:
        """Undo `to_state`."""
        ties = [_KINDS[kind](**tie) for kind, tie in state["ties"]]
        return cls(schema, Grid(**state["steps"]), ties)

    def to_state(self) -> State:
        """Return arrays and built-in types. The key ``"steps"`` holds the grid."""
        kinds: dict[type, str] = {own: kind for kind, own in _KINDS.items()}
        found: list[Any] = [tie for tie in self.ties if type(tie) in kinds]
        ties = [[kinds[type(tie)], asdict(tie)] for tie in found]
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
        for _, repairer in self._repairers:
            if isinstance(repairer, DependenceIndex):
                found |= repairer.structural_gaps(values)
        return found

    def with_derived(self, derived: dict[int, Tie]) -> Self:
        """Add the ties of user-derived columns, and drop those that they overrule."""
        graph, kept = [tie.columns for tie in derived.values()], []
        for tie in self.ties:
            j, *inputs = tie.columns
            if isinstance(tie, Formula):
                if j in derived or dependants(j, graph) & {*inputs}:
                    continue
                graph.append(tie.columns)
            if not (isinstance(tie, Dependence) and derived.keys() & tie.columns):
                kept.append(tie)
        # A derived column may leave the training range, and its grid.
        grid = self.grid.without(np.isin(range(len(self.grid.size)), list(derived)))
        return type(self)(self.schema, grid, [*kept, *derived.values()], list(derived))

    @cached_property
    def limits(self) -> Array:
        """The least and the greatest new value of each column."""
        ends = np.array([getattr(c, "limits", _NO_LIMITS) for c in self.schema.columns])
        ends[list(self.unlimited)] = _NO_LIMITS
        low, high = ends.T
        on_grid = np.array([self.grid.at_least(low), self.grid.at_most(high)])
        return np.where(on_grid[0] <= on_grid[1], on_grid, ends.T)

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
    def directed(self) -> Self:
        """Just the ties in which some cells are the results of others."""
        return replace(self, ties=[tie for tie in self.ties if any(tie.causes())])

    def loose_pairs(self, j: int) -> Array:
        """Mark the columns that share no tie with one, if either of them has any."""
        is_tied = self._columns.sum(axis=1) > 0
        return (is_tied | is_tied[j]) & (self._columns @ self._columns[j] == 0)

    def followers(self, values: Array) -> Array:
        """Mark the cells that change only as a result of others."""
        followers = np.zeros(values.shape, dtype=bool)
        for tie in self.ties:
            tie.mark_followers(values, followers)
        return followers

    @cached_property
    def redundant_levels(self) -> list[int]:
        """The encoded levels that repeat an earlier level, and should follow it."""
        found = []
        for tie in self.ties:
            j = tie.columns[-1]
            if isinstance(tie, Dependence) and self.schema.categorical[j]:
                found += [self.schema.spans[j].start + k for k in tie.repeated_levels()]
        return found

    def draft(self, old: Array, new: Array, movable: Array, row_ids: Array) -> Draft:
        """Prepare rows whose only limits are those of the training range."""
        low, high = (np.broadcast_to(end, old.shape) for end in self.limits)
        allowed = np.broadcast_to(True, (len(old), len(self.schema.owners)))
        limits = movable, low, high, allowed
        return Draft(old, new, *limits, self.schema, self.grid, row_ids)

    def repair(self, draft: Draft) -> Array:
        """Move the followers, and return the mask of cells that still break a tie."""
        # Both are (rows, ties). A follower may break another tie, which is then due.
        reads = np.maximum(self._columns, [tie.reads_all for tie in self.ties])
        is_due = draft.changed() @ reads > 0
        is_broken = np.zeros_like(is_due)
        for span, repairer in _MAX_ROUNDS * self._repairers:
            if is_due[:, span].any():
                rows = np.flatnonzero(is_due[:, span].any(axis=1))
                fails = repairer.repair(part := draft.take(rows)).reshape(len(rows), -1)
                old, new = np.fmin([draft.new[rows], part.new], np.inf)
                is_due[rows] |= (old != new) @ reads > 0
                draft.new[rows], is_broken[rows, span] = part.new, fails
                is_due[:, span] = is_due[
                    rows[fails.any(1) & draft.stops_at_failure]
                ] = False
        return (is_broken | is_due) @ self._columns.T > 0

    @cached_property
    def _repairers(self) -> list[tuple[slice, Any]]:
        """Each tie, or an index for a run of one kind of dependence, and positions."""
        found, start = [], 0
        runs = groupby(enumerate(self.ties), lambda x: getattr(x[1], "kind", x[0]))
        for _, run in runs:
            ties: list[Any] = [tie for _, tie in run]
            is_indexed = isinstance(ties[0], Dependence)
            span = slice(start, start := start + len(ties))
            found.append((span, DependenceIndex(ties) if is_indexed else ties[0]))
        return found

    @cached_property
    def _columns(self) -> Array:
        """(columns, ties): 1 for each tie's columns."""
        found = np.zeros((len(self.schema.columns), len(self.ties)), np.float32)
        for t, tie in enumerate(self.ties):
            found[tie.columns, t] = 1
        return found

    def complete(self, given: Array, filled: Array, *, keeps_gaps: bool) -> Array:
        """Fill gaps from ``filled``; with ``keeps_gaps``, not those that must be."""
        is_filled = np.isnan(given) & ~np.isnan(filled)
        new = np.where(is_filled, self.grid.nearest(filled).clip(*self.limits), given)
        draft = self.draft(given, new.copy(), is_filled, np.arange(len(new)))
        exact = [t for t in self.ties if isinstance(t, Formula) and t.is_exact]
        if len(rows := np.flatnonzero(self.repair(draft).any(axis=1))) and exact:
            # The known cells may leave a formula no solution in the training range.
            low = np.where(draft.low >= 0, 0, -np.inf)
            free = replace(draft, low=low, high=np.full(low.shape, np.inf)).take(rows)
            replace(self, ties=[*exact]).repair(free)
            is_solved = np.all([tie.holds(free.new) for tie in exact], axis=0)
            draft.new[rows[is_solved]] = free.new[is_solved]
        return np.where(np.isnan(draft.new) & (not keeps_gaps), new, draft.new)


def find_ties(schema: Schema, values: Array) -> list[Tie]:
    """Return them in the order of their repairs. Only distinct rows are evidence."""
    if len(schema.columns) > _MAX_COLUMNS or schema.image_shape is not None:
        return []
    hashes = pd.util.hash_pandas_object(pd.DataFrame(values), index=False)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~hashes.duplicated()))
    values = values[rows[: min(_MAX_ROWS, _MAX_CELLS // values.shape[1])]]
    if len(values) < MIN_ROWS:
        return []
    # Ties do not depend on whether the user wants numbers rounded.
    grid = find_grid(schema, values, only_whole=False)
    dummies = list(find_dummies(schema, values))
    formulas = find_formulas(schema, values[:_MAX_ROWS_FOR_FORMULAS], grid)

    # No search restates what an earlier one has found.
    is_tied = np.eye(values.shape[1], dtype=bool)
    for group in dummies:
        is_tied[np.ix_(group.columns, group.columns)] = True
    for f in formulas:
        if len(f.inputs) == 1 or not f.is_exact:
            is_tied[f.column, f.inputs] = is_tied[f.inputs, f.column] = True
    exclusions = list(find_exclusions(schema, values, grid, is_tied))
    # A rough product may miss much of what binds its columns.
    for f in (f for f in formulas if f.is_exact or not f.is_product):
        results = [*dependants(f.column, [g.columns for g in formulas])]
        is_tied[np.ix_(f.inputs, results)] = is_tied[np.ix_(results, f.inputs)] = True
    sizes = {frozenset(tie.columns): len(tie.examples) for tie in exclusions}
    dependences = [
        tie
        for tie in find_dependences(schema, values, is_tied)
        if (size := sizes.get(frozenset(tie.columns))) is None
        or (len(tie.examples) > size and tie.scales[0][1].any())
    ]
    numbers = schema.owners[schema.measurements]
    orderings = [
        tie
        for tie in find_orderings(values, numbers[~grid.is_flag[numbers]])
        if not any({*tie.columns} <= {*f.columns} for f in formulas)
    ]
    # Columns that are never known together show how rows were collected, not a rule.
    kept = [t for t in exclusions + dependences if any(~np.isnan(t.examples.sum(1)))]
    return [*dummies, *kept, *orderings, *formulas]
