"""CLUE as published: Algorithm 1 of Antorán (2019).

It minimises, over a latent code z that starts at the row's own::

    H(decode(z)) + lambda_0 / n_columns * |decode(z) - row|_1
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from ._batch import SearchBatch
from ._descent import Descent, LossAndGradient
from ._interfaces import Generator, Trace
from ._objective import Objective


@dataclass(frozen=True)
class DenseSearch:
    """Moves every free cell of a row to wherever the decoder puts it."""

    point_name: ClassVar[str] = "latent"
    n_draws = 1

    generator: Generator
    lambda_0: float
    descent: Descent
    #: How far a code may move, if there is a limit.
    radius: float | None = None

    def run(
        self, objective: Objective, batch: SearchBatch
    ) -> tuple[Tensor, Callable[[], Trace]]:
        start = self.generator.encode(batch.rows)
        weight = self.lambda_0 / batch.layout.n_columns

        def loss_of(active: Tensor) -> Callable[[Tensor], LossAndGradient]:
            part = batch[active]
            slope_at = objective.with_slopes(part.rows, part.positions)

            def evaluate(points: Tensor) -> LossAndGradient:
                latent = points.detach().requires_grad_()
                candidates = self._project(latent, start[active], part)
                evaluation, slope = slope_at(candidates.detach())
                change = part.change(candidates.detach())
                pull = slope + weight * change.sign()
                (gradient,) = torch.autograd.grad((candidates * pull).sum(), latent)
                loss = evaluation.cost + weight * change.abs().sum(1)
                return LossAndGradient(loss, gradient, evaluation.uncertainty)

            return evaluate

        trace = self.descent.run(loss_of, start)
        return self._project(trace.best_points(), start, batch), lambda: trace

    def _project(self, latent: Tensor, start: Tensor, batch: SearchBatch) -> Tensor:
        if self.radius is not None:
            latent = start + (latent - start).renorm(2, 0, self.radius)
        return batch.project(self.generator.decode(latent))
