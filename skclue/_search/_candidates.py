"""Make whole rows of some proposed cells, and tell whether those rows could exist."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._models import differ
from .._shapley import all_coalitions
from .._typing import Array
from ._base import ExplainedRows
from ._constraints import CellBounds
from ._examples import Examples
from ._rules import Completed

# A candidate may be so many times as far from the training rows as its own row is, or
# as real rows are from each other.
_MAX_DISTANCE_RATIO = 1.3


class Changes(NamedTuple):
    """Some candidates for each row. Both broadcast to (rows, ..., changes)."""

    columns: Array
    #: The new values, or NaN for no change.
    cells: Array


class Trials(NamedTuple):
    """The candidates of a (rows, ...) mask, one after another, as whole rows."""

    mask: Array
    row_ids: Array
    values: Array
    follows: Array
    #: The sum of the moves in standard deviations, where a new level counts 2, each
    #: times its column's cost.
    distances: Array
    #: False if a row is known to be impossible, or implausible.
    is_possible: Array

    def spread(self, figures: Array, fill: float) -> Array:
        """Put each trial's figures back in its place in the mask."""
        found = np.full(self.mask.shape + figures.shape[1:], fill, figures.dtype)
        found[self.mask] = figures
        return found


@dataclass(frozen=True)
class Subsets:
    """All subsets of each row's selections of changes, as trials."""

    trials: Trials
    #: (rows, selections, changes).
    columns: Array

    @cached_property
    def sizes(self) -> Array:
        """Each trial's number of changes, not counting followers."""
        return self._members.sum(axis=1)

    @property
    def empty(self) -> Array:
        """For each row, the trial that changes nothing."""
        return self._positions[:, 0, 0]

    @cached_property
    def single_steps(self) -> tuple[Array, Array]:
        """Each trial with each of its changes in turn, and the trial without that."""
        made, changes = self._members.nonzero()
        return made, self._parts(made, ~self._bits[changes, None])[:, 0]

    def within(self, mask: Array) -> Array:
        """Mark the subsets of some trials, and every row's empty one."""
        found = self.sizes == 0
        found[self._parts(np.flatnonzero(mask), self._numbers)] = True
        return found

    def best(self, losses: Array) -> Array:
        """Return each row's trial of least loss; its empty one if none is finite."""
        at = self._positions.reshape(len(self.columns), -1)
        return at[np.arange(len(at)), losses[at].argmin(axis=1)]

    def steps_to(self, chosen: Array) -> Array:
        """List the trials that make the changes of some others one by one."""
        is_step = np.insert(self._members[chosen], 0, True, axis=1)
        return self._parts(chosen, np.append(0, self._bits.cumsum()))[is_step]

    def shares(self, chosen: Array, figures: Array) -> Array:
        """Divide the fall in a figure of the trials, as in `Counterfactuals.shares`."""
        weights = all_coalitions(len(self._bits)).weights
        effects = figures[self._parts(chosen, self._numbers)] @ weights
        shares = np.where(self.trials.follows[chosen], 0, np.nan)
        rows, k = self._members[chosen].nonzero()
        leads = self.columns[rows, self._places[1][chosen[rows]], k]
        shares[rows, leads] = effects[rows, k] / effects.sum(axis=1)[rows]
        return shares

    def _parts(self, trials: Array, kept: Array) -> Array:
        """Return the trials that have only the changes whose bits are ``kept``."""
        rows, selections, numbers = (each[trials, None] for each in self._places)
        return self._positions[rows, selections, numbers & kept]

    @cached_property
    def _places(self) -> tuple[Array, ...]:
        """Each trial's row, selection and number, which has a bit for each change."""
        return self.trials.mask.nonzero()

    @cached_property
    def _positions(self) -> Array:
        """The inverse of `_places`, with a row's empty trial for any that it lacks."""
        found = self.trials.spread(np.arange(len(self.trials.row_ids)), 0)
        return np.where(self.trials.mask, found, found[:, :1, :1])

    @cached_property
    def _members(self) -> Array:
        return self._places[2][:, None] & self._bits > 0

    @cached_property
    def _bits(self) -> Array:
        return 1 << np.arange(self.columns.shape[-1])[::-1]

    @property
    def _numbers(self) -> Array:
        return np.arange(self.trials.mask.shape[-1])


class Candidates:
    """Makes trials for some rows, within the ties and the user's constraints."""

    def __init__(
        self,
        given: ExplainedRows,
        bounds: CellBounds,
        examples: Examples,
        importances: Array,
        max_changes: int,
        generator: Any,
        radius: float | None,
    ) -> None:
        assert given.rules is not None
        self.given, self.examples, self.max_changes = given, examples, max_changes
        self.generator, self.radius = generator, radius
        self.ties = given.rules.ties
        self.repairer = given.rules.repairer(given.table, given.values, bounds)
        #: (rows, columns): how much a cell matters through followers, and in all.
        self.indirect = self.repairer.through_followers(importances)
        self.importances = (
            importances + self.indirect
        ) * self.repairer.search_bounds.free
        #: (rows, examples).
        self.squares = examples.squared_distances(given.schema.encode(given.values))
        self.nearest = self.squares.argmin(axis=1)
        usual = np.fmax(self.squares.min(axis=1), examples.usual_square)
        self.max_squares = _MAX_DISTANCE_RATIO**2 * usual

    def columns(self, most: int | None) -> tuple[Array, Array]:
        """Return each row's columns to try, and which of them may change.

        They are the most important ones, and the most important for their cost.
        """
        merits = np.array(
            [self.importances, self.importances / self.given.change_costs]
        )
        ranks = np.argsort(-merits, kind="stable").argsort().min(axis=0)
        is_tried = (self.importances > 0) & (ranks < (most or np.inf))
        n_kept = max(1, is_tried.sum(axis=1).max())
        columns = np.lexsort((ranks, ~is_tried))[:, :n_kept]
        return columns, np.take_along_axis(is_tried, columns, 1)

    def permitted(self, changes: Changes, is_open: Array) -> Array:
        """Return new cells within their bounds, or NaN where none is allowed."""
        schema, bounds, columns = (
            self.given.schema,
            self.repairer.search_bounds,
            changes.columns,
        )
        rows = np.arange(len(columns)).reshape(-1, *[1] * (columns.ndim - 1))
        cells = changes.cells.clip(
            bounds.low[rows, columns], bounds.high[rows, columns]
        )
        is_new = is_open & (np.abs(cells - self.given.values[rows, columns]) > 0)
        entries = schema.starts[columns] + np.where(
            schema.categorical[columns], cells, 0
        )
        is_allowed = bounds.allowed[rows, np.where(is_new, entries, 0).astype(int)]
        return np.where(is_new & is_allowed, cells, np.nan)

    def draft(self, changes: Changes, mask: Array | None = None) -> Trials:
        """Make untested trials, with only the followers that carry an effect."""
        mask, row_ids, values = self._with_changes(changes, mask)
        if self.indirect.any():
            is_led = differ(values, self.given.values[row_ids])
            some = np.any(is_led & (self.indirect[row_ids] > 0), axis=1)
            repairer = replace(
                self.repairer, ties=self.repairer.ties.directed, valid=None
            )
            values[some] = repairer.complete(values[some], row_ids[some]).values
        follows, is_possible = np.zeros(values.shape, bool), np.ones(len(values), bool)
        distances = self._distances(values, row_ids)
        return Trials(mask, row_ids, values, follows, distances, is_possible)

    def complete(self, changes: Changes, mask: Array | None = None) -> Trials:
        """Make trials with all their followers, and test them."""
        mask, row_ids, leads = self._with_changes(changes, mask)
        values, follows, is_possible = self._follow(leads, row_ids)
        is_possible &= self.is_plausible(values, row_ids)
        if self.radius is not None and len(values):
            own = self.generator.encode(self.given.table.native)[row_ids]
            moves = np.linalg.norm(self.codes(values, row_ids) - own, axis=1)
            is_possible &= moves <= self.radius
        distances = self._distances(values, row_ids)
        return Trials(mask, row_ids, values, follows, distances, is_possible)

    def subsets(self, selections: list[Changes]) -> Subsets:
        """Make trials of all the subsets of some selections, (rows, changes) each."""
        columns, cells = (
            np.stack(each, axis=1) for each in zip(*selections, strict=True)
        )
        members = all_coalitions(cells.shape[-1]).members
        cells = np.where(members, cells[:, :, None], np.nan)
        exists = ~np.any(members & np.isnan(cells), axis=-1)
        exists[:, 1:, 0] = False  # The empty subset is made once.
        return Subsets(
            self.complete(Changes(columns[:, :, None], cells), exists), columns
        )

    def is_plausible(self, values: Array, row_ids: Array) -> Array:
        """Tell whether candidates are about as near to a training row as real ones."""
        encoded = np.nan_to_num(self.given.schema.encode(values))
        # Most stay near enough to their row's own neighbour, which spares the search.
        squares = np.sum(
            (encoded - self.examples.filled[self.nearest[row_ids]]) ** 2, 1
        )
        is_far = squares > self.max_squares[row_ids]
        squares[is_far] = self.examples.least_squares(encoded[is_far])
        return squares <= self.max_squares[row_ids]

    def codes(self, values: Array, row_ids: Array) -> Array:
        """Return the generator's latent codes of some candidates."""
        where = differ(values, self.given.values[row_ids])
        return self.generator.encode(self.given.write(values, row_ids, where))

    def _follow(self, leads: Array, row_ids: Array) -> Completed:
        """Move the cells that keep the ties, and those that would clash with a lead."""
        old, nudged, n_trials = self.given.values[row_ids], leads, len(leads)
        if self.ties.ties:
            is_led = differ(leads, old)
            nudged = self.examples.clashes.resolve(old, leads, is_led, self.ties)
            is_free = self.repairer.search_bounds.free[row_ids] & ~is_led
            nudged = np.where(is_free, nudged, leads)
        # A clash is only rare, so a trial that cannot be rid of one keeps it.
        spares = np.flatnonzero(differ(nudged, leads).any(axis=1))
        both = np.append(np.arange(n_trials), spares)
        starts = np.vstack([nudged, leads[spares]])
        values, follows, is_possible = self.repairer.complete(
            leads[both], row_ids[both], starts
        )
        is_possible &= differ(values, old[both]).sum(axis=1) <= self.max_changes
        kept = np.arange(n_trials)
        kept[spares] = np.where(
            is_possible[spares], spares, np.arange(n_trials, len(both))
        )
        return Completed(values[kept], follows[kept], is_possible[kept])

    def _with_changes(
        self, changes: Changes, mask: Array | None
    ) -> tuple[Array, Array, Array]:
        kept = np.any(~np.isnan(changes.cells), axis=-1) if mask is None else mask
        row_ids, cells = kept.nonzero()[0], changes.cells[kept]
        columns = np.broadcast_to(changes.columns, changes.cells.shape)[kept]
        values, made = self.given.values[row_ids], np.nonzero(~np.isnan(cells))
        values[made[0], columns[made]] = cells[made]
        return kept, row_ids, values

    def _distances(self, values: Array, row_ids: Array) -> Array:
        moves, schema = abs(values - self.given.values[row_ids]), self.given.schema
        rows, columns = np.nonzero(moves > 0)
        sizes = moves[rows, columns] * schema.inverse_scales[columns]
        sizes[schema.categorical[columns]] = 2
        sizes *= self.given.change_costs[columns]
        return np.bincount(rows, sizes, len(values)).astype(float)
