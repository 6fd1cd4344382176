"""The search on tables: select a few cells whose change holds up.

1. **Propose** a new cell for each column that matters, and the cells of a confident
   training row nearby, for changes that only work together.
2. **Select** the best cells of each proposal, for as long as they pay.
3. **Confirm** each subset of a selection: the row must stay plausible, and the
   witnesses must find that each of its changes lowers their doubt.
4. **Ask the model** about the subsets that are left, in one call. It must find so too.
   A regressor is then asked whether the best one narrows the row's interval.

Of the subsets that pass, a row gets the one with the least loss::

    uncertainty that remains + lambda_0 * distance + a price for each change

A classifier's row is moved towards one class, and failing that towards another.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import Bunch

from .._models import differ
from .._table import quietly
from .._task import Classification, DecisionRule, Entropy
from .._training import threads_for
from .._typing import Array
from ._base import Counterfactuals, ExplainedRows
from ._candidates import Candidates, Changes, Subsets, Trials
from ._constraints import CellBounds
from ._examples import Examples
from ._witnesses import ModelAsWitness, Witnesses, confirms

# The most changes in a row, not counting those that follow.
_MAX_LEADS = 4
# The share of the price of distance by which a training row is picked.
_PULL = 0.4
# As shares of the row's uncertainty, and of its drop.
_CHANGE_PRICE, _LEAST_SHARE = 0.02, 0.08
# What the witnesses must gain in all, unless the user's min_drop is less.
_LEAST_GAIN = 0.05
# A network answers with some of its samples. Their disagreement takes more to measure.
_N_SAMPLES = {"total": 32, "aleatoric": 32, "epistemic": 68}
# In the task's unit. An uncertainty below this is rounding error, and has no reason.
_ROUNDING = 1e-6
# How many of a row's next best trials are tried, if its interval does not narrow.
_N_RETRIES = 4
_MAX_CELLS = 2**22


@dataclass(frozen=True)
class SelectionSearch:
    """Explains a row by a few changes that all pay, or else leaves it as it is."""

    examples: Examples
    witnesses: Witnesses | ModelAsWitness
    #: ``lambda_0``, per standard deviation that any one column moves.
    weight: float
    max_changes: int
    min_drop: float
    #: The imputer that gives latent codes, if there are paths or a radius.
    generator: Any = None
    radius: float | None = None

    def shard_size(self, given: ExplainedRows) -> int:
        n_columns, n_cells = self.examples.typical_cells.shape
        n_tried = n_cells * (self.witnesses.max_columns or n_columns)
        size = max(n_tried * n_columns, np.size(self.examples.outputs.raw))
        return _MAX_CELLS // size + 1

    def run(
        self,
        given: ExplainedRows,
        bounds: CellBounds,
        targets: Array | None,
        *,
        keep_paths: bool,
    ) -> Counterfactuals:
        # An absurd cell overflows a distance, which only makes its row implausible.
        with threads_for(), quietly(), np.errstate(over="ignore", invalid="ignore"):
            first = _Attempt(self, given, bounds, targets)
            found = first.run(keep_paths)
            is_left = ~differ(found.values, given.values).any(axis=1)
            left = np.flatnonzero(is_left & first.is_open.any(axis=1))
            others = first.sides[left, None] != np.arange(first.start.shape[-1])
            if targets is not None or not others.any():
                return found
            second = _Attempt(self, given.take(left), bounds.take(left), None)
            return found.with_rows(left, second.run(keep_paths, others))


class Proposal(NamedTuple):
    """A new cell for each of the columns that are tried; all are (rows, columns)."""

    cells: Array
    #: The fall in the witnesses' doubt, or minus infinity if they do not confirm it.
    gains: Array
    #: For the distance.
    prices: Array


class _Attempt:
    """The search for some rows. To the witnesses, a regressor has one class."""

    #: The class towards which each row is moved, once it is chosen.
    sides: Array

    def __init__(
        self,
        search: SelectionSearch,
        given: ExplainedRows,
        bounds: CellBounds,
        targets: Array | None,
    ) -> None:
        self.search, self.given, self.goal = search, given, given.goal(targets)
        self.rows = np.arange(len(given.values))
        self.task, is_free = given.task, targets is None and not given.lambda_y
        if (
            is_free
            and isinstance(self.task, Classification)
            and isinstance(self.task.measure, Entropy)
        ):
            # The entropy peaks at even odds, wherever a threshold lies.
            self.task = replace(self.task, rule=DecisionRule())
        importances, self.doubts = search.witnesses.of(given, self.task)
        limits = search.max_changes, search.generator, search.radius
        self.make = Candidates(given, bounds, search.examples, importances, *limits)
        #: Each row's columns that are tried, and the mask of those that may change.
        self.columns, self.is_open = self.make.columns(search.witnesses.max_columns)
        #: The rows' own doubts, as (rows, witnesses, classes).
        self.start = self.doubts(given.values, self.rows)

    def run(self, keep_paths: bool, classes: Array | None = None) -> Counterfactuals:
        singles = self.propose_singles(self.preferred() if classes is None else classes)
        selections = [*self.select(singles), next(self.select(self.propose_copy()))]
        subsets = self.make.subsets(selections)
        gains, holds = self.confirm(subsets)
        return self.ask_model(subsets, gains, holds, keep_paths)

    def preferred(self) -> Array:
        """Return the mask of the classes towards which each row is tried first."""
        goal = self.goal
        if goal.targets is not None or goal.preferred is not None:
            return goal.preferred if goal.targets is None else goal.targets
        if goal.lambda_y and isinstance(goal.task, Classification):
            return goal.task.mask(goal.start.decisions)
        return np.ones(self.start[:, 0].shape, dtype=bool)

    def propose_singles(self, classes: Array) -> Proposal:
        """Choose each row's class, and then the best new cell of each column."""
        columns, weight = self.columns[..., None], self.search.weight
        typical = Changes(columns, self.search.examples.typical_cells[self.columns])
        cells = self.make.permitted(typical, self.is_open[..., None])
        trials = self.make.draft(Changes(columns[..., None], cells[..., None]))
        doubts = self.doubts(trials.values, trials.row_ids)
        distances = trials.spread(trials.distances, 0)

        # A row's class is that to which the witnesses' favourite cell leads.
        own = self.start.min(axis=2).mean(axis=1)[trials.row_ids, None]
        left = trials.spread(np.exp(doubts.mean(axis=1) - own), 1e99)
        losses = np.min(left + weight * distances[..., None], axis=(1, 2))
        self.sides = np.where(classes, losses, np.inf).argmin(axis=1)

        # Followers take time, so only two cells of a column get them: its best and,
        # in case that is implausible, the best within half the way.
        losses = self.left(self.confirmed_gains(trials, doubts)) + weight * distances
        cells = np.where(losses < np.inf, cells, np.nan)
        best = losses.argmin(axis=2, keepdims=True)
        is_far = distances > np.take_along_axis(distances, best, 2) / 2
        np.put_along_axis(losses, best, np.inf, 2)
        second = np.argmin(losses + is_far, axis=2, keepdims=True)
        cells = np.take_along_axis(cells, np.dstack([best, second]), 2)
        trials = self.make.complete(Changes(columns[..., None], cells[..., None]))
        gains = self.confirmed_gains(trials, self.doubts(trials.values, trials.row_ids))
        prices = weight * trials.spread(trials.distances, 0)
        best = np.argmin(self.left(gains) + prices, axis=2, keepdims=True)
        fields = cells, gains, prices
        return Proposal(*(np.take_along_axis(f, best, 2)[..., 0] for f in fields))

    def propose_copy(self) -> Proposal:
        """Return a confident neighbour's cells, and each one's gain beside the rest."""
        examples, goal, at = self.search.examples, self.goal, self.rows[:, None]
        if isinstance(self.task, Classification):
            goal = replace(goal, task=self.task, targets=self.task.mask(self.sides))
        losses = goal.evaluate(examples.outputs, at).cost / goal.scales[at]
        # The sum of the moves, had they all one size.
        distances = np.sqrt(self.make.squares * self.given.table.n_columns)
        best = np.argmin(losses + _PULL * self.search.weight * distances, axis=1)
        theirs = Changes(self.columns, examples.values[best[:, None], self.columns])
        cells = self.make.permitted(theirs, self.is_open)

        # First all of its cells, and then all but each one.
        slots = np.arange(cells.shape[1])
        is_copied = slots != np.append(-1, slots)[:, None]
        copies = np.where(is_copied, cells[:, None], np.nan)
        every = np.ones(copies.shape[:2], dtype=bool)
        trials = self.make.draft(Changes(self.columns[:, None], copies), every)
        doubts = self.doubts_of_side(trials)
        doubts, distances = trials.spread(doubts, 0), trials.spread(trials.distances, 0)
        gains = doubts[:, 1:] - doubts[:, :1]
        prices = self.search.weight * (distances[:, :1] - distances[:, 1:])
        confirmed = np.where(confirms(gains), gains.mean(axis=2), -np.inf)
        return Proposal(cells, confirmed, prices)

    def select(self, proposal: Proposal) -> Iterator[Changes]:
        """Yield a proposal's best cells together, and then the others alone."""
        cells, gains, prices = proposal
        order = np.argsort(self.left(gains) + prices, kind="stable")[
            :, : 2 * _MAX_LEADS
        ]
        columns, cells, gains = (
            np.take_along_axis(each, order, 1) for each in (self.columns, cells, gains)
        )
        cells = np.where(gains > -np.inf, cells, np.nan)
        # Gains about add up. A target class may take all that there is.
        left = np.exp(-gains.clip(min=0).cumsum(axis=1))
        pays = -np.diff(left, prepend=1) >= _LEAST_SHARE / 2 * (1 - left)
        places = np.arange(cells.shape[1])
        is_selected = (pays | (self.goal.targets is not None)) & (places < _MAX_LEADS)
        selected = np.where(is_selected, cells, np.nan)
        yield Changes(columns[:, :_MAX_LEADS], selected[:, :_MAX_LEADS])
        # The model may care for other columns than the witnesses' best.
        for k in places[1:]:
            is_alone = ~is_selected[:, [k]] & (places[:_MAX_LEADS] == 0)
            alone = np.where(is_alone, cells[:, [k]], np.nan)
            yield Changes(np.broadcast_to(columns[:, [k]], alone.shape), alone)

    def confirm(self, subsets: Subsets) -> tuple[Array, Array]:
        """Return the witnesses' mean gain for each trial, and which trials hold."""
        trials = subsets.trials
        doubts = self.doubts_of_side(trials)
        own = self.start.min(axis=2)
        if self.goal.targets is not None:
            own = self.towards(self.start, self.rows)
        gains = own[trials.row_ids] - doubts
        is_enough = gains.mean(axis=1) >= min(_LEAST_GAIN, self.search.min_drop)
        holds = trials.is_possible & is_enough & confirms(gains)
        made, undone = subsets.single_steps
        holds[made[~confirms(doubts[undone] - doubts[made])]] = False
        return gains.mean(axis=1), holds

    def ask_model(
        self, subsets: Subsets, gains: Array, holds: Array, keep_paths: bool
    ) -> Counterfactuals:
        """Give each row the best of the trials that the model confirms too."""
        given, goal, trials = self.given, self.goal, subsets.trials
        ids, is_network = trials.row_ids, given.model.is_network
        # It is asked about their own subsets too, which then give the shares.
        is_asked = subsets.within(holds)
        answers = given.predict_variants(
            trials.values[is_asked],
            ids[is_asked],
            range(_N_SAMPLES[given.kind]),
            per_member=None if is_network else given.kind,
            labels=True,
        )
        outputs, answered = given.outputs(answers), is_asked.cumsum() - 1
        judged = goal.evaluate(outputs, ids[is_asked]).take(answered)
        after, before = judged.uncertainty, judged.uncertainty[subsets.empty][ids]
        holds = holds & judged.improves_on(before, self.search.min_drop)
        holds &= before > _ROUNDING
        if goal.targets is None:  # Model and witnesses must be surer of the same class.
            holds &= (
                self.task.scores(outputs.raw).argmax(axis=1)[answered]
                == self.sides[ids]
            )
        made, undone = subsets.single_steps
        is_slight = after[undone] - after[made] < _LEAST_SHARE * (before - after)[made]
        holds[made[is_slight]] = False

        # What remains is the mean of the model's word and the witnesses'.
        left = (judged.cost + before * np.exp(-gains)) / 2 / goal.scales[ids]
        prices = self.search.weight * trials.distances + _CHANGE_PRICE * subsets.sizes
        losses = left + prices

        def result(chosen: Array) -> Counterfactuals:
            found = Counterfactuals(trials.values[chosen], trials.follows[chosen])
            if is_network:  # Its few samples have not given its own answers.
                return found
            shares = subsets.shares(chosen, outputs.uncertainty[answered])
            return replace(found, predictions=answers[answered[chosen]], shares=shares)

        chosen, found = self.choose(subsets, np.where(holds, losses, np.inf), result)
        if not keep_paths:
            return found
        paths = self.paths(trials, subsets.steps_to(chosen), losses)
        return replace(found, paths=paths)

    def choose(
        self,
        subsets: Subsets,
        losses: Array,
        result: Callable[[Array], Counterfactuals],
    ) -> tuple[Array, Counterfactuals]:
        """Return each row's best trial that narrows any interval, and its result."""
        given, chosen = self.given, subsets.best(losses)
        if given.level is None:
            return chosen, result(chosen)
        found = given.answered(result(chosen))
        fails = (chosen != subsets.empty) & ~given.narrowed_by(found)
        if not len(rows := np.flatnonzero(fails)):
            return chosen, found

        # The next best are asked about in one call. The last resort is no change.
        ranked = [chosen]
        for _ in range(_N_RETRIES):
            losses[ranked[-1]] = np.inf
            ranked.append(subsets.best(losses))
        spares = np.array([*ranked[1:], subsets.empty])
        copies = given.take(np.tile(rows, len(spares)))
        others = copies.answered(
            Counterfactuals.concatenate([result(each).take(rows) for each in spares])
        )
        will_do = copies.narrowed_by(others).reshape(len(spares), -1)
        will_do[-1] = True
        first = will_do.argmax(axis=0)
        chosen[rows] = spares[first, rows]
        picks = first * len(rows) + np.arange(len(rows))
        return chosen, found.with_rows(rows, others.take(picks))

    def paths(self, trials: Trials, steps: Array, losses: Array) -> list[Bunch]:
        """Trace the trials that lead from each row to its counterfactual."""
        values, ids = trials.values[steps], trials.row_ids[steps]
        found = self.given.predict_variants(values, ids).uncertainty
        fields = {
            "latent": self.make.codes(values, ids),
            "uncertainty": getattr(found, self.given.kind),
            "loss": losses[steps],
        }
        return [Bunch(**{k: v[ids == i] for k, v in fields.items()}) for i in self.rows]

    def left(self, gains: Array) -> Array:
        """Return the share of a row's doubt that gains leave; the rows come first.

        A row that is moved to another class than its own must first cross over.
        """
        behind = self.towards(self.start, self.rows) - self.start.min(axis=2)
        return np.exp(behind.mean(axis=1) - gains.T).T

    def confirmed_gains(self, trials: Trials, doubts: Array) -> Array:
        """Return the witnesses' mean gains; minus infinity where a trial won't do."""
        gains = self.towards(self.start[trials.row_ids] - doubts, trials.row_ids)
        holds = trials.is_possible & confirms(gains)
        return trials.spread(np.where(holds, gains.mean(axis=1), -np.inf), -np.inf)

    def doubts_of_side(self, trials: Trials) -> Array:
        """Return (trials, witnesses): the doubts about each row's chosen class."""
        return self.towards(self.doubts(trials.values, trials.row_ids), trials.row_ids)

    def towards(self, doubts: Array, row_ids: Array) -> Array:
        """Keep of (trials, witnesses, classes) the class that each row is moved to."""
        return doubts[np.arange(len(row_ids)), :, self.sides[row_ids]]
