"""Preconditioned stochastic gradient Langevin dynamics."""

import math

import torch
from torch import Tensor

from ..._training import normal_like
from ._markov import MarkovChains, Sampler

_RMSPROP_DECAY = 0.99


class PSGLD(Sampler):
    """Langevin dynamics, with RMSprop's scale for each weight.

    For each weight w, with gradient g and step size e::

        m = e / sqrt(V)
        w = w - m * g / 2 + Normal(0, variance=max(m - s * e**2 / 4, 0))

    V is a moving average of g**2, of which the share s is noise, so minibatches
    already supply a variance of s * e**2 / 4. V is fixed after the burn-in, which
    makes the paper's term for a changing preconditioner zero.

    References
    ----------
    Li, Chen, Carlson and Carin (2016). Preconditioned Stochastic Gradient Langevin
    Dynamics for Deep Neural Networks. AAAI.
    """

    order = 1

    def rescale(self) -> None:
        state = self.state[self.weights]
        mobility = torch.mul(state["scale"], self.step_size, out=state["mobility"])
        batch_variance = self.step_size.square() * (self.noise_share / 4)
        noise = torch.sub(mobility, batch_variance, out=state["noise_std"])
        noise.clamp_min_(0).sqrt_()

    def _initial_state(self) -> dict[str, Tensor]:
        return {"count": self.weights.new_zeros(())}

    def _adapt(self, state: dict[str, Tensor], gradient: Tensor) -> None:
        # A plain mean at first, so that the arbitrary start carries no weight.
        rate = state["count"].add_(1).reciprocal().clamp_min_(1 - _RMSPROP_DECAY)
        state["variance"].lerp_(gradient.square(), rate)

    def _move(
        self, weights: Tensor, state: dict[str, Tensor], gradient: Tensor
    ) -> None:
        weights.addcmul_(state["mobility"], gradient, value=-0.5)
        weights.addcmul_(state["noise_std"], normal_like(weights, self.generator))


class PSGLDChains(MarkovChains):
    """pSGLD, under the same prior and schedule as SG-HMC."""

    sampler = PSGLD
    burn_in_boost = 4.0

    @property
    def default_step_size(self) -> float:
        # Minibatch noise inflates the posterior unless it is well below 1 / step_size.
        noise = self.n_rows / math.sqrt(self.plan.batch_size)
        return min(0.002, 4 / noise)
