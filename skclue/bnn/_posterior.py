"""A fitted posterior on a device: encoded rows in, predictive distributions out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Generic, NamedTuple, Self, TypeVar

import torch
from torch import Tensor

from .._training import chunk_rows
from ._gaps import N_DRAWS, Gaps, count_most_gaps
from ._likelihoods import Likelihood
from ._network import StackedMLP

L = TypeVar("L", bound=Likelihood)
_GOLDEN = (5**0.5 - 1) / 2


class Chunk(NamedTuple):
    """Rows that are predicted together, and what their gaps call for."""

    positions: Tensor
    most_gaps: int
    needs_draws: bool


@dataclass(frozen=True)
class Posterior(Generic[L]):
    """Posterior samples, in double precision so that a row's batch cannot matter."""

    samples: StackedMLP
    gaps: Gaps
    likelihood: type[L]

    def chunks(self, rows: Tensor) -> list[Chunk]:
        """Divide rows so that memory stays bounded. Only this reads from the device."""
        per_draw = len(self.samples.weights) * max(self.samples.widths)
        needs_draws = self.gaps.needs_draws(rows)
        chunks = []
        # Apart, so that complete rows do not pay for the others' draws.
        for draws in (False, True):
            if len(positions := (needs_draws == draws).nonzero()[:, 0]):
                most_gaps = count_most_gaps(rows[positions])
                per_row = max(
                    per_draw * (N_DRAWS if draws else 1),
                    self.gaps.elements_per_row(most_gaps),
                )
                parts = positions.split(chunk_rows(per_row, rows.device))
                chunks += [Chunk(part, most_gaps, draws) for part in parts]
        return chunks

    def summarise(
        self, rows: Tensor, chunks: list[Chunk], summary: Callable[[L, Tensor], Tensor]
    ) -> Tensor:
        """Join what ``summary`` makes of each chunk's distribution and positions."""
        return _join(
            chunks,
            lambda c: summary(self._predictive(rows[c.positions], c), c.positions),
        )

    def summarise_with_gradient(
        self, rows: Tensor, chunks: list[Chunk], summary: Callable[[L, Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """`summarise`, with its first column's gradient: zero at missing cells."""

        def both(chunk: Chunk) -> Tensor:
            part = rows.detach()[chunk.positions].requires_grad_()
            values = summary(self._predictive(part, chunk), chunk.positions)
            (gradient,) = torch.autograd.grad(values[:, 0].sum(), part)
            return torch.column_stack([values.detach(), gradient])

        values, gradient = _join(chunks, both).tensor_split([-rows.shape[1]], dim=1)
        return values, gradient

    def thinned(self, most: int) -> Self:
        """Keep at most so many samples, evenly spread over the chains and over time."""
        weights = self.samples.weights
        # Chains take turns, so a round stride could meet only one of them.
        kept = sorted(range(len(weights)), key=lambda k: k * _GOLDEN % 1)[:most]
        samples = replace(self.samples, weights=torch.stack([weights[k] for k in kept]))
        return replace(self, samples=samples)

    def _predictive(self, rows: Tensor, chunk: Chunk) -> L:
        inputs = self.gaps.prediction_inputs(rows, chunk.most_gaps, chunk.needs_draws)
        outputs = self.samples(inputs.flatten(0, 1))
        return self.likelihood.pool(outputs.unflatten(1, inputs.shape[:2]))


def _join(chunks: list[Chunk], function: Callable[[Chunk], Tensor]) -> Tensor:
    """Write each chunk's result straight to its rows' places."""
    first = function(chunks[0])
    n_rows = sum(len(chunk.positions) for chunk in chunks)
    joined = first.new_empty(n_rows, *first.shape[1:])
    for chunk, result in zip(
        chunks, chain([first], map(function, chunks[1:])), strict=True
    ):
        joined[chunk.positions] = result
    return joined
