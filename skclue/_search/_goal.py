"""What a search is after: less uncertainty, and perhaps a certain prediction.

All of it works on arrays and on tensors alike.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._models import Outputs
from .._task import Numbers, Task, class_max, like, namespace
from .._typing import Array

# Narrow at the ends, where a search would otherwise find the curve flat.
_EDGES = [0.01, 0.03, 0.07, 0.15, 0.3, 0.5, 0.7, 0.85, 0.93, 0.97, 0.99]
_MIN_ROWS = 8


@dataclass(frozen=True)
class UsualUncertainty:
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
    """What is wanted for each of the rows being explained."""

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
    usual: UsualUncertainty | None = None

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
        if self.usual is not None:
            owed = self.usual.log(self.start.raw[row_ids]) - self.usual.log(outputs.raw)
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
