"""Refuse runs that cannot work, and chains that did not."""

import os
from collections.abc import Sequence

import torch
from torch import Tensor

from .._training import chunk_rows
from ._chains import Run
from ._likelihoods import Likelihood
from ._network import StackedMLP, tensor_sizes
from ._plan import Plan

# Samples are kept in single precision, and copied to double for prediction.
_BYTES_PER_SAMPLED_WEIGHT = 4 + 8
# A chain has about ten single-precision tensors the size of its weights.
_BYTES_PER_MOVING_WEIGHT = 40

_MAX_ROWS_CHECKED = 500
# In nats. On a few rows, sound samples vary more, so all rows together get some slack.
_MARGIN_PER_ROW = 1.0
_MARGIN_IN_ALL = 40.0
# A row counts for at most this many times the limit, so no outlier condemns a sample.
_MAX_ROW_WEIGHT = 50
_MAX_CLAMPED_SHARE = 0.1


def check_memory(widths: Sequence[int], plan: Plan, device: torch.device) -> None:
    """Raise if the posterior samples cannot fit on the device."""
    if device.type == "cuda":
        available = torch.cuda.get_device_properties(device).total_memory
    elif hasattr(os, "sysconf"):
        available = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    else:
        return
    n_weights = sum(tensor_sizes(widths))
    needed = n_weights * (
        plan.n_samples * _BYTES_PER_SAMPLED_WEIGHT
        + plan.n_chains * _BYTES_PER_MOVING_WEIGHT
    )
    if needed > available:
        raise MemoryError(
            f"{plan.n_samples:,} posterior samples of {n_weights:,} weights need "
            f"{needed / 1e9:,.1f} GB of memory, but the {device.type} device has "
            f"{available / 1e9:,.1f} GB. Reduce hidden_layer_sizes or "
            "n_posterior_samples."
        )


def runs_hot(run: Run) -> bool:
    """Tell whether minibatch noise spreads the samples wider than the posterior."""
    return bool(run.clamped_share.mean() > _MAX_CLAMPED_SHARE)


@torch.no_grad()
def has_diverged(
    samples: StackedMLP, likelihood: type[Likelihood], inputs: Tensor, targets: Tensor
) -> bool:
    """Tell whether any sample fits the training rows far worse than ignoring them.

    A chain can blow up while its weights stay finite, so looking for NaN is not enough.
    """
    stride = -(-len(inputs) // _MAX_ROWS_CHECKED)
    size = chunk_rows(len(samples.weights) * max(samples.widths), inputs.device)
    chunks = zip(
        inputs[::stride].split(size), targets[::stride].split(size), strict=True
    )
    losses = torch.cat([likelihood.loss(samples(x), y) for x, y in chunks], dim=1)
    margin = _MARGIN_PER_ROW + _MARGIN_IN_ALL / losses.shape[1]
    limit = likelihood.ignorant_loss(samples.widths[-1]) + margin
    return not bool((losses.clamp_max(_MAX_ROW_WEIGHT * limit).mean(1) < limit).all())
