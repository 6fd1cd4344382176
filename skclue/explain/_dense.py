"""CLUE as published: Algorithm 1 of Antorán (2019).

It minimises, over a latent code z that starts at the row's own::

    H(decode(z)) + lambda_0 / n_columns * |decode(z) - row|_1
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor

from ._interfaces import Generator, Slope, Surface, Trace
from ._search import Descent, Evaluation


@dataclass(frozen=True)
class DenseSearch:
    """Moves every free cell of a row to wherever the decoder puts it."""

    point_name: ClassVar[str] = "latent"
    n_draws = 1

    generator: Generator
    lambda_0: float
    descent: Descent

    def run(
        self, surface: Surface, rows: Tensor, free: Tensor, positions: Tensor
    ) -> tuple[Tensor, Trace]:
        weight = self.lambda_0 / self.generator.layout.n_columns

        def realise(latent: Tensor, origins: Tensor) -> Tensor:
            decoded = self.generator.layout.straight_through(
                self.generator.decode(latent)
            )
            return decoded.where(free[origins], rows[origins])

        def evaluate(points: Tensor, origins: Tensor, slope_at: Slope) -> Evaluation:
            latent = points.detach().requires_grad_()
            candidates = realise(latent, origins)
            uncertainty, slope = slope_at(candidates.detach())
            change = (candidates.detach() - rows[origins]).nan_to_num()
            # A whole number that is back where it began differs only by rounding
            # error, whose sign must not steer the search.
            pull = weight * change.round(decimals=9).sign()
            (gradient,) = torch.autograd.grad(candidates, latent, slope + pull)
            loss = uncertainty + weight * change.abs().sum(1)
            return Evaluation(loss, gradient, uncertainty)

        def objective(active: Tensor) -> Callable[[Tensor], Evaluation]:
            origins = positions[active]
            slope_at = surface.around(rows[origins], origins)
            return partial(evaluate, origins=origins, slope_at=slope_at)

        trace = self.descent.run(objective, self.generator.encode(rows[positions]))
        return realise(trace.best_points(), positions), trace
