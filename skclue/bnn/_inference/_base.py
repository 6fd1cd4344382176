"""The interface of the inference methods, and how long and how fast they run."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from ..._training import Learner, torch_generator
from ..._typing import Array
from .._likelihoods import Likelihood
from .._prior import Prior

_BURN_IN_SHARE = 2 / 3
#: The last share of the burn-in, in which the step size decays to its final value.
DECAY_SHARE = 1 / 3
# A loss cannot be seen to settle in fewer steps, or in fewer passes over the rows.
_MIN_STEPS, _MIN_PASSES = 800, 10


def default_steps(n_rows: int, max_steps: int) -> int:
    """Return the most steps by default. Mixing time hardly depends on the rows."""
    return min(max(12 * n_rows, 2400), max_steps)


def default_batch_size(n_rows: int) -> int:
    """Return a size that grows with the rows, as a minibatch gradient's noise does."""
    return min(max(n_rows // 16, 128), 256)


@dataclass(frozen=True)
class Plan:
    """The settings of a run, and the steps at which it is sampled."""

    n_steps: int
    n_chains: int
    n_samples: int
    batch_size: int
    #: None stands for the inference method's default.
    step_size: float | None = None
    #: Whether ``n_steps`` is only a limit.
    stops_early: bool = False

    def __post_init__(self) -> None:
        if self.n_steps < self.samples_per_chain:
            raise ValueError(
                f"n_steps={self.n_steps} is too few to draw n_posterior_samples="
                f"{self.n_samples} from n_chains={self.n_chains}. Raise n_steps."
            )

    @property
    def samples_per_chain(self) -> int:
        return math.ceil(self.n_samples / self.n_chains)

    @property
    def n_burn_in_steps(self) -> int:
        return math.ceil(self.n_steps * _BURN_IN_SHARE)

    @property
    def sampled_steps(self) -> range:
        """The steps after which weights are kept: evenly spaced, up to the last."""
        stride = max(1, (self.n_steps - self.n_burn_in_steps) // self.samples_per_chain)
        first = self.n_steps - stride * (self.samples_per_chain - 1)
        return range(first, self.n_steps + 1, stride)

    def given(self, losses: Array, n_rows: int, tolerance: float = 1.0) -> "Plan":
        """Return a plan whose steps start to decay now, if the losses have settled.

        They have, once doubling the steps gained less than ``tolerance`` over the root
        of the rows. With 1, that is about the standard error of their mean loss.
        """
        n_done = len(losses)
        least = max(_MIN_STEPS, _MIN_PASSES * n_rows / self.batch_size)
        if not self.stops_early or n_done < least:
            return self
        earlier, later = losses[n_done // 4 : n_done // 2], losses[n_done // 2 :]
        if np.median(earlier) - np.median(later) > tolerance * n_rows**-0.5:
            return self
        n_steps = round(n_done / (_BURN_IN_SHARE * (1 - DECAY_SHARE)))
        n_steps = min(max(n_steps, self.samples_per_chain), self.n_steps)
        return replace(self, n_steps=n_steps, stops_early=False)


@dataclass(frozen=True)
class Problem:
    """The data, likelihood and prior that define the posterior."""

    inputs: Tensor
    targets: Tensor
    likelihood: Likelihood[Any]
    prior: Prior


class Checkpoint(NamedTuple):
    """A copy of the state of an `Inference`, to which it can be rewound."""

    n_done: int
    n_samples: int
    tensors: list[Tensor]

    @property
    def weights(self) -> Tensor:
        return self.tensors[0]


class Inference(Learner, ABC):
    """Independent chains that train as one batch, and the samples that they leave."""

    #: A factor on the prior's scale for the last layer.
    output_prior_scale = 1.0
    #: The most steps that it takes by default.
    max_default_steps = 6000

    def __init__(self, problem: Problem, plan: Plan, rng: np.random.Generator) -> None:
        super().__init__()
        self.problem, self.plan, self.rng = problem, plan, rng
        self.widths, self.n_rows = problem.prior.widths, len(problem.inputs)
        self.generator = torch_generator(rng, problem.inputs.device)
        start = problem.prior.initial_weights(plan.n_chains, rng, problem.inputs)
        self.weights = nn.Parameter(start)
        self.precision = problem.prior.mean_precision(start)
        #: Each chain's step size, before the schedule.
        self.step_sizes = np.full(
            plan.n_chains, plan.step_size or self.default_step_size
        )
        self.n_done = 0
        #: A tensor of shape (chains, weights) for each time that they were sampled.
        self.samples: list[Tensor] = []

    @property
    @abstractmethod
    def default_step_size(self) -> float:
        """The step that suits the plan and the number of rows."""

    @abstractmethod
    def networks_since(self, checkpoint: Checkpoint) -> list[Tensor]:
        """Return the weights, each (chains, weights), to check since a checkpoint."""

    @abstractmethod
    def set_step_sizes(self, step_sizes: Array) -> None:
        """Set each chain's step size. A method may use smaller ones."""

    def clamped_share(self) -> Tensor:
        """Return each chain's share of weights whose injected noise is clamped."""
        return self.weights.new_zeros(self.plan.n_chains)

    def checkpoint(self) -> Checkpoint:
        """Copy the whole state."""
        tensors = [tensor.clone() for tensor in self._state()]
        return Checkpoint(self.n_done, len(self.samples), tensors)

    def rewind(self, checkpoint: Checkpoint) -> None:
        """Return to a checkpoint."""
        self.n_done = checkpoint.n_done
        del self.samples[checkpoint.n_samples :]
        saved = iter(checkpoint.tensors)
        for tensor in self._state():
            # Adam's state, all zeros at first, exists only after its first step.
            tensor.copy_(next(saved, tensor.new_zeros(())))

    def _state(self) -> list[Tensor]:
        return [
            *(parameter.detach() for parameter in self.parameters()),
            self.precision,
            *(t for state in self.optimiser.state.values() for t in state.values()),
        ]
