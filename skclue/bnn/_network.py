"""Many multilayer perceptrons of one shape, evaluated together."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from .._typing import Array


def tensor_sizes(widths: Sequence[int]) -> list[int]:
    """Return the sizes of a network's tensors: weights then biases, layer by layer."""
    return [size for n_in, n_out in pairwise(widths) for size in (n_in * n_out, n_out)]


def initial_weights(
    widths: Sequence[int], n_networks: int, rng: np.random.Generator
) -> Array:
    """Draw weights that keep activations near unit scale, and zero biases."""
    scales = [scale for n_in in widths[:-1] for scale in (n_in**-0.5, 0.0)]
    scales[-2] *= 0.1  # A chain starts out ignorant, rather than confidently wrong.
    scale_per_weight = np.repeat(scales, tensor_sizes(widths))
    return scale_per_weight * rng.standard_normal((n_networks, len(scale_per_weight)))


class StackedMLP(nn.Module):
    """A stack of networks: the chains in training, the posterior samples after it.

    ``weights`` has a row per network. Keeping them in one flat tensor lets the
    sampler update every chain and layer with a handful of operations.
    """

    def __init__(self, widths: Sequence[int], weights: Tensor) -> None:
        super().__init__()
        self.widths = list(widths)
        self.sizes = tensor_sizes(widths)
        self.weights = nn.Parameter(weights)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (n, inputs) or (networks, n, inputs) to (networks, n, outputs)."""
        n_networks = len(self.weights)
        tensors = self.weights.split_with_sizes(self.sizes, dim=1)
        hidden = inputs.expand(n_networks, -1, -1)
        for layer, (n_in, n_out) in enumerate(pairwise(self.widths)):
            weight, bias = tensors[2 * layer : 2 * layer + 2]
            hidden = torch.baddbmm(
                bias.unsqueeze(1),
                nn.functional.silu(hidden) if layer else hidden,
                weight.view(n_networks, n_in, n_out),
            )
        return hidden
