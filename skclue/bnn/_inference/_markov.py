"""What the samplers share: adapted scales, the gradient, the schedule, Gibbs sweeps."""

import math
from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor

from ..._training import Batch
from ..._typing import Array
from .._network import Backpropagation
from .._prior import ScaledBackpropagation
from ._base import DECAY_SHARE, Checkpoint, Inference, Plan, Problem

# A chain's gradient is clipped to this many times its usual norm. Stable chains stay
# far below; one that overshoots a sharp minimum would otherwise diverge for good.
_MAX_GRADIENT_RATIO = 4.0

_STEPS_PER_GIBBS_SWEEP = 50
# The first gradients are large, and their scale is not yet known.
_MAX_WARM_UP_STEPS = 100
# The momentum's time constant, in steps: one over SG-HMC's friction.
_RESPONSE_STEPS = 20
# With few rows the gradient has little noise, so its size follows the chain's own
# oscillations, and adapting to those raises the chain's temperature. A higher floor on
# the variance prevents that.
_MIN_VARIANCE_TIMES_ROWS = 4000
# Above this stiffness, the default burn-in starts to overshoot.
_MAX_STIFFNESS = 1e5
_STEPS_PER_STIFFNESS_CHECK = 10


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


class MarkovChains(Inference):
    """Burns in with long steps, to find a good region, and samples with short ones."""

    sampler: type[Sampler]
    optimiser: Sampler

    def __init__(self, problem: Problem, plan: Plan, rng: np.random.Generator) -> None:
        super().__init__(problem, plan, rng)
        self.network = (
            ScaledBackpropagation(gains, self.widths, self.weights)
            if (gains := problem.prior.gains)
            else Backpropagation(self.widths, self.weights)
        )
        self.weights.grad = self.network.gradient
        # Minibatch errors cancel over a shuffle, if it ends before the chain responds.
        delay = max(0.0, self.n_rows / plan.batch_size - 1)
        self.optimiser = self.sampler(
            self.weights,
            self.weights.new_zeros(plan.n_chains, 1),
            self.precision,
            self.generator,
            noise_share=delay / (delay + _RESPONSE_STEPS),
            min_variance=max(1.0, _MIN_VARIANCE_TIMES_ROWS / self.n_rows),
        )
        self.set_step_sizes(self.step_sizes)

    @property
    @abstractmethod
    def burn_in_boost(self) -> float:
        """The burn-in's step, over the final one."""

    def backpropagate(self, batch: Batch) -> Tensor:
        (inputs, targets), likelihood = batch, self.problem.likelihood
        with torch.inference_mode():
            outputs = self.network.forward(inputs)
            losses, gradient = likelihood.loss_and_gradient(outputs, targets)
            # Scale the batch's gradient up to all rows.
            self.network.backward(gradient.mul_(self.n_rows / targets.shape[1]))
        return losses.mean(1)

    def after_step(self) -> None:
        self.n_done += 1
        if self.n_done <= self.plan.n_burn_in_steps:
            if self.n_done % _STEPS_PER_STIFFNESS_CHECK == 0:
                self._allow_for_stiffness()
            self._follow_schedule()
        if self.n_done in self.plan.sampled_steps:
            self.samples.append(self.network.weights().clone())
        if self.n_done % _STEPS_PER_GIBBS_SWEEP == 0:
            self.problem.prior.resample(self.weights.detach(), self.precision, self.rng)

    def networks_since(self, checkpoint: Checkpoint) -> list[Tensor]:
        return [*self.samples[checkpoint.n_samples :], self.network.weights()]

    def set_step_sizes(self, step_sizes: Array) -> None:
        self.step_sizes = step_sizes
        self._nominal_steps = self.weights.new_tensor(step_sizes[:, None])
        self._allow_for_stiffness()
        self._follow_schedule()

    def clamped_share(self) -> Tensor:
        return self.optimiser.clamped().float().mean(1)

    def _allow_for_stiffness(self) -> None:
        """Shorten the steps of chains where the posterior's curvature is too high.

        Scales are adapted one weight at a time, so curvature adds up in a wide network,
        along correlated inputs, and as the fit sharpens. The stiffness is the trace of
        the scaled Hessian, which the gradients' variance estimates.
        """
        total = self.optimiser.gradient_size().sum(1, keepdim=True)
        stiffness = total * min(1.0, self.plan.batch_size / self.n_rows)
        excess = (stiffness / _MAX_STIFFNESS).clamp_min(1)
        self._base_steps = self._nominal_steps / excess ** (1 / self.sampler.order)

    def _follow_schedule(self) -> None:
        n_burn_in = self.plan.n_burn_in_steps
        remaining = max(0.0, 1 - self.n_done / n_burn_in)
        warm_up = (self.n_done + 1) / min(_MAX_WARM_UP_STEPS, n_burn_in / 2)
        boost = 1 + (self.burn_in_boost - 1) * min(1.0, remaining / DECAY_SHARE)
        factor = boost * min(1.0, warm_up) ** 0.5
        torch.mul(self._base_steps, factor, out=self.optimiser.step_size)
        self.optimiser.set_adapting(remaining > 0)
        if not remaining:
            self.optimiser.rescale()
