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
from numpy.typing import ArrayLike
from torch import Tensor

from .._typing import Array
from ._features import InputRoles
from ._network import Backpropagation, count_weights, linear_path, split_layers

# Standard deviations of the log-gains: on the hidden layers' part in the location, on
# all the outputs that describe the noise together, on a column, and on any other group.
_LOCATION_STD, _NOISE_STD, _COLUMN_STD, _STD = 0.6, 1.5, 0.8, 1.0
# And on how fast a column's sines fade with their frequency: its curve's length scale.
_DECAY_STD = 2.0
# Logits are held tighter, or the linear path wins before the layers find sharp rules.
_LOGIT_STD = 0.3
# The linear path's mean log-gains, for plain inputs, ramps and sines.
_PLAIN_MEAN, _RAMP_MEAN, _SINE_MEAN = -0.5, -3.5, 1.0
# Among few columns, one that seems idle more often has a small effect on a number. That
# shows only once the noise is low, when gains hardly move, so such columns get none.
# With more than the second number, the loadings would be too large.
_FEW_COLUMNS, _MAX_COLUMNS = 8, 256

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


@dataclass(frozen=True)
class Gains:
    """The prior of the gains, as a linear map from standard normals to logarithms.

    There is a logarithm for each input of the first layer, each output of the last
    layer, and each input of the linear path, in that order.

    A weight is a raw weight times the gains of its groups, and each gain is log-normal.
    So the data can turn down what it gives no evidence for: a column, its ramps, the
    hidden layers beside the linear path, or any change in the noise. This is the
    non-centred form of a hierarchical prior (Papaspiliopoulos, Roberts and Sköld,
    2007), in which a scale moves in a few steps as far as it would in a hundred Gibbs
    sweeps.
    """

    #: How many of the first outputs the linear path leads to.
    n_located: int
    means: Array
    #: (standard normals, logarithms)
    loadings: Array

    @classmethod
    def for_inputs(cls, roles: InputRoles, n_outputs: int, n_located: int) -> Self:
        """Group the weights by the roles of their inputs and outputs."""
        n_inputs, is_located = len(roles.columns), np.arange(n_outputs) < n_located
        columns, is_sine = np.unique(roles.columns), roles.frequencies > 0

        def on(first: ArrayLike = 0, last: ArrayLike = 0, path: ArrayLike = 0) -> Array:
            parts = (first, n_inputs), (last, n_outputs), (path, n_inputs)
            return np.hstack([np.full(size, part, float) for part, size in parts])

        location_std, column_std = _LOGIT_STD, _COLUMN_STD
        if n_located < n_outputs:
            location_std = _LOCATION_STD
            column_std *= np.log(len(columns) / _FEW_COLUMNS).clip(0, 1)
        groups = [
            location_std * on(last=is_located),
            _NOISE_STD * on(last=~is_located),
            *(_STD * on(last=one) for one in np.eye(n_outputs)[n_located:]),
            _STD * on(path=~is_sine),
            _STD * on(path=roles.is_ramp),
        ]
        for column in columns if len(columns) <= _MAX_COLUMNS else []:
            own = roles.columns == column
            ramps, sines = own & roles.is_ramp, own & is_sine
            decay = own * roles.frequencies**2
            groups += [
                column_std * on(first=own),
                column_std * on(first=ramps, path=ramps),
                _STD * on(first=sines, path=sines),
                _DECAY_STD * on(first=decay, path=decay),
            ]
        shared = (
            np.where(roles.is_ramp, _RAMP_MEAN, _PLAIN_MEAN) - np.log(len(columns)) / 2
        )
        means = on(path=np.where(is_sine, _SINE_MEAN, shared))
        return cls(n_located, means, np.array([g for g in groups if g.any()]))

    def count_extra(self, n_inputs: int) -> int:
        """Return how many numbers follow the layers: the path, then the normals."""
        return n_inputs * self.n_located + len(self.loadings)


class ScaledBackpropagation:
    """`Backpropagation` through raw weights and the gains' standard normals."""

    def __init__(self, gains: Gains, widths: Sequence[int], raw: Tensor) -> None:
        sizes = [raw.shape[1] - len(gains.loadings), len(gains.loadings)]
        self.gradient = torch.zeros_like(raw)
        self._raw, self._normals = raw.detach().split(sizes, dim=1)
        self._by_raw, self._by_normals = self.gradient.split(sizes, dim=1)
        self._means, self._loadings = map(raw.new_tensor, (gains.means, gains.loadings))
        self._weights = self._raw.clone()
        self._network = Backpropagation(widths, self._weights, self._by_raw)

        self._gains = raw.new_empty(len(raw), len(gains.means))
        first, last, path = self._gains.split([widths[0], widths[-1], widths[0]], dim=1)
        self._factors = [first[..., None], last[:, None], path[..., None]]
        self._scaled, self._slopes = (
            _with_gains(flat, widths) for flat in (self._weights, self._by_raw)
        )

    def weights(self) -> Tensor:
        """Return the networks' weights, which the next call overwrites."""
        self._weights.copy_(self._raw)
        torch.addmm(self._means, self._normals, self._loadings, out=self._gains).exp_()
        for weights, factors in zip(self._scaled, self._factors, strict=True):
            weights.mul_(factors)
        return self._weights

    def forward(self, inputs: Tensor) -> Tensor:
        """As `Backpropagation.forward`."""
        self.weights()
        return self._network.forward(inputs)

    def backward(self, slope: Tensor) -> None:
        """As `Backpropagation.backward`."""
        self._network.backward(slope)
        by_logarithms = [
            torch.linalg.vecdot(slopes, weights, dim=dim)
            for slopes, weights, dim in zip(
                self._slopes, self._scaled, (2, 1, 2), strict=True
            )
        ]
        self._by_normals.copy_(torch.cat(by_logarithms, dim=1) @ self._loadings.T)
        for slopes, factors in zip(self._slopes, self._factors, strict=True):
            slopes.mul_(factors)


def _with_gains(flat: Tensor, widths: Sequence[int]) -> list[Tensor]:
    first, *_, last = split_layers(flat, widths)
    return [first.weight, last.weight, linear_path(flat, widths)]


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
