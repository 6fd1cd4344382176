"""Monte Carlo dropout."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import silu

from .._network import split_layers
from ._base import Plan, Problem
from ._variational import Variational

DROPOUT_RATE = 0.1


class MCDropout(Variational):
    """Trains with dropout and weight decay; a sample is the network under one mask.

    Hidden units are dropped, or the inputs if there are none. The decay is the
    prior at its mean precisions.

    References
    ----------
    Gal and Ghahramani (2016). Dropout as a Bayesian Approximation: Representing
    Model Uncertainty in Deep Learning. ICML.
    """

    def __init__(self, problem: Problem, plan: Plan, rng: np.random.Generator) -> None:
        super().__init__(problem, plan, rng)
        self.optimiser = self._make_optimiser()
        n_layers = len(self.widths) - 1
        self._masked_layers = range(1, n_layers) or range(1)

    @property
    def default_step_size(self) -> float:
        return 0.005

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = inputs
        for depth, (weight, bias) in enumerate(split_layers(self.weights, self.widths)):
            hidden = silu(hidden) if depth else hidden
            if depth in self._masked_layers:
                hidden = hidden * self._mask_like(hidden)
            hidden = torch.baddbmm(bias, hidden, weight)
        return hidden

    def penalty(self) -> Tensor:
        return (self.precision * self.weights.square()).sum() / 2

    def draw(self) -> Tensor:
        weights = self.weights.detach().clone()
        layers = split_layers(weights, self.widths)
        for depth in self._masked_layers:
            # Dropping a unit is zeroing the weights that leave it.
            weight = layers[depth].weight
            weight *= self._mask_like(weight[..., :1])
        return weights

    def _mask_like(self, tensor: Tensor) -> Tensor:
        uniforms = tensor.new_empty(tensor.shape).uniform_(generator=self.generator)
        return uniforms.ge_(DROPOUT_RATE).div_(1 - DROPOUT_RATE)
