"""Run stacked SG-HMC chains through skorch, and keep their samples."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from skorch import NeuralNet
from skorch.callbacks import Callback
from torch import Tensor, nn

from .._training import progress_bar, torch_generator, train
from ._likelihoods import Likelihood
from ._network import StackedMLP, initial_weights
from ._plan import Plan
from ._prior import GaussianGammaPrior
from ._sghmc import SGHMC

_STEPS_PER_MOMENTUM = 50
_STEPS_PER_GIBBS_SWEEP = 50


class Run(NamedTuple):
    """What the chains produced."""

    #: (samples, weights); sample i comes from chain ``i % n_chains``.
    samples: Tensor
    #: (epochs, chains): the mean negative log-likelihood per training row.
    loss: Tensor
    #: (chains,): the share of weights whose injected noise is clamped at zero.
    clamped_share: Tensor


class Energy(nn.Module):
    """The negative log-likelihood of all rows, estimated from a batch.

    It is summed over the chains, for a mean would flatten each one's posterior.
    """

    def __init__(
        self, likelihood: type[Likelihood], n_rows: int, tally: Tensor
    ) -> None:
        super().__init__()
        self.likelihood = likelihood
        self.n_rows = n_rows
        #: Each chain's mean losses, added up since this was last cleared.
        self.tally = tally

    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        per_chain = self.likelihood.loss(outputs, targets).mean(1)
        self.tally += per_chain.detach()
        return per_chain.sum() * self.n_rows


class _Schedule(Callback):
    """Does what falls due between steps."""

    def __init__(self, plan: Plan, prior: GaussianGammaPrior) -> None:
        self.plan = plan
        self.prior = prior
        self.step = 0
        self.sampled_steps = plan.sampled_steps
        self.samples: list[Tensor] = []
        self.losses: list[Tensor] = []

    def on_batch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        self.step += 1
        if self.step in self.sampled_steps:
            self.samples.append(net.module_.weights.detach().clone())
        if self.step == self.plan.last_adapting_step:
            net.optimizer_.stop_adapting()
        if self.step % _STEPS_PER_MOMENTUM == 0:
            net.optimizer_.resample_momentum()
        if self.step % _STEPS_PER_GIBBS_SWEEP == 0:
            self.prior.resample()

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        self.losses.append(net.criterion_.tally / net.history[-1, "train_batch_count"])
        net.criterion_.tally.zero_()


def run_chains(
    inputs: Tensor,
    targets: Tensor,
    likelihood: type[Likelihood],
    widths: Sequence[int],
    plan: Plan,
    rng: np.random.Generator,
    *,
    callbacks: Sequence[Any] = (),
    verbose: bool = False,
) -> Run:
    """Sample the posterior of a network's weights, on the device of ``inputs``."""
    generator = torch_generator(rng, inputs.device)
    start = inputs.new_tensor(initial_weights(widths, plan.n_chains, rng))
    network = StackedMLP(widths, start)
    prior = GaussianGammaPrior(network.weights, network.sizes, rng)
    sampler = SGHMC(
        network.parameters(),
        plan.step_size,
        generator=generator,
        precision=prior.precision,
    )
    schedule = _Schedule(plan, prior)
    with progress_bar(
        plan.n_steps, "Sampling networks", "step", verbose=verbose
    ) as bar:
        train(
            network,
            Energy(likelihood, len(inputs), inputs.new_zeros(plan.n_chains)),
            sampler,
            inputs,
            targets,
            n_steps=plan.n_steps,
            batch_size=plan.batch_size,
            stack=(plan.n_chains,),
            generator=generator,
            # skorch writes to its callbacks, and the user's are parameters.
            callbacks=[schedule, *copy.deepcopy(callbacks)],
            bar=bar,
        )
    return Run(
        samples=torch.cat(schedule.samples)[: plan.n_samples],
        loss=torch.stack(schedule.losses),
        clamped_share=sampler.clamped(network.weights).float().mean(1),
    )
