"""Scale-adapted stochastic gradient Hamiltonian Monte Carlo."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

# A weight that the data ignores has almost no gradient, and would take huge steps.
_MIN_GRADIENT_VARIANCE = 1.0


class SGHMC(torch.optim.Optimizer):
    """Draws from a posterior, given noisy gradients of its negative logarithm.

    For each weight w, with gradient g, step size e and friction c::

        m = e**2 / sqrt(V)
        v = (1 - c) * v - m * g + Normal(0, variance=max(2 * m * c - e**4, 0))
        w = w + v

    V estimates the mean of g**2, so minibatches already supply a variance of e**4.
    Until `stop_adapting`, it is averaged over a window t that shortens when the
    gradient G keeps one direction::

        r = 1 / (t + 1)
        t = t + 1 - t * G**2 / V
        G = G + r * (g - G)
        V = V + r * (g**2 - V)

    Parameters
    ----------
    params : iterable of Tensor
        The weights. Every entry moves on its own, so chains can be stacked,
        provided that the loss is their sum.
    lr : float
        The step size.
    generator : torch.Generator
        The source of noise, on the weights' device.
    friction : float, default=0.05
        The share of momentum that each step loses.
    precision : Tensor, optional
        Of a zero-mean Gaussian prior, per weight; its gradient is added to g. It
        may be changed in place between steps.

    References
    ----------
    Springenberg, Klein, Falkner and Hutter (2016). Bayesian Optimization with
    Robust Bayesian Neural Networks. NeurIPS.
    """

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float,
        *,
        generator: torch.Generator,
        friction: float = 0.05,
        precision: Tensor | None = None,
    ) -> None:
        settings = {"lr": lr, "friction": friction, "precision": precision}
        super().__init__(params, {**settings, "adapting": True})
        self.generator = generator
        for group, weights, state in self._each():
            for name in (
                "window",
                "mean_gradient",
                "variance",
                "mobility",
                "noise_std",
            ):
                state[name] = torch.ones_like(weights)
            state["velocity"] = torch.zeros_like(weights)
            self._rescale(group, state)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Move every weight by one step."""
        for group, weights, state in self._each():
            gradient = weights.grad
            if gradient is None:
                continue
            if group["precision"] is not None:
                gradient = gradient.addcmul(group["precision"], weights)
            if group["adapting"]:
                self._adapt(state, gradient)
                self._rescale(group, state)
            velocity = state["velocity"].mul_(1 - group["friction"])
            velocity.addcmul_(state["mobility"], gradient, value=-1)
            velocity.addcmul_(state["noise_std"], self._noise(weights))
            weights.add_(velocity)

    def stop_adapting(self) -> None:
        """Fix the scales. Only the steps after this call give valid samples."""
        for group in self.param_groups:
            group["adapting"] = False

    def resample_momentum(self) -> None:
        """Draw each velocity afresh from Normal(0, variance=m)."""
        for _, weights, state in self._each():
            state["velocity"].copy_(state["mobility"].sqrt() * self._noise(weights))

    def clamped(self, weights: Tensor) -> Tensor:
        """Mark the weights that get more noise from minibatches than is due in all."""
        return self.state[weights]["noise_std"] == 0

    def _each(self) -> Iterator[tuple[dict[str, Any], Tensor, dict[str, Tensor]]]:
        for group in self.param_groups:
            for weights in group["params"]:
                yield group, weights, self.state[weights]

    def _noise(self, like: Tensor) -> Tensor:
        return torch.empty_like(like).normal_(generator=self.generator)

    @staticmethod
    def _adapt(state: dict[str, Tensor], gradient: Tensor) -> None:
        window, mean, variance = (
            state["window"],
            state["mean_gradient"],
            state["variance"],
        )
        rate = (window + 1).reciprocal_()
        window.addcmul_(window, mean.square().div_(variance), value=-1).add_(1)
        mean.lerp_(gradient, rate)
        variance.lerp_(gradient.square(), rate).clamp_min_(_MIN_GRADIENT_VARIANCE)

    @staticmethod
    def _rescale(group: dict[str, Any], state: dict[str, Tensor]) -> None:
        mobility = torch.rsqrt(state["variance"], out=state["mobility"])
        mobility.mul_(group["lr"] ** 2)
        noise = torch.mul(mobility, 2 * group["friction"], out=state["noise_std"])
        noise.sub_(group["lr"] ** 4).clamp_min_(0).sqrt_()
