"""A fitted posterior on a device: encoded rows in, predictive distributions out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Generic, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from .._training import chunk_rows, in_single_precision
from .._typing import Array
from ._features import Features
from ._gaps import N_DRAWS, Gaps
from ._likelihoods import Likelihood, P
from ._network import StackedMLP
from ._prior import Output

_MIN_FOR_GAPS = 16
_GOLDEN = (5**0.5 - 1) / 2


class Chunk(NamedTuple):
    """Rows that are predicted together, and what their gaps call for."""

    positions: Tensor
    most_gaps: int
    needs_draws: bool


@dataclass(frozen=True)
class Posterior(Generic[P]):
    """Posterior samples, in double precision unless they are an approximation."""

    samples: StackedMLP
    gaps: Gaps
    features: Features
    likelihood: Likelihood[P]
    #: (networks, outputs): the weights of an input that is zero over the training
    #: range and grows beyond it. No row can inform them, so they come from the prior.
    strays: Tensor
    #: How many of the networks predict a row that needs draws.
    n_for_gaps: int

    def chunks(self, rows: Tensor) -> list[Chunk]:
        """Divide rows so that memory stays bounded. Only this reads from the device."""
        n_gaps, needs_draws = rows.isnan().sum(1), self.gaps.needs_draws(rows)
        counts = (
            needs_draws.sum(),
            *((n_gaps * m).max() for m in (~needs_draws, needs_draws)),
        )
        n_drawn, most_learnt, most_drawn = torch.stack(counts).tolist()
        # Apart, so that complete rows do not pay for the others' draws.
        order = needs_draws.byte().argsort(stable=True)
        plain, drawn = order.split([len(rows) - n_drawn, n_drawn])
        return [
            *self._divided(plain, most_learnt, needs_draws=False),
            *self._divided(drawn, most_drawn, needs_draws=True),
        ]

    def _divided(
        self, positions: Tensor, most_gaps: int, *, needs_draws: bool
    ) -> list[Chunk]:
        n_inputs, *widths = self.samples.widths
        n_passes = self.n_for_gaps * N_DRAWS if needs_draws else len(self.strays)
        per_row = max(
            n_passes * max(widths) + n_inputs * (N_DRAWS if needs_draws else 1),
            self.gaps.elements_per_row(most_gaps),
        )
        parts = positions.split(chunk_rows(per_row, positions.device))
        return [Chunk(part, most_gaps, needs_draws) for part in parts if len(part)]

    def summarise(
        self, rows: Tensor, chunks: list[Chunk], summary: Callable[[P, Tensor], Tensor]
    ) -> Tensor:
        """Join what ``summary`` makes of each chunk's distribution and positions."""
        return _join(
            chunks,
            lambda c: summary(self._predictive(rows[c.positions], c), c.positions),
        )

    def summarise_with_gradient(
        self, rows: Tensor, chunks: list[Chunk], summary: Callable[[P, Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """`summarise`, with its first column's gradient: zero at missing cells."""

        def both(chunk: Chunk) -> Tensor:
            part = rows.detach()[chunk.positions].requires_grad_()
            values = summary(self._predictive(part, chunk), chunk.positions)
            (gradient,) = torch.autograd.grad(values[:, 0].sum(), part)
            return torch.column_stack([values.detach(), gradient])

        values, gradient = _join(chunks, both).tensor_split([-rows.shape[1]], dim=1)
        return values, gradient

    def coarse(self, n_samples: int) -> Self:
        """Approximate for a search: so many samples, and blurred ramps."""
        return self._approximation(0, n_samples, blurs=True)

    def others(self, n_used: int, n_samples: int) -> Self:
        """Approximate by samples that `coarse` leaves out, unless those are too few."""
        has_enough = len(self.strays) >= 2 * n_used
        return self._approximation(n_used * has_enough, n_samples, blurs=False)

    def _approximation(self, first: int, n_samples: int, *, blurs: bool) -> Self:
        if (key := (first, n_samples, blurs)) not in self._approximations:
            some, features = self._thinned(first, n_samples), self.features.single()
            self._approximations[key] = replace(
                some,
                samples=replace(some.samples, weights=some.samples.weights.float()),
                strays=some.strays.float(),
                features=features.blurred() if blurs else features,
                n_for_gaps=count_networks_for_gaps(len(some.strays)),
            )
        return self._approximations[key]

    @cached_property
    def _approximations(self) -> dict[tuple[int, int, bool], Self]:
        return {}

    def _thinned(self, first: int, most: int) -> Self:
        """Keep at most so many samples, evenly spread over the chains and over time."""
        kept = spread_evenly(len(self.strays))[first : first + most]
        weights, strays = (
            torch.stack([tensor[k] for k in kept])
            for tensor in (self.samples.weights, self.strays)
        )
        return replace(
            self,
            samples=replace(self.samples, weights=weights),
            strays=strays,
            n_for_gaps=min(self.n_for_gaps, len(kept)),
        )

    def _predictive(self, rows: Tensor, chunk: Chunk) -> P:
        if chunk.needs_draws and self.n_for_gaps < len(self.strays):
            return self._for_gaps._predictive(rows, chunk)
        filled = self.gaps.prediction_inputs(rows, chunk.most_gaps, chunk.needs_draws)
        if self.strays.dtype == torch.float32:
            return self.likelihood.pool(in_single_precision(self._outputs, filled))
        outputs = self._outputs(filled.flatten(0, 1))
        return self.likelihood.pool(outputs.unflatten(1, filled.shape[:2]))

    def _outputs(self, inputs: Tensor) -> Tensor:
        features, ignorance = self.features.with_ignorance(inputs)
        return self.samples(features).addcmul(self.strays[:, None], ignorance[:, None])

    def by_sample(self, predictive: P) -> Tensor:
        """Return `Predictive.by_sample` as (rows, samples, kinds)."""
        parts = predictive.by_sample()
        # Fewer networks predict a row with gaps, and each stands for several.
        return parts.repeat(len(self.strays) // len(parts), 1, 1).transpose(0, 1)

    @cached_property
    def _for_gaps(self) -> Self:
        return self._thinned(0, self.n_for_gaps)


def spread_evenly(n_samples: int) -> list[int]:
    """Order the samples so that any first few cover all chains and the whole run."""
    # Chains take turns, so a round stride could meet only one of them.
    return sorted(range(n_samples), key=lambda k: k * _GOLDEN % 1)


def count_networks_for_gaps(n_samples: int) -> int:
    """Return a divisor, so that each of these can stand for equally many samples."""
    counts = range(min(_MIN_FOR_GAPS, n_samples), n_samples + 1)
    return next(n for n in counts if n_samples % n == 0)


def draw_strays(
    n_samples: int, outputs: list[Output], rng: np.random.Generator
) -> Array:
    """Draw `Posterior.strays` in opposite pairs, which leave the mean where it was."""
    halves = rng.standard_normal((-(-n_samples // 2), 1, len(outputs)))
    pairs = np.concatenate([halves, -halves], axis=1).reshape(-1, len(outputs))
    strays = np.empty((n_samples, len(outputs)))
    strays[spread_evenly(n_samples)] = pairs[:n_samples]
    return strays * [output.strays for output in outputs]


def _join(chunks: list[Chunk], function: Callable[[Chunk], Tensor]) -> Tensor:
    """Write each chunk's result straight to its rows' places."""
    first = function(chunks[0])
    if len(chunks) == 1:
        return first
    n_rows = sum(len(chunk.positions) for chunk in chunks)
    joined = first.new_empty(n_rows, *first.shape[1:])
    for chunk, result in zip(
        chunks, chain([first], map(function, chunks[1:])), strict=True
    ):
        joined[chunk.positions] = result
    return joined
