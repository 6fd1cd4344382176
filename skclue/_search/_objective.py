"""What a search is after: less uncertainty, and perhaps a certain prediction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from .._models import Outputs, UncertaintyFunction
from .._task import Task
from ._usual import UsualUncertainty


class Evaluation(NamedTuple):
    """How well some candidates meet a `Goal`."""

    #: The uncertainty, and the penalties on the prediction.
    cost: Tensor
    uncertainty: Tensor
    #: By how much the best target class trails the predicted one, in `Task.scores`.
    shortfall: Tensor

    def take(self, *index: Tensor | slice) -> "Evaluation":
        return Evaluation(*(tensor[index] for tensor in self))

    def reshaped(self, shape: Sequence[int]) -> "Evaluation":
        return Evaluation(*(tensor.reshape(shape) for tensor in self))


@dataclass(frozen=True)
class Goal:
    """What is wanted for each of the rows being explained."""

    task: Task
    #: The model's outputs for the rows themselves.
    start: Outputs
    #: The row's uncertainty, or the typical one if that is greater.
    scales: Tensor
    lambda_y: float = 0.0
    #: (rows, classes): the mask of the classes in which a row may end.
    targets: Tensor | None = None
    #: Likewise, those that the sparse search tries first.
    preferred: Tensor | None = None
    #: If a drop counts only beyond what is usual at the new prediction.
    usual: UsualUncertainty | None = None

    @property
    def needs_decisions(self) -> bool:
        """Whether it matters which class a candidate is given."""
        is_bound = (
            self.lambda_y or self.targets is not None or self.preferred is not None
        )
        return bool(is_bound) and self.task.classes is not None

    def in_order_of_preference(self) -> list[Self]:
        """Return the goals to try, until one is met."""
        if self.preferred is None:
            return [self]
        return [replace(self, targets=self.preferred), self]

    def evaluate(self, outputs: Outputs, row_ids: Tensor) -> Evaluation:
        """Judge candidates for the rows at ``row_ids``; leading axes broadcast."""
        task, uncertainty = self.task, outputs.uncertainty
        if self.usual is not None:
            owed = self.usual.log(self.start.raw[row_ids]) - self.usual.log(outputs.raw)
            uncertainty = uncertainty * owed.relu().exp()
        shortfall = uncertainty.new_zeros(row_ids.shape)
        if self.targets is not None:
            scores = task.scores(outputs.raw, outputs.decisions)
            best_target = scores.where(self.targets[row_ids], -torch.inf).amax(-1)
            shortfall = scores.amax(-1) - best_target
        cost = uncertainty + shortfall
        if self.lambda_y:
            before = task.scores(self.start.raw, self.start.decisions)[row_ids]
            drift = task.drift(before, task.scores(outputs.raw, outputs.decisions))
            cost = cost + self.lambda_y * self.scales[row_ids] * drift
        return Evaluation(cost, uncertainty, shortfall)


@dataclass(frozen=True)
class Objective:
    """The cost to be lowered, as a function of a candidate."""

    function: UncertaintyFunction
    goal: Goal

    def evaluate(self, rows: Tensor, row_ids: Tensor) -> Evaluation:
        """Judge candidates for the rows being explained, those at ``row_ids``."""
        return self.goal.evaluate(self.function(rows, row_ids), row_ids)

    def with_slopes(
        self, rows: Tensor, row_ids: Tensor
    ) -> Callable[[Tensor], tuple[Evaluation, Tensor]]:
        """Prepare to `evaluate`, with the cost's gradient, rows with these gaps."""
        slopes_at = self.function.with_slopes(
            rows, row_ids, lambda outputs, ids: self.goal.evaluate(outputs, ids).cost
        )

        def evaluate(rows: Tensor) -> tuple[Evaluation, Tensor]:
            outputs, gradient = slopes_at(rows)
            return self.goal.evaluate(outputs, row_ids), gradient

        return evaluate

    def coarse(self) -> Self:
        """Return a cheaper and smoother approximation."""
        return replace(self, function=self.function.coarse())

    def independent(self) -> Self:
        """Return what can verify the answers of the `coarse` one."""
        return replace(self, function=self.function.independent())
