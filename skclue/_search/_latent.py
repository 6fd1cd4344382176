"""CLUE: Algorithm 1 of Antorán (2019), and for images the mask of its section 6.2.

It minimises, over a latent code z that starts at the row's own::

    H(decode(z)) + lambda_0 / n_columns * |decode(z) - row|_1

A decoder that can reproduce any row can also make unlikely ones, so a candidate pays
too for being less likely than the first, by the generator's own bound on log p(x).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from .._table import Layout
from .._typing import Array
from ._gradient import Generator, Objective, SearchBatch, Trace

# Per nat, as a share of the row's uncertainty.
_IMPLAUSIBILITY_PRICE = 0.05
# Adam's. With more momentum, cells swing around the kink of the L1 distance.
_BETAS = 0.6, 0.99
# The steps follow a coarse objective, and this often the model itself judges them.
_STEPS_PER_CHECK = 8
# Of the way from black to white.
_FAINTEST_STROKE = 0.15


@dataclass(frozen=True)
class LatentSearch:
    """Moves the free cells of a row to wherever the decoder puts them."""

    point_name: ClassVar[str] = "latent"
    n_draws = 1

    generator: Generator
    #: The price of moving one column by a standard deviation.
    weight: float
    #: A factor on that price, for each encoded entry.
    costs: Array
    #: Whether that price is a share of the row's uncertainty.
    is_relative: bool
    step_size: float
    max_steps: int
    #: How far a code may move, if there is a limit.
    radius: float | None = None
    #: With a limit, an image changes only where its decoding differs most from it.
    max_pixels: int | None = None

    def run(
        self, objective: Objective, batch: SearchBatch
    ) -> tuple[Tensor, Callable[[], Trace]]:
        start = self.generator.encode(batch.rows)
        candidates_at = partial(self._decode, start=start, batch=batch)
        scales = objective.goal.scales[batch.positions]
        weights = self.weight * (scales if self.is_relative else 1)
        costs = batch.rows.new_tensor(self.costs)
        # With slack, or rounding error would decide whether the first step pays.
        first_energy = self.generator.energy(candidates_at(start)) + 1e-6
        slopes_at = objective.coarse().with_slopes(batch.rows, batch.positions)

        def penalty(candidates: Tensor) -> Tensor:
            distance = (batch.change(candidates).abs() * costs).sum(1)
            # The encoder has seen nothing between two levels, so its slope is noise.
            steady = candidates.where(~batch.layout.categorical, candidates.detach())
            rise = (self.generator.energy(steady) - first_energy).relu()
            return weights * distance + _IMPLAUSIBILITY_PRICE * scales * rise

        def check(codes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            candidates = candidates_at(codes)
            found = objective.evaluate(candidates, batch.positions)
            loss = found.cost + penalty(candidates)
            return codes, loss.where(loss.isfinite(), torch.inf), found.uncertainty

        codes, checks = start.clone().requires_grad_(), [check(start)]
        optimiser = torch.optim.Adam([codes], betas=_BETAS, eps=1e-12)
        for step in range(1, self.max_steps + 1):
            candidates = candidates_at(codes)
            _, slope = slopes_at(candidates.detach())
            loss = (batch.change(candidates) * slope).sum(1) + penalty(candidates)
            (codes.grad,) = torch.autograd.grad(loss.sum(), codes)
            # Ever shorter steps are what lets a cell settle on a kink.
            share_left = 1 - (step - 1) / self.max_steps
            optimiser.param_groups[0]["lr"] = self.step_size * share_left
            optimiser.step()
            if step % _STEPS_PER_CHECK == 0 or step == self.max_steps:
                checks.append(check(codes.detach().clone()))
        trace = Trace(*map(torch.stack, zip(*checks, strict=True)))
        return candidates_at(trace.best_points()), lambda: trace

    def _decode(self, codes: Tensor, start: Tensor, batch: SearchBatch) -> Tensor:
        """Return the permitted rows for some codes."""
        if self.radius is not None:
            codes = start + (codes - start).renorm(2, 0, self.radius)
        decoded = batch.project(self.generator.decode(codes))
        if self.max_pixels is None:
            return decoded
        mask = strokes(batch.layout, batch.change(decoded.detach()), self.max_pixels)
        # Every pixel keeps its gradient, or no stroke could begin.
        return decoded.where(mask, batch.rows + (decoded - decoded.detach()))


def strokes(layout: Layout, change: Tensor, max_pixels: int) -> Tensor:
    """Mark the pixels that change most, and together with those around them."""
    assert layout.image_shape is not None
    height, width, *_ = layout.image_shape
    images = change.abs().reshape(len(change), height, width, -1).movedim(-1, 1)
    # Blurred, a lone pixel is too faint to count.
    blurred = avg_pool2d(images, 3, stride=1, padding=1)
    sizes = blurred.minimum(images).movedim(1, -1).reshape_as(change)
    places = sizes.argsort(dim=1, descending=True, stable=True).argsort(dim=1)
    faintest = _FAINTEST_STROKE * (layout.white - layout.black)
    return (sizes >= faintest) & (places < max_pixels)
