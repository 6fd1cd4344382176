"""What a search gets, what it is after, and the counterfactuals that it returns."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from .._details import Snapshot, typical_uncertainty
from .._models import Outputs, Variants
from .._table import as_table
from .._task import (
    Classification,
    Numbers,
    Predictions,
    Task,
    class_max,
    like,
    namespace,
)
from .._typing import Array, State
from ._constraints import CellBounds
from ._rules import Rules

# Narrow at the ends, where a search would otherwise find the curve flat.
_EDGES = [0.01, 0.03, 0.07, 0.15, 0.3, 0.5, 0.7, 0.85, 0.93, 0.97, 0.99]
_MIN_ROWS = 8

# Of an interval's width. A card could show no less.
_MIN_NARROWING = 0.01


@dataclass(frozen=True)
class UncertaintyTrend:
    """A regressor's mean log-uncertainty, piecewise linear in its prediction."""

    knots: Array
    heights: Array

    @classmethod
    def fit(cls, raw: Array, uncertainty: Array) -> Self:
        """Learn it from training rows."""
        order, n_rows = raw[:, 0].argsort(kind="stable"), len(raw)
        logs = np.log(uncertainty.clip(min=np.finfo(float).eps))
        cuts = np.unique(np.multiply(_EDGES, n_rows // _MIN_ROWS).round() * _MIN_ROWS)
        groups = np.split(order, cuts[cuts > 0].astype(int))
        points = [(raw[g].mean(), logs[g].mean()) for g in groups if len(g)]
        return cls(*np.transpose(points))

    def log(self, raw: Numbers) -> Numbers:
        """Return the logarithm of the usual uncertainty at raw predictions."""
        runs, rises = np.diff(self.knots).clip(min=1e-12), np.diff(self.heights)
        ramps = ((raw - like(raw, self.knots[:-1])) / like(raw, runs)).clip(0, 1)
        return (ramps * like(raw, rises)).sum(-1) + float(self.heights[0])


class Evaluation(NamedTuple):
    """How well some candidates meet a `Goal`."""

    #: The uncertainty, and the penalties on the prediction.
    cost: Numbers
    uncertainty: Numbers
    #: By how much the best target class trails the predicted one, in `Task.scores`.
    shortfall: Numbers

    def take(self, *index: Any) -> "Evaluation":
        return Evaluation(*(numbers[index] for numbers in self))

    def improves_on(self, start: Numbers, min_drop: float) -> Numbers:
        """Mark the candidates whose uncertainty and prediction will do."""
        is_surer = self.uncertainty < (1 - min_drop) * start
        return is_surer & (self.cost < start) & (self.shortfall == 0)


@dataclass(frozen=True)
class Goal:
    """What is wanted for each of the rows being explained.

    It works on arrays and on tensors alike.
    """

    task: Task
    #: The model's outputs for the rows themselves.
    start: Outputs
    #: The row's uncertainty, or the typical one if that is greater.
    scales: Numbers
    lambda_y: float = 0.0
    #: (rows, classes): the mask of the classes in which a row may end.
    targets: Numbers = None
    #: Likewise, those that a sparse search tries first.
    preferred: Numbers = None
    #: If a drop counts only beyond what is usual at the new prediction.
    trend: UncertaintyTrend | None = None

    @property
    def needs_decisions(self) -> bool:
        """Whether it matters which class a candidate is given."""
        is_bound = (
            self.lambda_y or self.targets is not None or self.preferred is not None
        )
        return bool(is_bound) and self.task.classes is not None

    def converted(self, convert: Callable[[Array], Numbers]) -> Self:
        """Apply a function to each array, such as one that makes tensors."""
        names = [
            n for n in ("scales", "targets", "preferred") if vars(self)[n] is not None
        ]
        arrays = {name: convert(getattr(self, name)) for name in names}
        return replace(self, start=Outputs(*map(convert, self.start)), **arrays)

    def evaluate(self, outputs: Outputs, row_ids: Numbers) -> Evaluation:
        """Judge candidates for the rows at ``row_ids``; leading axes broadcast."""
        task, uncertainty, xp = self.task, outputs.uncertainty, namespace(row_ids)
        if self.trend is not None:
            owed = self.trend.log(self.start.raw[row_ids]) - self.trend.log(outputs.raw)
            uncertainty = uncertainty * xp.exp(owed.clip(min=0))
        shortfall = xp.zeros_like(self.scales[row_ids])
        if self.targets is not None:
            scores = task.scores(outputs.raw, outputs.decisions)
            wanted = xp.where(self.targets[row_ids], scores, -math.inf)
            shortfall = class_max(scores) - class_max(wanted)
        cost = uncertainty + shortfall
        if self.lambda_y:
            before = task.scores(self.start.raw, self.start.decisions)[row_ids]
            drift = task.drift(before, task.scores(outputs.raw, outputs.decisions))
            cost = cost + self.lambda_y * self.scales[row_ids] * drift
        return Evaluation(cost, uncertainty, shortfall)


@dataclass(frozen=True, eq=False)
class Counterfactuals:
    """New values for some rows. What a search does not know is None."""

    #: (rows, columns), as in `Schema.read`.
    values: Array
    #: (rows, columns): the cells that moved only to keep a tie.
    follows: Array
    #: The model's own for ``values``, with `Predictions.per_member`.
    predictions: Predictions | None = None
    #: (rows, columns): each change's Shapley share of the drop; 0 for a follower, and
    #: NaN for no change.
    shares: Array | None = None
    #: One for each row, as in `Explanation.paths`.
    paths: list[Bunch] | None = None
    #: (rows, 2): the model's own, at `ExplainedRows.level`.
    intervals: Array | None = None

    @classmethod
    def concatenate(cls, shards: Sequence[Self]) -> Self:
        """Join the results of one search for several sets of rows."""

        def join(name: str, how: Callable[[list[Any]], Any] = np.concatenate) -> Any:
            parts = [getattr(shard, name) for shard in shards]
            return None if parts[0] is None else how(parts)

        return cls(
            join("values"),
            join("follows"),
            join("predictions", Predictions.concatenate),
            join("shares"),
            join("paths", lambda parts: [path for part in parts for path in part]),
            join("intervals"),
        )

    def take(self, rows: Array) -> Self:
        """Keep some rows."""
        arrays = vars(self) | {"paths": None}
        taken = {name: a[rows] for name, a in arrays.items() if a is not None}
        paths = self.paths and [self.paths[i] for i in rows]
        return replace(self, paths=paths, **taken)

    def with_rows(self, rows: Array, others: Self) -> Self:
        """Replace the rows at some positions."""
        picks = np.arange(len(self.values))
        picks[rows] = len(picks) + np.arange(len(rows))
        return self.concatenate([self, others]).take(picks)


@dataclass(frozen=True)
class ExplainedRows(Variants):
    """Some rows, the model, and the kind of uncertainty to explain."""

    kind: str
    #: Index labels, or positions in the table that the user gave.
    labels: pd.Index
    before: Snapshot
    references: State
    training_facts: State
    delta_names: Array
    #: The factor on each column's distance.
    change_costs: Array
    #: Of a regressor's intervals, if these must narrow. Those before are then known.
    level: float | None = None
    #: The mask of the cells that an imputer filled in, if it filled any.
    guessed: Array | None = None
    lambda_y: float = 0.0
    #: Only for the sparse method, which explains a row or else leaves it alone.
    rules: Rules | None = None
    #: Only for that method, and a regressor.
    trend: UncertaintyTrend | None = None
    #: Whether a drop counts only beyond the usual one.
    is_relative: bool = False
    #: Whether a change is named only if it holds for other samples of the rows.
    is_confirmed: bool = False

    @property
    def task(self) -> Task:
        return self.model.task

    def take(self, rows: Array) -> Self:
        """Keep the rows at some positions."""
        if np.array_equal(rows, np.arange(self.table.n_rows)):
            return self
        return replace(
            self,
            table=as_table(self.table.take(rows)),
            values=self.values[rows],
            labels=self.labels[rows],
            before=self.before[rows],
            guessed=None if self.guessed is None else self.guessed[rows],
        )

    def changed_in(self, values: Array) -> Array:
        """Mark the cells that new values change. A gap stays a gap."""
        return (values != self.values) & ~np.isnan(self.values)

    def answered(self, found: Counterfactuals) -> Counterfactuals:
        """Add the predictions and intervals that a search has not asked for."""
        known, before = found.predictions, self.before
        if known is not None and (self.level is None or found.intervals is not None):
            return found
        own = replace(
            found, predictions=known or before.predictions, intervals=before.intervals
        )
        changed = self.changed_in(found.values)
        if not changed.any():
            return own
        # The last digit of a prediction can depend on its batch, so that is kept whole.
        asked = np.flatnonzero(changed.any(axis=1) | (known is None))
        some = found.take(asked)
        predictions, intervals = self.model.predict_with_intervals(
            self.write(some.values, asked, changed[asked]),
            self.kind,
            self.level,
            some.predictions,
        )
        some = replace(some, predictions=predictions, intervals=intervals)
        return own.with_rows(asked, some)

    def narrowed_by(self, found: Counterfactuals) -> Array:
        """Mark the rows whose interval narrows, or that have none that must."""
        if found.intervals is None or self.before.intervals is None:
            return np.ones(len(self.values), dtype=bool)
        ends = np.hstack([self.before.intervals, found.intervals])
        old, new = (ends[:, 1::2] - ends[:, ::2]).T
        # Between whole numbers, such as 5 to 6, it can be far likelier yet no shorter.
        is_whole = np.all(ends == ends.round(), axis=1)
        return (new < (1 - _MIN_NARROWING) * old) | (is_whole & (new == old))

    def targets_for(self, label: Any) -> Array | None:
        """Return the (rows, classes) mask of the user's ``target_class``."""
        if label is None:
            return None
        if not isinstance(self.task, Classification):
            raise ValueError(
                f"target_class={label!r}, but the estimator is a regressor. To keep "
                "its prediction in place, use CLUEExplainer's lambda_y."
            )
        return self.task.mask(np.full(self.table.n_rows, self.task.position_of(label)))

    def side_targets(self) -> list[Array]:
        """Return the masks of the target classes for ``both_sides``."""
        if not isinstance(task := self.task, Classification):
            raise ValueError(
                "both_sides=True needs a classifier, with two classes or more, but the "
                "estimator is a regressor."
            )
        return [task.mask(side) for side in task.sides(self.before.predictions).T]

    def outputs(self, found: Predictions) -> Outputs:
        """Put the model's predictions in the terms of a `Goal`."""
        return Outputs(
            getattr(found.uncertainty, self.kind) / self.task.unit,
            self.task.to_raw(found.output),
            self.task.to_decisions(found.prediction),
        )

    def goal(self, targets: Array | None = None) -> Goal:
        """Return what a search must achieve, given a mask of classes or none."""
        task, start = self.task, self.outputs(self.before.predictions)
        typical = typical_uncertainty(self.references, self.kind) / task.unit
        scales = start.uncertainty.clip(min=max(typical, np.finfo(float).eps))
        trend, preferred = self.trend if self.is_relative else None, None
        is_free_to_flip = targets is None and not self.lambda_y
        if is_free_to_flip and task.classes is not None and len(task.classes) > 2:
            preferred = np.any(self.side_targets(), axis=0)
        return Goal(task, start, scales, self.lambda_y, targets, preferred, trend)


class Search(Protocol):
    """A way to find counterfactuals."""

    def shard_size(self, given: ExplainedRows) -> int:
        """Return the most rows that one `run` should get."""

    def run(
        self,
        given: ExplainedRows,
        bounds: CellBounds,
        targets: Array | None,
        *,
        keep_paths: bool,
    ) -> Counterfactuals:
        """Search within some bounds, perhaps for a (rows, classes) mask of targets."""
