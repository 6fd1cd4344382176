"""The hierarchical prior on the weights.

Weights are Gaussian, and each group of them shares a precision with a Gamma
hyperprior (Neal, 1996; Antorán, 2019, section 5.2). Scales shrink with a layer's
fan-in, so that the prior on functions hardly depends on the width. The weights that
leave one input form a group, which lets a network switch that input off. For the
samplers, `Gains` multiply these weights, and add a linear path.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from .._typing import Array
from ._gains import Gains
from ._network import count_weights, split_layers

# Standard deviations of the weights, times the root of the fan-in.
_INPUT_GAIN = 3.0
_HIDDEN_GAIN = 2.0
# It keeps the size of the activations, so that depth does not amplify them.
_DEEP_GAIN = 2**0.5
_BIAS_STD = 1.5
# Shapes of the Gamma hyperprior: a larger one holds a precision closer to its mean.
_WEAK_SHAPE, _STRONG_SHAPE = 1.0, 10.0
# The initial weights' standard deviations, as shares of the prior's.
_INITIAL_SCALE, _INITIAL_OUTPUT_SCALE = 0.75, 0.05


class Output(NamedTuple):
    """The prior of one of a network's outputs."""

    #: The scale of the weights into it, and so how much it varies between rows.
    gain: float
    bias_std: float = 3.0
    #: Its value when a chain starts.
    start: float = 0.0
    #: The standard deviation added to it per unit of novelty (`Features.with_novelty`).
    extrapolation: float = 0.0


class Block(NamedTuple):
    """The prior of one tensor, of shape (chains, inputs, outputs)."""

    #: The standard deviation at the mean precision; one for all outputs, or one each.
    std: Array | float
    #: The shape of the precision's Gamma hyperprior.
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
    #: With them come a linear path and standard normals, each with a precision of 1.
    gains: Gains | None = None

    @classmethod
    def for_inputs(
        cls,
        inputs: Tensor,
        widths: Sequence[int],
        outputs: Sequence[Output],
        output_scale: float = 1.0,
    ) -> Self:
        """Scale the prior to the inputs; ``output_scale`` scales the last layer."""
        gains, bias_stds, start, _ = np.array(outputs).T
        # A one-hot column counts once, however many levels it has.
        n_active = max(1.0, float(inputs.square().sum(1).mean()))
        *hidden, last = (n**-0.5 for n in (n_active, *widths[1:-1]))
        blocks = []
        for depth, scale in enumerate(hidden):
            if depth == 0:
                weights = Block(_INPUT_GAIN * scale, _WEAK_SHAPE, pooled=(2,))
            else:
                gain = _HIDDEN_GAIN if depth == 1 else _DEEP_GAIN
                weights = Block(gain * scale, _STRONG_SHAPE)
            blocks += [weights, Block(_BIAS_STD, _STRONG_SHAPE)]
        blocks += [
            Block(output_scale * gains * last, _STRONG_SHAPE, pooled=(1,)),
            Block(bias_stds, _STRONG_SHAPE, pooled=(1,)),
        ]
        return cls(widths, blocks, start)

    def mean_precision(self, like: Tensor) -> Tensor:
        """Return each weight's precision before any data, in the shape of ``like``."""
        precisions = [block.std**-2.0 for block in self.blocks]
        return self._per_weight(precisions, like, extra=1.0)

    def initial_weights(
        self, n_chains: int, rng: np.random.Generator, like: Tensor
    ) -> Tensor:
        """Draw random hidden layers, and a last layer with outputs near ``start``."""
        *hidden, last, _ = (block.std for block in self.blocks)
        stds = [
            *(_INITIAL_SCALE * std for std in hidden),
            _INITIAL_OUTPUT_SCALE * last,
            0.0,
        ]
        n_extra = self.gains.count_extra(self.widths[0]) if self.gains else 0
        noise = rng.standard_normal((n_chains, count_weights(self.widths) + n_extra))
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

    def _per_weight(
        self, values: Sequence[Array | float], like: Tensor, extra: float = 0.0
    ) -> Tensor:
        flat = torch.full_like(like, extra)
        for target, value in zip(self._split(flat), values, strict=True):
            target.copy_(like.new_tensor(value))
        return flat
