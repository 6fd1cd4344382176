"""Run an inference method through skorch, and recover the chains that blow up."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._training import endless_batches, progress_bar, training
from .._typing import Array
from ._health import unstable_chains
from ._inference import Inference

_MAX_RECOVERIES = 5


class Run(NamedTuple):
    """The loss history of a run, and how often each chain was recovered."""

    #: (steps, chains): the negative log-likelihood per row of each batch.
    losses: Array
    #: (chains,): how often each had to go back and take smaller steps.
    recoveries: Array


def run_chains(
    chains: Inference, callbacks: Sequence[Any] = (), *, verbose: bool = False
) -> Run:
    """Train until ``chains.samples`` is complete.

    An epoch that ends with an unstable chain is undone, and repeated with a smaller
    step for that chain. No sample from it is kept.
    """
    plan, data = chains.plan, (chains.problem.inputs, chains.problem.targets)
    batches = endless_batches(data, plan.batch_size, chains.rng, (plan.n_chains,))
    losses, recoveries = [], np.zeros(plan.n_chains, dtype=np.int64)
    with (
        progress_bar(plan.n_steps, "Sampling networks", "step", verbose=verbose) as bar,
        training(chains, data, batches, plan.n_steps, callbacks) as run_epoch,
    ):
        while chains.n_done < chains.plan.n_steps:
            checkpoint = chains.checkpoint()
            epoch_losses = run_epoch(chains.n_done)
            unstable = unstable_chains(chains, checkpoint, epoch_losses)
            if not unstable.any():
                losses.append(epoch_losses.cpu().numpy())
                chains.plan = chains.plan.given(
                    np.concatenate(losses),
                    chains.n_rows,
                    chains.problem.likelihood.tolerance,
                )
                bar.total = chains.plan.n_steps
                bar.update(len(epoch_losses))
                continue
            recoveries += unstable
            _raise_if_unrecoverable(chains, recoveries)
            smaller = np.minimum(chains.step_sizes / 2, chains.default_step_size)
            chains.rewind(checkpoint)
            chains.set_step_sizes(np.where(unstable, smaller, chains.step_sizes))
    return Run(np.concatenate(losses), recoveries)


def _raise_if_unrecoverable(chains: Inference, recoveries: Array) -> None:
    if recoveries[worst := recoveries.argmax()] > _MAX_RECOVERIES:
        raise RuntimeError(
            f"Chain {worst} blew up {recoveries[worst]} times, even with its step down "
            f"to {chains.step_sizes[worst]:.3g}. Use a smaller step_size, and look for "
            "extreme values in X and y."
        )
