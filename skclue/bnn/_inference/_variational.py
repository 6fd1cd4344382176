"""The base class of the variational methods: Bayes by backprop and MC dropout."""

from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from ..._training import Batch
from ..._typing import Array
from ._base import Checkpoint, Inference


class Variational(Inference):
    """Fits a distribution over each chain's weights with Adam, and then draws from it.

    The chains are independent fits, so together they form an ensemble.
    """

    # Noisy features have to stay small, so the weights that read them must be large.
    output_prior_scale = 3.0
    max_default_steps = 3000

    @abstractmethod
    def draw(self) -> Tensor:
        """Return a network from each chain's distribution, (chains, weights)."""

    @abstractmethod
    def forward(self, inputs: Tensor) -> Tensor:
        """Return the outputs of networks that are drawn afresh for each row."""

    @abstractmethod
    def penalty(self) -> Tensor:
        """Return the divergence from the prior, summed over the chains."""

    def backpropagate(self, batch: Batch) -> Tensor:
        inputs, targets = batch
        self.optimiser.zero_grad()
        losses = self.problem.likelihood.loss(self(inputs), targets).mean(1)
        (losses.sum() + self.penalty() / self.n_rows).backward()
        return losses.detach()

    def after_step(self) -> None:
        self.n_done += 1
        self._follow_schedule()
        if self.n_done == self.plan.n_steps:
            self.samples += [self.draw() for _ in range(self.plan.samples_per_chain)]

    def networks_since(self, checkpoint: Checkpoint) -> list[Tensor]:
        return [self.weights.detach()]

    def set_step_sizes(self, step_sizes: Array) -> None:
        # Adam has one rate for the whole stack.
        self.step_sizes = np.full_like(step_sizes, step_sizes.min())
        self._follow_schedule()

    def _make_optimiser(self) -> torch.optim.Optimizer:
        rate = float(self.step_sizes[0])
        return torch.optim.Adam(self.parameters(), rate, betas=(0.9, 0.99), fused=True)

    def _follow_schedule(self) -> None:
        """Hold the rate for half of the steps, and then take it down to zero."""
        remaining = 1 - self.n_done / self.plan.n_steps
        rate = float(self.step_sizes[0]) * min(1.0, 2 * remaining)
        self.optimiser.param_groups[0]["lr"] = rate
