"""What the Markov chain methods share: the gradient, the schedule and Gibbs sweeps."""

from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from ..._training import Batch
from ..._typing import Array
from .._gains import ScaledBackpropagation
from .._network import Backpropagation
from .._plan import DECAY_SHARE, Plan
from ._base import Checkpoint, Inference, Problem
from ._sampler import Sampler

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
