"""Quantiles of mixtures, quick enough for every row that is explained.

The weights are (networks, components, n), and each row's add up to 1. The
probabilities are (k, 1), and the quantiles (k, n).
"""

import math

import numpy as np
import torch
from scipy import special
from torch import Tensor
from torch.special import ndtri

from ..._typing import Array
from ._distributions import HALF_LOG_2PI, NegativeBinomial, Normal

# As a normal score. Newton's next step then leaves about the square of this.
_MAX_STEPS, _TOLERANCE = 200, 1e-7
# As a share of the narrowest component's scale.
_LAST_STEP = 0.01
# Beyond this the error function is 1, and an exponential would only be slow.
_FAR = 6.0
# So many counts' probabilities take less time to add up than a few calls of their cdf.
_MAX_COUNTED = 512


def normal_quantiles(weights: Tensor, normal: Normal, probabilities: Tensor) -> Tensor:
    """Take Newton's steps on the normal score, which is nearly a straight line.

    The quantiles of censored normals are those of the uncensored, within the limits.
    """
    parts = torch.broadcast_tensors(weights, normal.loc, normal.scale)
    weights, loc, scale = (part.flatten(0, 1).T.contiguous() for part in parts)
    slopes = 0.5**0.5 / scale

    def cdf_and_density(rows: Array, points: Array) -> Array:
        at = torch.as_tensor(rows, device=loc.device)
        shares, z, rates = (t.index_select(0, at) for t in (weights, loc, slopes))
        z.sub_(z.new_tensor(points[:, None])).mul_(rates).clamp_(-_FAR, _FAR)
        cdf = (1 - z.erf().mul_(shares).sum(1)) / 2
        density = z.mul_(z).neg_().exp_().mul_(rates).mul_(shares).sum(1)
        return torch.stack([cdf, density / math.sqrt(math.pi)]).cpu().numpy()

    # The mixture's quantile lies between its components'.
    scores = ndtri(probabilities)
    own = loc.addcmul(scale, scores[..., None])
    start = scores, scale.amin(1), own.amin(2), own.amax(2), (own * weights).sum(2)
    # The steps themselves are on few numbers, with which NumPy is far quicker.
    wanted, finest, low, high, point = (
        torch.stack(torch.broadcast_tensors(*start)).flatten(1).double().cpu().numpy()
    )
    point = point.clip(normal.low, normal.high)
    found, last_move, at = point.copy(), high - low, np.arange(len(point))

    for _ in range(_MAX_STEPS):
        cdf, density = cdf_and_density(at % len(loc), point)
        score = special.ndtri(cdf.clip(1e-300, 1 - 1e-16))
        excess = score - wanted[at]
        low, high = np.where(excess < 0, (point, high), (low, point))

        move = excess * np.exp(-(score**2) / 2 - HALF_LOG_2PI) / density
        step, is_near = point - move, abs(excess) < _TOLERANCE
        # Between two modes the steps overshoot or crawl, and halving is quicker.
        # The last step is not checked, so it must be too short to pass any component.
        longest = np.where(is_near, _LAST_STEP * finest[at], last_move)
        is_safe = (low <= step) & (step <= high) & (abs(move) < longest)
        fallback = np.where(is_near, point, (low + high) / 2)
        step = np.where(is_safe, step, fallback).clip(normal.low, normal.high)
        found[at], last_move = step, abs(step - point)
        if not (is_open := ~is_near & (last_move > 0)).any():
            break
        at, point, low, high, last_move = (
            each[is_open] for each in (at, step, low, high, last_move)
        )
    return loc.new_tensor(found).view(-1, len(loc))


def small_count_quantiles(
    weights: Tensor, counts: NegativeBinomial, probabilities: Tensor
) -> Tensor | None:
    """Add up the probabilities of 0, 1, 2 and so on; None if a quantile is large."""
    mean, shape = counts.mean, counts.shape
    masses = weights * (-shape * (mean / shape).log1p()).exp()
    ratios, reached = mean / (mean + shape), masses.sum((0, 1))
    found = torch.zeros_like(reached * probabilities)
    for k in range(_MAX_COUNTED):
        if not (is_short := reached < probabilities).any():
            return found
        found += is_short
        reached += masses.mul_(ratios).mul_(shape + k).div_(k + 1).sum((0, 1))
    return None
