"""Gradient descent on many rows at once, each stopping on its own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ._interfaces import Trace


class LossAndGradient(NamedTuple):
    """An objective at some points, a row of each tensor per point."""

    loss: Tensor
    gradient: Tensor
    uncertainty: Tensor


#: Takes the positions of some rows, and returns the function of their points.
LossOfRows = Callable[[Tensor], Callable[[Tensor], LossAndGradient]]

# Finding out which rows have stopped makes the host wait for a GPU. There they are
# carried along, and ignored, for this many steps.
_STEPS_PER_PRUNING_OFF_CPU = 10


@dataclass(frozen=True)
class Descent:
    """SGD with Nesterov momentum; the defaults are those of Antorán (2019), 4.1.1."""

    step_size: float = 0.1
    max_steps: int = 30
    min_steps: int = 5
    momentum: float = 0.5
    #: A row stops when its loss has fallen by less than this share of its first
    #: value on each of ``patience`` steps running.
    tolerance: float = 0.01
    patience: int = 2

    def run(self, loss_of: LossOfRows, start: Tensor) -> Trace:
        """Minimise the objective from each row of ``start``."""
        n_rows = len(start)
        trace = Trace(
            points=start.repeat(self.max_steps + 1, 1, 1),
            loss=start.new_full((self.max_steps + 1, n_rows), torch.inf),
            uncertainty=start.new_full((self.max_steps + 1, n_rows), torch.nan),
        )
        active = torch.arange(n_rows, device=start.device)
        points, velocity = start, torch.zeros_like(start)
        slow_steps = torch.zeros_like(active)
        stopped = torch.zeros_like(active, dtype=torch.bool)
        evaluate, period = loss_of(active), _steps_per_pruning(start.device)
        for step in range(self.max_steps + 1):
            loss, gradient, uncertainty = evaluate(points)
            trace.points[step, active] = points
            trace.loss[step, active] = loss.where(loss.isfinite() & ~stopped, torch.inf)
            trace.uncertainty[step, active] = uncertainty.where(~stopped, torch.nan)
            if step:
                gain = trace.loss[step - 1, active] - loss
                is_fast = gain > self.tolerance * trace.loss[0, active]
                slow_steps = (slow_steps + 1).masked_fill(is_fast, 0)

            velocity = self.momentum * velocity + gradient
            points = points - self.step_size * (gradient + self.momentum * velocity)
            if step < self.min_steps:
                continue
            stopped = stopped | (slow_steps >= self.patience)
            if step % period == 0 and stopped.any():
                if not len(going := (~stopped).nonzero()[:, 0]):
                    break
                state = (active, points, velocity, slow_steps, stopped)
                active, points, velocity, slow_steps, stopped = (
                    t[going] for t in state
                )
                evaluate = loss_of(active)
        return trace


def _steps_per_pruning(device: torch.device) -> int:
    return 1 if device.type == "cpu" else _STEPS_PER_PRUNING_OFF_CPU
