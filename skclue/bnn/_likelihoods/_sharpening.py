"""Narrow the mixture of all chains until it is as well calibrated as one chain.

Where there is little noise, each chain learns its own small errors as noise. Those
errors cancel between chains, and yet their mixture counts them twice: as noise, and
as disagreement. Tensors have the shape (networks, ..., components, n).
"""

import torch
from torch import Tensor

# The radius of the main mode, in standard deviations of the noise.
_RADIUS = 8.0
# The least factor, and the ratio of scores above which nothing is corrected. A ratio
# that mild only reflects that training rows are fitted better than new ones, whose
# intervals would be too narrow.
_MIN_SHARPNESS, _MAX_SCORE_RATIO = 0.3, 0.75
# `sharpen` spares the edges of the mode, so its middle must narrow a little more.
_RATIO_EXPONENT = 1.3
_MIN_MAIN_WEIGHT = 0.7
_MIN_ROWS, _MIN_SAMPLES_PER_CHAIN = 50, 10
_STD_PER_MEDIAN_DEVIATION = 1.4826


def measure_sharpness(
    log_weights: Tensor, loc: Tensor, scale: Tensor, targets: Tensor, n_chains: int
) -> float:
    """Return the factor by which to narrow the mixture; 1 leaves it as it is.

    It compares the median absolute z-score of the targets under all chains with that
    under one.
    """
    # Between two modes of like weight, the networks differ on which is the main one.
    weights = log_weights[:, : loc.shape[1]].softmax(1).amax(1)
    rows = weights.median(0).values > _MIN_MAIN_WEIGHT
    log_weights, loc, scale, targets = (
        t[..., rows] for t in (log_weights, loc, scale, targets)
    )
    if (
        rows.double().mean() < 0.5
        or len(targets) < _MIN_ROWS
        or len(loc) < _MIN_SAMPLES_PER_CHAIN * n_chains
    ):
        return 1.0

    def typical_score(loc: Tensor, scale: Tensor) -> float:
        middle = loc.median(0).values
        spread = (loc - middle).abs().median(0).values * _STD_PER_MEDIAN_DEVIATION
        errors = (targets - middle) / scale.median(0).values.hypot(spread)
        return float(errors.abs().median())

    loc, scale = _main_components(log_weights, loc, scale)
    alone = [
        typical_score(loc[k::n_chains], scale[k::n_chains]) for k in range(n_chains)
    ]
    together, alone_on_average = typical_score(loc, scale), sum(alone) / n_chains
    if together >= _MAX_SCORE_RATIO * alone_on_average:
        return 1.0
    return max((together / alone_on_average) ** _RATIO_EXPONENT, _MIN_SHARPNESS)


def sharpen(
    log_weights: Tensor, loc: Tensor, scale: Tensor, sharpness: float
) -> tuple[Tensor, Tensor]:
    """Pull the components of the main mode towards its middle, and narrow them.

    Other modes, wide tails, and networks that disagree by far more than their noise
    are left alone.
    """
    middle, noise = (
        t.median(0).values for t in _main_components(log_weights, loc, scale)
    )
    remoteness = ((loc - middle).square() + scale.square()) / (_RADIUS * noise).square()
    factor = 1 - (1 - sharpness) * torch.exp(-remoteness / 2)
    return middle + factor * (loc - middle), factor * scale


def _main_components(
    log_weights: Tensor, loc: Tensor, scale: Tensor
) -> tuple[Tensor, Tensor]:
    # The point masses' weights come last.
    heaviest = log_weights[..., : loc.shape[-2], :].max(-2, keepdim=True).indices
    return loc.gather(-2, heaviest), scale.gather(-2, heaviest)
