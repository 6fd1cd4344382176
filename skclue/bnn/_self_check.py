"""Warn if a regressor's distribution does not describe its own training targets."""

import math
import warnings

import torch
from torch import Tensor

from ._likelihoods import NumericLikelihood

_LEVELS = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)
# How far the share of targets below a quantile may be from its level, as Cohen's h:
# 60% for a half, or 5% for a tenth. Chance gets so many standard errors on top.
_MAX_MISS, _STANDARD_ERRORS = 0.2, 3.5
# The share of probability that may lie outside the targets' range; and, in rows, more.
_MAX_SPILL, _SPILT_ROWS = 0.08, 15
# In standard deviations of the target. Noise this small has no shape that matters.
_NEGLIGIBLE = 0.01
_N_NETWORKS = 8


def warn_of_misfit(
    likelihood: NumericLikelihood, outputs: Tensor, targets: Tensor
) -> None:
    """Check the last few networks, given outputs of shape (networks, n, outputs).

    Each is checked alone. Their mixture is rightly too wide for rows that it has seen.
    """
    networks = [likelihood.pool(one[None, None]) for one in outputs[-_N_NETWORKS:]]
    if torch.cat([network.std for network in networks]).quantile(0.9) < _NEGLIGIBLE:
        return

    def ranks(values: Tensor, side: int) -> Tensor:
        edges = (values + side * likelihood.grain / 2).expand_as(targets)
        return torch.stack([network.cdf(edges) for network in networks])

    outside = ranks(targets.min(), -1) + 1 - ranks(targets.max(), 1)
    if fault := _spills(outside) or _misses(ranks(targets, -1), ranks(targets, 1)):
        warnings.warn(
            f"The {likelihood.name!r} likelihood does not describe the training "
            f"targets: {fault}. Do not trust the intervals. Use likelihood='auto' or, "
            "if you did, raise n_steps or transform y.",
            UserWarning,
            stacklevel=4,
        )


def _spills(outside: Tensor) -> str | None:
    """Complain of too much probability beyond the least and the greatest target."""
    share, n_rows = float(outside.mean()), outside.shape[1]
    if share < _MAX_SPILL + _SPILT_ROWS / n_rows:
        return None
    return f"it expects {share:.0%} of them outside the range that they really have"


def _misses(lower: Tensor, upper: Tensor) -> str | None:
    """Complain of a quantile with too many targets below it, or too few."""
    # A value that has a probability spans a stretch of ranks, not just one.
    spans = (upper - lower).clamp_min(1e-12)
    shares = {p: float(((p - lower) / spans).clamp(0, 1).mean()) for p in _LEVELS}
    misses = {p: abs(math.asin(s**0.5) - math.asin(p**0.5)) for p, s in shares.items()}
    worst = max(misses, key=misses.__getitem__)
    if 2 * misses[worst] < _MAX_MISS + _STANDARD_ERRORS / math.sqrt(lower.shape[1]):
        return None
    return f"{shares[worst]:.0%} of them lie below their predicted {worst:.0%} quantile"
