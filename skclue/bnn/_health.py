"""Check that the samples will fit in memory, and detect chains that have diverged."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._training import available_memory, chunk_rows
from .._typing import Array
from ._inference import Checkpoint, Inference
from ._network import StackedMLP, count_weights
from ._plan import Plan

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


def unstable_chains(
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
