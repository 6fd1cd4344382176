"""Bayes by backprop, with local reparametrisation."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from ..._training import normal_like
from .._network import split_layers
from ._base import Plan, Problem
from ._variational import Variational

# As a share of the prior's. If it started wide, the noise would drown the signal.
_INITIAL_STD = 0.02
_STEPS_PER_REFIT = 50


class SGVI(Variational):
    """An independent Gaussian for each weight, fitted by the evidence lower bound.

    Pre-activations are then Gaussian too. Drawing those, separately for each row, gives
    much steadier gradients than drawing the weights. The prior's precisions are
    fitted too, by their own closed-form update.

    References
    ----------
    Blundell, Cornebise, Kavukcuoglu and Wierstra (2015). Weight Uncertainty in
    Neural Networks. ICML.

    Kingma, Salimans and Welling (2015). Variational Dropout and the Local
    Reparameterization Trick. NeurIPS.
    """

    def __init__(self, problem: Problem, plan: Plan, rng: np.random.Generator) -> None:
        super().__init__(problem, plan, rng)
        start = 2 * math.log(_INITIAL_STD) - self.precision.log()
        self.log_variance = nn.Parameter(start)
        self.optimiser = self._make_optimiser()

    @property
    def default_step_size(self) -> float:
        return 0.04

    def forward(self, inputs: Tensor) -> Tensor:
        means = split_layers(self.weights, self.widths)
        variances = split_layers(self.log_variance.exp(), self.widths)
        hidden = inputs
        for depth, (mean, variance) in enumerate(zip(means, variances, strict=True)):
            hidden = silu(hidden) if depth else hidden
            centre = torch.baddbmm(mean.bias, hidden, mean.weight)
            spread = torch.baddbmm(variance.bias, hidden.square(), variance.weight)
            hidden = centre.addcmul(spread.sqrt(), normal_like(centre, self.generator))
        return hidden

    def penalty(self) -> Tensor:
        return (self.precision * self._mean_squares() - self.log_variance).sum() / 2

    @torch.no_grad()
    def after_step(self) -> None:
        super().after_step()
        if self.n_done % _STEPS_PER_REFIT == 0:
            self.problem.prior.refit(self._mean_squares(), self.precision)

    @torch.no_grad()
    def draw(self) -> Tensor:
        std = (self.log_variance / 2).exp()
        return self.weights + std * normal_like(std, self.generator)

    def _mean_squares(self) -> Tensor:
        return self.log_variance.exp().addcmul(self.weights, self.weights)
