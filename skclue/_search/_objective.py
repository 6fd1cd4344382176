"""What a search is after: less uncertainty, and perhaps a certain prediction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from .._models import UncertaintyFunction
from ._usual import UsualUncertainty


class Evaluation(NamedTuple):
    """How well some rows meet a `Goal`."""

    #: The uncertainty, and the penalties on the prediction.
    cost: Tensor
    uncertainty: Tensor
    #: By how much the log-probability of the target class trails the leader's.
    miss: Tensor

    def take(self, *index: Tensor | slice) -> "Evaluation":
        return Evaluation(*(tensor[index] for tensor in self))

    def reshaped(self, shape: Sequence[int]) -> "Evaluation":
        return Evaluation(*(tensor.reshape(shape) for tensor in self))


@dataclass(frozen=True)
class Goal:
    """What is wanted for each of the rows being explained, and where they start."""

    uncertainty: Tensor
    locations: Tensor
    #: The row's uncertainty, or the typical one if that is greater.
    scales: Tensor
    lambda_y: float = 0.0
    #: The positions of the classes to reach.
    targets: Tensor | None = None
    #: If a drop counts only beyond what is usual at the new prediction.
    usual: UsualUncertainty | None = None

    def evaluate(
        self, uncertainty: Tensor, locations: Tensor, origins: Tensor
    ) -> Evaluation:
        """Judge stand-ins for the rows at ``origins``; leading axes broadcast."""
        if self.usual is not None:
            owed = self.usual.log(self.locations[origins]) - self.usual.log(locations)
            uncertainty = uncertainty * owed.relu().exp()
        miss = uncertainty.new_zeros(origins.shape)
        if self.targets is not None:
            miss = locations.amax(-1) - _pick(locations, self.targets[origins])
        cost = uncertainty + miss
        if self.lambda_y:
            drift = _drift(self.locations[origins], locations)
            cost = cost + self.lambda_y * self.scales[origins] * drift
        return Evaluation(cost, uncertainty, miss)


@dataclass(frozen=True)
class Objective:
    """The cost to be lowered, as a function of a row."""

    function: UncertaintyFunction
    goal: Goal

    def evaluate(self, rows: Tensor, origins: Tensor) -> Evaluation:
        """Judge stand-ins for the rows being explained, those at ``origins``."""
        uncertainty, locations, _ = self.function.read(rows, origins)
        return self.goal.evaluate(uncertainty, locations, origins)

    def poll(self, rows: Tensor, origins: Tensor) -> tuple[Evaluation, Tensor]:
        """`evaluate`, and return each member's part of the uncertainty too."""
        uncertainty, locations, members = self.function.read(rows, origins, poll=True)
        return self.goal.evaluate(uncertainty, locations, origins), members

    def with_slopes(
        self, rows: Tensor, origins: Tensor
    ) -> Callable[[Tensor], tuple[Evaluation, Tensor]]:
        """Prepare to `evaluate`, with the cost's gradient, rows with these gaps."""
        slopes_at = self.function.with_slopes(rows, origins, self._measure)

        def evaluate(rows: Tensor) -> tuple[Evaluation, Tensor]:
            figures, gradient = slopes_at(rows)
            return Evaluation(*figures.T), gradient

        return evaluate

    def coarse(self) -> Self:
        """Return a cheaper and smoother approximation."""
        return replace(self, function=self.function.coarse())

    def independent(self) -> Self:
        """Return what can verify the answers of the `coarse` one."""
        return replace(self, function=self.function.independent())

    def _measure(
        self, uncertainty: Tensor, locations: Tensor, origins: Tensor
    ) -> Tensor:
        return torch.stack(self.goal.evaluate(uncertainty, locations, origins), dim=1)


def _drift(before: Tensor, after: Tensor) -> Tensor:
    """Return the move of a mean, or how far the class trails its past or a rival."""
    if before.shape[-1] == 1:
        return (after - before).abs().squeeze(-1)
    old, leader = before.max(-1)
    return old.maximum(after.amax(-1)).exp() - _pick(after, leader).exp()


def _pick(locations: Tensor, classes: Tensor) -> Tensor:
    """Return the log-probability of each row's class; leading axes broadcast."""
    shape = torch.broadcast_shapes(locations.shape[:-1], classes.shape)
    chosen = classes.expand(shape).unsqueeze(-1)
    return locations.expand(*shape, -1).gather(-1, chosen).squeeze(-1)
