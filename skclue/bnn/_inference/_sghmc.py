"""Scale-adapted stochastic gradient Hamiltonian Monte Carlo."""

import math

import torch
from torch import Tensor

from ..._training import normal_like
from ._markov import MarkovChains, Sampler

_FRICTION = 0.05
# Gradients grow as the fit sharpens, and a longer memory would lag behind them.
_MAX_WINDOW = 100
_STEPS_PER_MOMENTUM_DRAW = 200
_MIN_BOOST, _MAX_BOOST, _MANY_ROWS = 2.5, 6.0, 20_000
# A shorter run has too brief a warm-up, and wider inputs, such as images, fit worse.
_MIN_STEPS_FOR_HEAT, _MAX_INPUTS_FOR_HEAT = 300, 500


class SGHMC(Sampler):
    """Hamiltonian dynamics with friction, and a mass for each weight.

    For each weight w, with gradient g, step size e and friction c::

        m = e**2 / sqrt(V)
        v = (1 - c) * v - m * g + Normal(0, variance=max(2 * m * c - s * e**4, 0))
        w = w + v

    V estimates the mean of g**2, of which the share s is noise, so minibatches
    already supply a variance of s * e**4. While adapting, V is averaged over a window
    t that shortens when the gradient G keeps one direction::

        r = 1 / (t + 1)
        t = t + 1 - t * G**2 / V
        G = G + r * (g - G)
        V = V + r * (g**2 - V)

    References
    ----------
    Springenberg, Klein, Falkner and Hutter (2016). Bayesian Optimization with
    Robust Bayesian Neural Networks. NeurIPS.
    """

    order = 2

    def resample_momentum(self) -> None:
        """Draw each velocity afresh from Normal(0, variance=m)."""
        state = self.state[self.weights]
        noise = normal_like(self.weights, self.generator)
        torch.mul(state["mobility"].sqrt(), noise, out=state["velocity"])

    def rescale(self) -> None:
        state, square = self.state[self.weights], self.step_size.square()
        mobility = torch.mul(state["scale"], square, out=state["mobility"])
        noise = torch.mul(mobility, 2 * _FRICTION, out=state["noise_std"])
        noise.sub_(square.square(), alpha=self.noise_share).clamp_min_(0).sqrt_()

    def _initial_state(self) -> dict[str, Tensor]:
        return {
            "window": torch.ones_like(self.weights),
            "mean_gradient": torch.ones_like(self.weights),
            "velocity": torch.zeros_like(self.weights),
        }

    def _adapt(self, state: dict[str, Tensor], gradient: Tensor) -> None:
        window, mean = state["window"], state["mean_gradient"]
        variance, longer = state["variance"], window + 1
        steadiness = mean.square().div_(variance)
        torch.addcmul(longer, window, steadiness, value=-1, out=window)
        window.clamp_max_(_MAX_WINDOW)
        rate = longer.reciprocal_()
        mean.lerp_(gradient, rate)
        variance.lerp_(gradient.square(), rate)

    def _move(
        self, weights: Tensor, state: dict[str, Tensor], gradient: Tensor
    ) -> None:
        velocity = state["velocity"].mul_(1 - _FRICTION)
        velocity.addcmul_(state["mobility"], gradient, value=-1)
        velocity.addcmul_(state["noise_std"], normal_like(weights, self.generator))
        weights.add_(velocity)


class SGHMCChains(MarkovChains):
    """SG-HMC as in Antorán (2019), section 5.2."""

    sampler = SGHMC
    optimiser: SGHMC

    @property
    def burn_in_boost(self) -> float:
        is_long = self.plan.n_steps >= _MIN_STEPS_FOR_HEAT
        is_narrow = self.problem.inputs.shape[-1] <= _MAX_INPUTS_FOR_HEAT
        if not (is_long and is_narrow and self.problem.likelihood.has_bounded_gradient):
            return _MIN_BOOST
        # Hotter chains find sharp rules sooner, but with many rows the minibatches'
        # noise heats them enough.
        boost = _MIN_BOOST * math.sqrt(_MANY_ROWS / self.n_rows)
        return min(max(boost, _MIN_BOOST), _MAX_BOOST)

    @property
    def default_step_size(self) -> float:
        # Minibatch noise inflates the posterior unless well below 1 / step_size**2.
        noise = self.n_rows / math.sqrt(self.plan.batch_size)
        return min(0.01, 0.5 / math.sqrt(noise))

    def after_step(self) -> None:
        super().after_step()
        if self.n_done % _STEPS_PER_MOMENTUM_DRAW == 0:
            self.optimiser.resample_momentum()
