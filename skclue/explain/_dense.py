"""CLUE as published: Algorithm 1 of Antorán (2019).

It minimises, over a latent code z that starts at the row's own::

    H(decode(z)) + lambda_0 / n_columns * |decode(z) - row|_1
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from ._interfaces import Generator, Surface, Trace
from ._query import Query
from ._search import Descent, Evaluation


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

    def run(self, surface: Surface, query: Query) -> tuple[Tensor, Callable[[], Trace]]:
        start = self.generator.encode(query.rows)
        weight = self.lambda_0 / query.layout.n_columns

        def objective(active: Tensor) -> Callable[[Tensor], Evaluation]:
            part = query[active]
            slope_at = surface.around(part.rows, part.positions)

            def evaluate(points: Tensor) -> Evaluation:
                latent = points.detach().requires_grad_()
                candidates = self._realise(latent, start[active], part)
                reading, slope = slope_at(candidates.detach())
                change = part.change(candidates.detach())
                pull = slope + weight * change.sign()
                (gradient,) = torch.autograd.grad(candidates, latent, pull)
                loss = reading.cost + weight * change.abs().sum(1)
                return Evaluation(loss, gradient, reading.uncertainty)

            return evaluate

        trace = self.descent.run(objective, start)
        return self._realise(trace.best_points(), start, query), lambda: trace

    def _realise(self, latent: Tensor, start: Tensor, query: Query) -> Tensor:
        if self.radius is not None:
            latent = start + (latent - start).renorm(2, 0, self.radius)
        return query.realise(self.generator.decode(latent))
