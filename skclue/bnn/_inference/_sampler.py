"""A torch optimiser that samples, with a scale adapted to each weight."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

# A chain's gradient is clipped to this many times its usual norm. Stable chains stay
# far below; one that overshoots a sharp minimum would otherwise diverge for good.
_MAX_GRADIENT_RATIO = 4.0


class Sampler(torch.optim.Optimizer, ABC):
    """Draws from a posterior, given noisy gradients of its negative log-likelihood.

    Parameters
    ----------
    weights : Tensor
        A row for each chain.
    step_size : Tensor
        It broadcasts against the weights, so each chain can have its own.
    precision : Tensor
        Of a zero-mean Gaussian prior, per weight.
    generator : torch.Generator
        The source of noise, on the weights' device.
    noise_share : float, default=1
        How much of a gradient's mean square is minibatch noise.
    min_variance : float, default=1
        A floor under the estimate of that mean square. A weight that the data
        ignores has almost no gradient, and would otherwise take huge steps.

    Notes
    -----
    ``step_size`` and ``precision`` may be changed in place. After the first has been,
    call `rescale`.
    """

    #: The power of the step size by which a gradient is multiplied.
    order: int

    def __init__(
        self,
        weights: Tensor,
        step_size: Tensor,
        precision: Tensor,
        generator: torch.Generator,
        noise_share: float = 1.0,
        min_variance: float = 1.0,
    ) -> None:
        super().__init__([weights], {"adapting": True})
        self.weights, self.step_size, self.precision = weights, step_size, precision
        self.generator = generator
        self.noise_share, self.min_variance = noise_share, min_variance
        names = ("variance", "scale", "mobility", "noise_std")
        shared = {name: torch.ones_like(weights) for name in names}
        self.state[weights] = shared | self._initial_state()
        self.rescale()

    def step(self) -> None:  # type: ignore[override]
        """Move every weight by one step."""
        assert self.weights.grad is not None
        weights, state = self.weights.detach(), self.state[self.weights]
        gradient = self.weights.grad.addcmul(self.precision, weights)
        norm = torch.linalg.vector_norm(gradient * state["scale"], 2, -1, True)
        limit = _MAX_GRADIENT_RATIO * math.sqrt(weights.shape[-1])
        gradient.div_(norm.div_(limit).clamp_min_(1))
        if self.param_groups[0]["adapting"]:
            self._adapt(state, gradient)
            state["variance"].clamp_min_(self.min_variance)
            torch.rsqrt(state["variance"], out=state["scale"])
            self.rescale()
        self._move(weights, state, gradient)

    def set_adapting(self, adapting: bool) -> None:
        """Let the scales follow the gradients, or fix them to get valid samples."""
        self.param_groups[0]["adapting"] = adapting

    def gradient_size(self) -> Tensor:
        """Return the root mean square of each weight's gradient."""
        return self.state[self.weights]["variance"].sqrt()

    def clamped(self) -> Tensor:
        """Mark the weights whose minibatch noise alone exceeds the noise required."""
        return self.state[self.weights]["noise_std"] == 0

    @abstractmethod
    def rescale(self) -> None:
        """Work out each weight's step and noise from the step size and its scale."""

    @abstractmethod
    def _initial_state(self) -> dict[str, Tensor]: ...

    @abstractmethod
    def _adapt(self, state: dict[str, Tensor], gradient: Tensor) -> None: ...

    @abstractmethod
    def _move(
        self, weights: Tensor, state: dict[str, Tensor], gradient: Tensor
    ) -> None: ...
