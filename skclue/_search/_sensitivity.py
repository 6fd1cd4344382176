"""Local sensitivity analysis: equation 5.1 of Antorán (2019).

With g the gradient of the uncertainty::

    row - delta_0 * n_columns * g / |g|_1
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from .._table import Layout
from ._gradient import Objective, SearchBatch, Trace


@dataclass(frozen=True)
class GradientStep:
    """Takes one step downhill, with no regard to what is plausible."""

    point_name: ClassVar[str] = "delta"
    n_draws = 1

    delta_0: float

    def run(
        self, objective: Objective, batch: SearchBatch
    ) -> tuple[Tensor, Callable[[], Trace]]:
        rows, positions = batch.rows, batch.positions
        before, slope = objective.with_slopes(rows, positions)(rows)
        step = self.delta_0 * unit_step(batch.layout, slope, batch.free)

        def trace() -> Trace:
            after = objective.evaluate(rows + step, positions)
            return Trace(
                torch.stack([torch.zeros_like(step), step]),
                torch.stack([before.cost, after.cost]),
                torch.stack([before.uncertainty, after.uncertainty]),
            )

        return rows + step, trace


def unit_step(layout: Layout, slope: Tensor, free: Tensor) -> Tensor:
    """Return the step downhill that moves a column by 1 on average."""
    # Only the differences between a category's levels mean anything.
    slope = layout.centre(slope) * free
    length = slope.abs().sum(1, keepdim=True)
    return (-layout.n_columns * slope / length).where(length > 0, 0)
