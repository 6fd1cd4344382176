"""Local sensitivity analysis: equation 5.1 of Antorán (2019).

With g the gradient of the uncertainty::

    row - delta_0 * n_columns * g / |g|_1
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from .._table import Layout
from ._interfaces import Surface, Trace


@dataclass(frozen=True)
class GradientStep:
    """Takes one step downhill, with no regard to what is plausible."""

    point_name: ClassVar[str] = "delta"
    n_draws = 1

    layout: Layout
    delta_0: float

    def run(
        self, surface: Surface, rows: Tensor, free: Tensor, positions: Tensor
    ) -> tuple[Tensor, Trace]:
        rows = rows[positions]
        slope_at = surface.around(rows, positions)
        before, slope = slope_at(rows)
        step = self.delta_0 * unit_step(self.layout, slope, free[positions])
        after, _ = slope_at(rows + step)
        uncertainty = torch.stack([before, after])
        points = torch.stack([torch.zeros_like(step), step])
        return rows + step, Trace(points, uncertainty, uncertainty)


def unit_step(layout: Layout, slope: Tensor, free: Tensor) -> Tensor:
    """Return the step downhill that moves a column by 1 on average."""
    # Only the differences between a category's levels mean anything.
    slope = layout.centre(slope) * free
    length = slope.abs().sum(1, keepdim=True)
    return (-layout.n_columns * slope / length).where(length > 0, 0)
