"""The interface of the inference methods, with checkpoints to rewind to."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from ..._training import Learner, torch_generator
from ..._typing import Array
from .._likelihoods import Likelihood
from .._plan import Plan
from .._prior import Prior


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
