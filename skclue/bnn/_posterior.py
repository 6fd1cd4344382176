"""A fitted posterior on a device: encoded rows in, predictive distributions out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Generic, NamedTuple, Self, TypeAlias

import numpy as np
import torch
from torch import Tensor

from .._task import Task
from .._training import chunk_rows, in_single_precision
from .._typing import Array
from ._features import Features
from ._gaps import N_DRAWS, Gaps
from ._likelihoods import Likelihood, P
from ._network import StackedMLP
from ._prior import Output

_MIN_NETWORKS_FOR_GAPS = 16
_INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2

#: Takes the predictive distribution of some rows and their positions, and returns named
#: tensors that have those rows on their first axis.
Summary: TypeAlias = Callable[[P, Tensor], dict[str, Tensor]]


class Chunk(NamedTuple):
    """Rows that are predicted together."""

    positions: Tensor
    #: The largest number of missing entries in any of them.
    max_missing: int
    #: Whether their missing cells are averaged over by draws; see `Gaps`.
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
    extrapolation: Tensor
    #: How many of the networks predict a row whose missing cells need draws.
    n_for_gaps: int

    @property
    def n_samples(self) -> int:
        return len(self.extrapolation)

    def chunks(self, rows: Tensor) -> list[Chunk]:
        """Split rows into chunks of bounded memory. Only this waits for the device."""
        n_missing, needs_draws = rows.isnan().sum(1), self.gaps.needs_draws(rows)
        counts = (
            needs_draws.sum(),
            *((n_missing * m).max() for m in (~needs_draws, needs_draws)),
        )
        n_drawn, max_plain, max_drawn = torch.stack(counts).tolist()
        # Separate chunks, so that complete rows do not pay for the others' draws.
        order = needs_draws.byte().argsort(stable=True)
        plain, drawn = order.split([len(rows) - n_drawn, n_drawn])
        return [
            *self._split_into_chunks(plain, max_plain, needs_draws=False),
            *self._split_into_chunks(drawn, max_drawn, needs_draws=True),
        ]

    def _split_into_chunks(
        self, positions: Tensor, max_missing: int, *, needs_draws: bool
    ) -> list[Chunk]:
        n_inputs, *widths = self.samples.widths
        n_passes = self.n_for_gaps * N_DRAWS if needs_draws else self.n_samples
        per_row = max(
            n_passes * max(widths) + n_inputs * (N_DRAWS if needs_draws else 1),
            self.gaps.elements_per_row(max_missing),
        )
        parts = positions.split(chunk_rows(per_row, positions.device))
        return [Chunk(part, max_missing, needs_draws) for part in parts if len(part)]

    def summarise(
        self, rows: Tensor, chunks: list[Chunk], summary: Summary[P]
    ) -> dict[str, Tensor]:
        """Apply ``summary`` to each chunk, and join the results."""
        return _join(
            chunks,
            lambda c: summary(self._predictive(rows[c.positions], c), c.positions),
        )

    def summarise_with_gradient(
        self, rows: Tensor, chunks: list[Chunk], summary: Summary[P]
    ) -> dict[str, Tensor]:
        """`summarise`, and add the ``"gradient"`` of its ``"loss"``; 0 if missing."""

        def with_gradient(chunk: Chunk) -> dict[str, Tensor]:
            part = rows.detach()[chunk.positions].requires_grad_()
            found = summary(self._predictive(part, chunk), chunk.positions)
            (found["gradient"],) = torch.autograd.grad(found["loss"].sum(), part)
            return {name: tensor.detach() for name, tensor in found.items()}

        return _join(chunks, with_gradient)

    def measure(
        self, predictive: P, task: Task, per_member: str | None = None
    ) -> dict[str, Tensor]:
        """Return the arguments of `Task.predictions`, with the rows first in each."""
        members = predictive.members
        found = task.split(members) | {"raw": task.measure.pool(members)}
        if per_member is not None:
            parts = task.measure.per_member(members)[per_member]
            # Rows with missing cells use fewer networks, so repeat those to match.
            found["per_member"] = parts.repeat(self.n_samples // len(parts), 1).T
        return found

    def coarse(self, n_samples: int) -> Self:
        """Approximate for a search, with fewer samples and smoothed ramps.

        It keeps float64, as many steps would magnify a batch's rounding errors.
        """
        few = self._thinned(0, n_samples)
        n_for_gaps = count_networks_for_gaps(few.n_samples)
        return replace(few, features=self.features.blurred(), n_for_gaps=n_for_gaps)

    def subset(self, first: int, n_samples: int) -> Self:
        """Approximate in float32, by a run of the samples in `_spread_evenly`."""
        if (key := (first, n_samples)) not in self._subsets:
            few = self._thinned(first, n_samples)
            self._subsets[key] = replace(
                few,
                samples=replace(few.samples, weights=few.samples.weights.float()),
                extrapolation=few.extrapolation.float(),
                features=self.features.to_float32(),
                n_for_gaps=count_networks_for_gaps(few.n_samples),
            )
        return self._subsets[key]

    @cached_property
    def _subsets(self) -> dict[tuple[int, int], Self]:
        return {}

    def _thinned(self, first: int, max_samples: int) -> Self:
        """Keep a subset of the samples, evenly spread over the chains and over time."""
        kept = _spread_evenly(self.n_samples)[first : first + max_samples]
        weights, extrapolation = (
            torch.stack([tensor[k] for k in kept])
            for tensor in (self.samples.weights, self.extrapolation)
        )
        return replace(
            self,
            samples=replace(self.samples, weights=weights),
            extrapolation=extrapolation,
            n_for_gaps=min(self.n_for_gaps, len(kept)),
        )

    def _predictive(self, rows: Tensor, chunk: Chunk) -> P:
        if chunk.needs_draws and self.n_for_gaps < self.n_samples:
            return self._for_gaps._predictive(rows, chunk)
        filled = self.gaps.prediction_inputs(rows, chunk.max_missing, chunk.needs_draws)
        if self.extrapolation.dtype == torch.float32:
            return self.likelihood.pool(in_single_precision(self._outputs, filled))
        outputs = self._outputs(filled.flatten(0, 1))
        return self.likelihood.pool(outputs.unflatten(1, filled.shape[:2]))

    def _outputs(self, inputs: Tensor) -> Tensor:
        features, novelty = self.features.with_novelty(inputs)
        return self.samples(features).addcmul(
            self.extrapolation[:, None], novelty[:, None]
        )

    @cached_property
    def _for_gaps(self) -> Self:
        return self._thinned(0, self.n_for_gaps)


def _spread_evenly(n_samples: int) -> list[int]:
    """Order the samples so that any first few cover all chains and the whole run."""
    # Samples alternate between chains, so a fixed stride could hit only one chain.
    return sorted(range(n_samples), key=lambda k: k * _INVERSE_GOLDEN_RATIO % 1)


def count_networks_for_gaps(n_samples: int) -> int:
    """Return how many networks predict a row whose missing cells need draws.

    It divides ``n_samples``, so that each can be repeated equally often.
    """
    counts = range(min(_MIN_NETWORKS_FOR_GAPS, n_samples), n_samples + 1)
    return next(n for n in counts if n_samples % n == 0)


def draw_extrapolation(
    n_samples: int, outputs: list[Output], rng: np.random.Generator
) -> Array:
    """Draw `Posterior.extrapolation` in antithetic pairs, which keep the mean."""
    halves = rng.standard_normal((-(-n_samples // 2), 1, len(outputs)))
    pairs = np.concatenate([halves, -halves], axis=1).reshape(-1, len(outputs))
    extrapolation = np.empty((n_samples, len(outputs)))
    extrapolation[_spread_evenly(n_samples)] = pairs[:n_samples]
    return extrapolation * [output.extrapolation for output in outputs]


def _join(
    chunks: list[Chunk], function: Callable[[Chunk], dict[str, Tensor]]
) -> dict[str, Tensor]:
    """Apply a function to each chunk, and put the results in the rows' own order."""
    first = function(chunks[0])
    if len(chunks) == 1:
        return first
    n_rows = sum(len(chunk.positions) for chunk in chunks)
    joined = {name: t.new_empty(n_rows, *t.shape[1:]) for name, t in first.items()}
    results = chain([first], map(function, chunks[1:]))
    for chunk, result in zip(chunks, results, strict=True):
        for name, tensor in result.items():
            joined[name][chunk.positions] = tensor
    return joined
