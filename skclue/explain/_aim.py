"""What a search is after: less uncertainty, and perhaps a certain prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor


class Reading(NamedTuple):
    """How well some rows meet an `Aim`."""

    #: The uncertainty, and the penalties on the prediction.
    cost: Tensor
    uncertainty: Tensor
    #: By how much the log-probability of the target class trails the leader's.
    miss: Tensor

    def reshaped(self, shape: Sequence[int]) -> "Reading":
        return Reading(*(tensor.reshape(shape) for tensor in self))


@dataclass(frozen=True)
class Aim:
    """The tensors have an entry for each of the rows being explained.

    A *location* is a prediction: the standardised mean, alone on the last axis, or
    the log-probabilities of the classes.
    """

    kind: str
    uncertainty: Tensor
    locations: Tensor
    #: The row's uncertainty, or the typical one if that is greater.
    scales: Tensor
    lambda_y: float = 0.0
    #: The positions of the classes to reach.
    targets: Tensor | None = None

    def appraise(
        self, uncertainty: Tensor, locations: Tensor, origins: Tensor
    ) -> Reading:
        """Judge stand-ins for the rows at ``origins``; leading axes broadcast."""
        miss = uncertainty.new_zeros(origins.shape)
        if self.targets is not None:
            miss = locations.amax(-1) - _pick(locations, self.targets[origins])
        cost = uncertainty + miss
        if self.lambda_y:
            drift = _drift(self.locations[origins], locations)
            cost = cost + self.lambda_y * self.scales[origins] * drift
        return Reading(cost, uncertainty, miss)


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
