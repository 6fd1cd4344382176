"""Many multilayer perceptrons of one shape, evaluated together."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import silu


class Layer(NamedTuple):
    """One layer of every network in a stack."""

    #: (networks, inputs, outputs)
    weight: Tensor
    #: (networks, 1, outputs)
    bias: Tensor


def count_weights(widths: Sequence[int]) -> int:
    """Return the number of weights and biases in one network."""
    return sum((n_in + 1) * n_out for n_in, n_out in pairwise(widths))


def split_layers(flat: Tensor, widths: Sequence[int]) -> list[Layer]:
    """Return views of a tensor that has a row per network and an entry per weight."""
    shapes = [(n, n_out) for n_in, n_out in pairwise(widths) for n in (n_in, 1)]
    parts = flat.split_with_sizes([n * n_out for n, n_out in shapes], dim=1)
    views = [part.unflatten(1, s) for part, s in zip(parts, shapes, strict=True)]
    return [Layer(*views[i : i + 2]) for i in range(0, len(views), 2)]


@dataclass(frozen=True)
class StackedMLP:
    """A stack of networks: the chains in training, the posterior samples after it.

    ``weights`` has a row per network. Keeping them in one flat tensor lets a
    sampler update every chain and layer with a handful of operations.
    """

    widths: Sequence[int]
    weights: Tensor

    def __call__(self, inputs: Tensor) -> Tensor:
        """Map (n, inputs) or (networks, n, inputs) to (networks, n, outputs)."""
        hidden = inputs.expand(len(self.weights), -1, -1)
        *layers, last = split_layers(self.weights, self.widths)
        for weight, bias in layers:
            hidden = silu(torch.baddbmm(bias, hidden, weight))
        # Transposed: with few columns, a row's rounding would depend on its position.
        return torch.baddbmm(last.bias.mT, last.weight.mT, hidden.mT).mT


class Backpropagation:
    """A `StackedMLP` with its gradient written out.

    On networks this small, autograd's bookkeeping costs as much as the arithmetic.
    """

    def __init__(self, widths: Sequence[int], weights: Tensor) -> None:
        #: What `backward` writes to.
        self.gradient = torch.zeros_like(weights)
        self._layers = split_layers(weights.detach(), widths)
        self._gradients = split_layers(self.gradient, widths)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (networks, n, inputs) to (networks, n, outputs), keeping activations."""
        self._inputs, self._preacts = [inputs], []
        for weight, bias in self._layers[:-1]:
            self._preacts.append(torch.baddbmm(bias, self._inputs[-1], weight))
            self._inputs.append(silu(self._preacts[-1]))
        weight, bias = self._layers[-1]
        # Likelihoods read one output of all rows at a time, so keep those contiguous.
        return torch.baddbmm(bias.mT, weight.mT, self._inputs[-1].mT).mT

    def backward(self, slope: Tensor) -> None:
        """Backpropagate ``slope``, the gradient at the last `forward`'s outputs."""
        for depth in reversed(range(len(self._layers))):
            weight, bias = self._gradients[depth]
            weight.copy_(torch.bmm(slope.mT, self._inputs[depth]).mT)
            torch.sum(slope, dim=1, keepdim=True, out=bias)
            if depth:
                slope = torch.bmm(slope, self._layers[depth].weight.mT)
                slope = torch.ops.aten.silu_backward(slope, self._preacts[depth - 1])
