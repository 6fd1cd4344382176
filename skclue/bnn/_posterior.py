"""A fitted posterior on a device: encoded rows in, predictive distributions out."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from .._training import chunk_rows
from .._uncertainty import KINDS
from ._gaps import N_DRAWS, Gaps, count_most_gaps
from ._likelihoods import Likelihood
from ._network import StackedMLP

L = TypeVar("L", bound=Likelihood)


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

    def uncertainty_and_gradient(
        self, rows: Tensor, chunks: list[Chunk], kind: str
    ) -> tuple[Tensor, Tensor]:
        """Return one kind of uncertainty, and its gradient: zero at missing cells."""

        def both(chunk: Chunk) -> Tensor:
            part = rows.detach()[chunk.positions].requires_grad_()
            value = self._predictive(part, chunk).uncertainty()[:, KINDS.index(kind)]
            (gradient,) = torch.autograd.grad(value.sum(), part)
            return torch.column_stack([value.detach(), gradient])

        stacked = _join(chunks, both)
        return stacked[:, 0], stacked[:, 1:]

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
