"""A fitted posterior on a device: encoded rows in, predictive distributions out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch import Tensor

from .._training import chunk_rows
from ._gaps import N_DRAWS, Gaps
from ._likelihoods import Likelihood
from ._network import StackedMLP
from ._uncertainty import KINDS

L = TypeVar("L", bound=Likelihood)


@dataclass(frozen=True)
class Posterior(Generic[L]):
    """Posterior samples, in double precision so that a row's batch cannot matter."""

    samples: StackedMLP
    gaps: Gaps
    likelihood: type[L]

    def predictive(self, rows: Tensor) -> L:
        """Return the predictive distribution of a chunk of rows."""
        inputs = self.gaps.prediction_inputs(rows)
        outputs = self.samples(inputs.flatten(0, 1))
        return self.likelihood.pool(outputs.unflatten(1, inputs.shape[:2]))

    def in_chunks(self, rows: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
        """Call ``function`` on chunks of row positions; join its results in order."""
        per_draw = len(self.samples.weights) * max(self.samples.widths)
        per_row = self.gaps.elements_per_row(rows)
        needs_draws = self.gaps.needs_draws(rows)
        chunks: list[Tensor] = []
        # Apart, so that complete rows do not pay for the others' draws.
        for mask, n_draws in [(~needs_draws, 1), (needs_draws, N_DRAWS)]:
            if len(positions := mask.nonzero()[:, 0]):
                size = chunk_rows(max(per_draw * n_draws, per_row), rows.device)
                chunks += positions.split(size)
        results = torch.cat([function(chunk) for chunk in chunks])
        return results[torch.cat(chunks).argsort()]

    def uncertainty_and_gradient(
        self, rows: Tensor, kind: str
    ) -> tuple[Tensor, Tensor]:
        """Return one kind of uncertainty, and its gradient: zero at missing cells."""

        def both(positions: Tensor) -> Tensor:
            chunk = rows.detach()[positions].requires_grad_()
            value = self.predictive(chunk).uncertainty()[:, KINDS.index(kind)]
            (gradient,) = torch.autograd.grad(value.sum(), chunk)
            return torch.column_stack([value.detach(), gradient])

        stacked = self.in_chunks(rows, both)
        return stacked[:, 0], stacked[:, 1:]
