"""Run an inference method through skorch, and recover the chains that blow up."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._training import (
    available_memory,
    chunk_rows,
    endless_batches,
    progress_bar,
    training,
)
from .._typing import Array
from ._inference import Checkpoint, Inference
from ._inference._base import Plan
from ._network import StackedMLP, count_weights

_MAX_RECOVERIES = 5

# Samples are kept in single precision, and copied to double for prediction.
_BYTES_PER_SAMPLED_WEIGHT = 4 + 8
# With its checkpoint, a chain has about twenty tensors the size of its weights.
_BYTES_PER_CHAIN_WEIGHT = 80

_MAX_PROBE_ROWS = 256
# In nats. A row's loss is clipped here, so that one outlier cannot fail a chain.
_MAX_ROW_LOSS = 30.0
# How far the loss may exceed that of the constant initial outputs. Good samples vary
# more on few rows, so there is a margin on the total too.
_MARGIN_PER_ROW = 0.5
_TOTAL_MARGIN = 40.0
_MAX_CLAMPED_SHARE = 0.1
# Stable chains move no weight by more than about 7 in an epoch.
_MAX_MOVE = 25.0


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
            unstable = _unstable_chains(chains, checkpoint, epoch_losses)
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


def check_memory(widths: Sequence[int], plan: Plan, device: torch.device) -> None:
    """Raise if the posterior samples cannot fit on the device."""
    available = available_memory(device)
    n_weights = count_weights(widths)
    needed = n_weights * (
        plan.n_samples * _BYTES_PER_SAMPLED_WEIGHT
        + plan.n_chains * _BYTES_PER_CHAIN_WEIGHT
    )
    if needed > available:
        raise MemoryError(
            f"{plan.n_samples:,} posterior samples of {n_weights:,} weights need "
            f"{needed / 1e9:,.1f} GB of memory, but the {device.type} device has "
            f"{available / 1e9:,.1f} GB. Reduce hidden_layer_sizes or "
            "n_posterior_samples."
        )


def probed_rows(n_rows: int, max_rows: int = _MAX_PROBE_ROWS) -> slice:
    """Choose some training rows, evenly spread."""
    return slice(None, None, -(-n_rows // max_rows))


def probe(
    chains: Inference, draws: Sequence[Tensor], rows: slice | None = None
) -> tuple[Tensor, Tensor]:
    """Return the draws' outputs on some training rows, and those rows' targets.

    The outputs have the shape (draws, chains, rows, outputs).
    """
    problem, networks = chains.problem, StackedMLP(chains.widths, torch.cat([*draws]))
    rows = rows or probed_rows(chains.n_rows)
    inputs, targets = problem.inputs[rows], problem.targets[rows]
    size = chunk_rows(len(networks.weights) * max(chains.widths), inputs.device)
    outputs = torch.cat([networks(chunk) for chunk in inputs.split(size)], dim=1)
    return outputs.unflatten(0, (len(draws), -1)), targets


def _unstable_chains(
    chains: Inference, start: Checkpoint, batch_losses: Tensor
) -> Array:
    """Mark the chains whose last epoch, which began at ``start``, went wrong.

    A chain can blow up while its weights stay finite, so looking for NaN is not enough.
    """
    outputs, targets = probe(chains, chains.networks_since(start))

    def mean_loss(outputs: Tensor) -> Tensor:
        losses = chains.problem.likelihood.loss(outputs, targets)
        return losses.clamp_max(_MAX_ROW_LOSS).mean(-1)

    baseline = outputs.new_tensor(chains.problem.prior.start).expand(outputs.shape[2:])
    margin = _MARGIN_PER_ROW + _TOTAL_MARGIN / len(targets)
    fits = (mean_loss(outputs) < mean_loss(baseline) + margin).all(0)
    # A large jump in a weight can ruin the predictions of rows that were not probed.
    is_near = (chains.weights.detach() - start.weights).abs().amax(1) < _MAX_MOVE
    stable = (fits & is_near & batch_losses.isfinite().all(0)).cpu().numpy()

    # Long steps can also let minibatch noise swamp the posterior.
    too_noisy = chains.clamped_share().cpu().numpy() > _MAX_CLAMPED_SHARE
    return ~stable | (too_noisy & (chains.step_sizes > 2 * chains.default_step_size))
