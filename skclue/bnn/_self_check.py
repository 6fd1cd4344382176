"""Warn if a regressor's distribution does not describe its own training targets."""

import math
import warnings

import torch
from torch import Tensor

from ._likelihoods import NumericLikelihood

_LEVELS = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)
# How far the share of targets below a quantile may be from its level, as Cohen's h: 60%
# for a half, or 5% for a tenth. This many standard errors are added for chance.
_MAX_COHENS_H, _STANDARD_ERRORS = 0.2, 3.5
# The predicted probability allowed outside the targets' range: a share, plus this many
# rows' worth.
_MAX_OUT_OF_RANGE, _OUT_OF_RANGE_ROWS = 0.08, 15
# In standard deviations of the target. Noise this small has no shape that matters.
_NEGLIGIBLE_STD = 0.01
_N_NETWORKS = 8


def warn_if_miscalibrated(
    likelihood: NumericLikelihood, outputs: Tensor, targets: Tensor
) -> None:
    """Check the last few networks, given outputs of shape (networks, n, outputs).

    Each is checked alone. Their mixture is rightly too wide for rows that it has seen.
    """
    networks = [likelihood.pool(one[None, None]) for one in outputs[-_N_NETWORKS:]]
    if torch.cat([network.std for network in networks]).quantile(0.9) < _NEGLIGIBLE_STD:
        return

    def cdfs(values: Tensor, side: int) -> Tensor:
        edges = (values + side * likelihood.target_spacing / 2).expand_as(targets)
        return torch.stack([network.cdf(edges) for network in networks])

    outside = cdfs(targets.min(), -1) + 1 - cdfs(targets.max(), 1)
    if fault := _bad_range(outside) or _bad_coverage(
        cdfs(targets, -1), cdfs(targets, 1)
    ):
        warnings.warn(
            f"The {likelihood.name!r} likelihood does not describe the training "
            f"targets: {fault}. Do not trust the intervals. Use likelihood='auto' or, "
            "if you did, raise n_steps or transform y.",
            UserWarning,
            stacklevel=4,
        )


def _bad_range(outside: Tensor) -> str | None:
    """Describe the problem, if too much probability is outside the targets' range."""
    share, n_rows = float(outside.mean()), outside.shape[1]
    if share < _MAX_OUT_OF_RANGE + _OUT_OF_RANGE_ROWS / n_rows:
        return None
    return f"it expects {share:.0%} of them outside the range that they really have"


def _bad_coverage(lower: Tensor, upper: Tensor) -> str | None:
    """Describe the problem, if a quantile has too many or too few targets below it."""
    # At a point mass the CDF jumps, so such a target is spread over that interval.
    spans = (upper - lower).clamp_min(1e-12)
    shares = {p: float(((p - lower) / spans).clamp(0, 1).mean()) for p in _LEVELS}
    errors = {p: abs(math.asin(s**0.5) - math.asin(p**0.5)) for p, s in shares.items()}
    worst = max(errors, key=errors.__getitem__)
    if 2 * errors[worst] < _MAX_COHENS_H + _STANDARD_ERRORS / math.sqrt(lower.shape[1]):
        return None
    return f"{shares[worst]:.0%} of them lie below their predicted {worst:.0%} quantile"
