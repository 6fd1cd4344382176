"""The hierarchical prior on the weights.

Weights are Gaussian, and each group of them shares a precision with a Gamma
hyperprior (Neal, 1996; Antorán, 2019, section 5.2). Scales shrink with a layer's
fan-in, so that the prior on functions hardly depends on the width. The weights that
leave one input form a group, which lets a network switch that input off.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from .._typing import Array
from ._network import count_weights, split_layers

# Standard deviations of the weights, times the root of the fan-in.
_INPUT_GAIN = 3.0
_HIDDEN_GAIN = 2.0
# It keeps the size of the activations, so that depth does not amplify them.
_DEEP_GAIN = 2**0.5
_BIAS_STD = 1.5
# Gamma shapes: how firmly a precision is held to its mean.
_LOOSE, _FIRM = 1.0, 10.0
# The shares of the prior's spread with which a chain starts.
_START, _START_OF_OUTPUTS = 0.75, 0.05


class Output(NamedTuple):
    """The prior of one of a network's outputs."""

    #: How freely it varies with the row.
    gain: float
    bias_std: float = 3.0
    #: Its value when a chain starts.
    start: float = 0.0
    #: Its standard deviation, per unit of `Features.with_novelty`.
    extrapolation: float = 0.0


class Block(NamedTuple):
    """The prior of one tensor, of shape (chains, inputs, outputs)."""

    #: At the mean precision; one for all outputs, or one for each.
    std: Array | float
    shape: float
    #: The axes along which weights share a precision.
    pooled: tuple[int, ...] = (1, 2)


@dataclass(frozen=True)
class Prior:
    """A block for each tensor of a network: weights then biases, layer by layer."""

    widths: Sequence[int]
    blocks: Sequence[Block]
    #: The outputs when a chain starts.
    start: Array | float = 0.0

    @classmethod
    def for_inputs(
        cls,
        inputs: Tensor,
        widths: Sequence[int],
        outputs: Sequence[Output],
        breadth: float = 1.0,
    ) -> Self:
        """Scale the prior to the training rows; ``breadth`` scales the last layer."""
        gains, bias_stds, start, _ = np.array(outputs).T
        # A one-hot column counts once, however many levels it has.
        n_active = max(1.0, float(inputs.square().sum(1).mean()))
        *hidden, last = (n**-0.5 for n in (n_active, *widths[1:-1]))
        blocks = []
        for depth, scale in enumerate(hidden):
            if depth == 0:
                weights = Block(_INPUT_GAIN * scale, _LOOSE, pooled=(2,))
            else:
                gain = _HIDDEN_GAIN if depth == 1 else _DEEP_GAIN
                weights = Block(gain * scale, _FIRM)
            blocks += [weights, Block(_BIAS_STD, _FIRM)]
        blocks += [
            Block(breadth * gains * last, _FIRM, pooled=(1,)),
            Block(bias_stds, _FIRM, pooled=(1,)),
        ]
        return cls(widths, blocks, start)

    def mean_precision(self, like: Tensor) -> Tensor:
        """Return each weight's precision before any data, in the shape of ``like``."""
        return self._per_weight([block.std**-2.0 for block in self.blocks], like)

    def initial_weights(
        self, n_chains: int, rng: np.random.Generator, like: Tensor
    ) -> Tensor:
        """Draw varied features, and outputs that are ignorant rather than wrong."""
        *hidden, last, _ = (block.std for block in self.blocks)
        stds = [*(_START * std for std in hidden), _START_OF_OUTPUTS * last, 0.0]
        noise = rng.standard_normal((n_chains, count_weights(self.widths)))
        draws = like.new_tensor(noise)
        means = [*(0.0 for _ in stds[1:]), self.start]
        return self._per_weight(means, draws) + draws * self._per_weight(stds, draws)

    def resample(
        self, weights: Tensor, precision: Tensor, rng: np.random.Generator
    ) -> None:
        """Draw each precision from its conditional, in place: one Gibbs sweep."""
        for shape, rate, target in self._conditionals(weights.square(), precision):
            # torch has no public Gamma sampler that takes a generator.
            draws = torch.from_numpy(rng.gamma(shape, size=rate.shape))
            target.copy_(draws.to(rate, non_blocking=True) / rate)

    def refit(self, mean_squares: Tensor, precision: Tensor) -> None:
        """Set each precision to its expectation, given the weights' mean squares."""
        for shape, rate, target in self._conditionals(mean_squares, precision):
            target.copy_(shape / rate)

    def _conditionals(
        self, squares: Tensor, precision: Tensor
    ) -> Iterator[tuple[float, Tensor, Tensor]]:
        """Yield each block's Gamma shape and rates, and its view of ``precision``."""
        for block, tensor, target in zip(
            self.blocks, self._split(squares), self._split(precision), strict=True
        ):
            sums = tensor.sum(block.pooled, keepdim=True)
            prior_rate = torch.tensor(block.shape * block.std**2, device="cpu")
            rate = prior_rate.to(sums, non_blocking=True) + sums / 2
            yield block.shape + tensor.numel() / sums.numel() / 2, rate, target

    def _split(self, flat: Tensor) -> list[Tensor]:
        return [tensor for layer in split_layers(flat, self.widths) for tensor in layer]

    def _per_weight(self, values: Sequence[Array | float], like: Tensor) -> Tensor:
        flat = torch.empty_like(like)
        for target, value in zip(self._split(flat), values, strict=True):
            target.copy_(like.new_tensor(value))
        return flat
