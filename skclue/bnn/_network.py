"""Many multilayer perceptrons of one shape, evaluated together.

Any weights that follow a network's layers are its *linear path*, which leads from the
inputs straight to the first few outputs.
"""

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
    """Return the number of weights and biases in the layers of one network."""
    return sum((n_in + 1) * n_out for n_in, n_out in pairwise(widths))


def split_layers(flat: Tensor, widths: Sequence[int]) -> list[Layer]:
    """Return views of a tensor that has a row per network and an entry per weight."""
    shapes = [(n, n_out) for n_in, n_out in pairwise(widths) for n in (n_in, 1)]
    sizes = [n * n_out for n, n_out in shapes]
    parts = flat[:, : sum(sizes)].split_with_sizes(sizes, dim=1)
    views = [part.unflatten(1, s) for part, s in zip(parts, shapes, strict=True)]
    return [Layer(*views[i : i + 2]) for i in range(0, len(views), 2)]


def linear_path(flat: Tensor, widths: Sequence[int]) -> Tensor:
    """Return a view of shape (networks, inputs, the outputs that it leads to)."""
    rest = flat[:, count_weights(widths) :]
    return rest.unflatten(1, (widths[0], rest.shape[1] // widths[0]))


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
        return _outputs(last, hidden, linear_path(self.weights, self.widths), inputs)


def _outputs(last: Layer, hidden: Tensor, path: Tensor, inputs: Tensor) -> Tensor:
    # Transposed: with few columns, a row's rounding would depend on its position. And
    # likelihoods read one output of all rows at a time.
    outputs = torch.baddbmm(last.bias.mT, last.weight.mT, hidden.mT)
    if path.numel() and inputs.ndim == 2:
        # One product for all networks is several times as quick as a thin one for each.
        direct = (path.mT.flatten(0, 1) @ inputs.T).unflatten(0, (len(path), -1))
        outputs[:, : path.shape[2]].add_(direct)
    elif path.numel():
        outputs[:, : path.shape[2]].add_(torch.bmm(path.mT, inputs.mT))
    return outputs.mT


class Backpropagation:
    """A `StackedMLP` with its gradient written out.

    On networks this small, autograd's bookkeeping costs as much as the arithmetic.
    """

    def __init__(
        self, widths: Sequence[int], weights: Tensor, gradient: Tensor | None = None
    ) -> None:
        #: What `backward` writes to.
        self.gradient = torch.zeros_like(weights) if gradient is None else gradient
        self._weights, both = weights.detach(), (weights.detach(), self.gradient)
        self._layers, self._gradients = (split_layers(flat, widths) for flat in both)
        self._path, self._by_path = (linear_path(flat, widths) for flat in both)

    def weights(self) -> Tensor:
        """Return the networks' weights, not a copy."""
        return self._weights

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (networks, n, inputs) to (networks, n, outputs), keeping activations."""
        self._inputs, self._preacts = [inputs], []
        for weight, bias in self._layers[:-1]:
            self._preacts.append(torch.baddbmm(bias, self._inputs[-1], weight))
            self._inputs.append(silu(self._preacts[-1]))
        return _outputs(self._layers[-1], self._inputs[-1], self._path, inputs)

    def backward(self, slope: Tensor) -> None:
        """Backpropagate ``slope``, the gradient at the last `forward`'s outputs."""
        if n_located := self._by_path.shape[2]:
            self._by_path.copy_(torch.bmm(slope.mT[:, :n_located], self._inputs[0]).mT)
        for depth in reversed(range(len(self._layers))):
            weight, bias = self._gradients[depth]
            weight.copy_(torch.bmm(slope.mT, self._inputs[depth]).mT)
            torch.sum(slope, dim=1, keepdim=True, out=bias)
            if depth:
                slope = torch.bmm(slope, self._layers[depth].weight.mT)
                slope = torch.ops.aten.silu_backward(slope, self._preacts[depth - 1])
