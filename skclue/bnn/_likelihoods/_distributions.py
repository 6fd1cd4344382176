"""The distributions of which predictive mixtures are made, on tensors."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from scipy import special
from torch import Tensor
from torch.special import log_ndtr, ndtr

from ..._typing import Array

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
# As a standard score. Single precision can still hold its probability.
_FAR_TAIL = -12.0


class Distribution(Protocol):
    """A batch of distributions of one family."""

    def log_prob(self, values: Tensor) -> Tensor:
        """Return the log-density, or the log-probability where a value has one."""

    def cdf(self, values: Tensor) -> Tensor:
        """Return the probability of these values or less."""

    def moments(self) -> tuple[Tensor, Tensor]:
        """Return the mean and the variance."""


@dataclass(frozen=True)
class Normal:
    """A censored normal: clipped to its limits, at which it has point masses."""

    loc: Tensor
    scale: Tensor
    low: float = -math.inf
    high: float = math.inf

    def log_prob(self, values: Tensor) -> Tensor:
        scores = (values - self.loc) / self.scale
        log_prob = -scores.square() / 2 - self.scale.log() - HALF_LOG_2PI
        if self.low > -math.inf:
            log_prob = log_prob.where(values > self.low, log_ndtr(scores))
        if self.high < math.inf:
            log_prob = log_prob.where(values < self.high, log_ndtr(-scores))
        return log_prob

    def cdf(self, values: Tensor) -> Tensor:
        inside = ndtr((values - self.loc) / self.scale)
        if self.low == -math.inf and self.high == math.inf:
            return inside
        return inside.mul_(values >= self.low).masked_fill_(values >= self.high, 1)

    def moments(self) -> tuple[Tensor, Tensor]:
        # Of the standard score: clipping at each limit adds a term to each moment.
        first, second = self.loc.new_zeros(()), self.loc.new_ones(())
        for limit, side in [(self.low, -1), (self.high, 1)]:
            if math.isfinite(limit):
                z = side * (limit - self.loc) / self.scale
                beyond = ndtr(-z)
                density = torch.exp(-z.square() / 2 - HALF_LOG_2PI)
                overshoot = density - z * beyond
                first = first - side * overshoot
                second = second - beyond - z * overshoot
        variance = (second - first.square()).clamp_min(0)
        return self.loc + self.scale * first, self.scale.square() * variance


@dataclass(frozen=True)
class LogNormal(Normal):
    """A `Normal` ``z`` with the moments of ``exp_linear(rate * (z - linear_above))``.

    `exp_linear` is the exponential up to 0, and its tangent from there on. Under a
    plain exponential, the moments would depend on a tail that no row has shown.
    """

    linear_above: float = 0.0
    rate: float = 1.0

    def moments(self) -> tuple[Tensor, Tensor]:
        loc, scale = self.rate * (self.loc - self.linear_above), self.rate * self.scale
        # The linear part, as a normal that is censored where that part begins.
        top = self.rate * (self.high - self.linear_above) + 1
        mean, variance = Normal(loc + 1, scale, 1.0, top).moments()
        z = -loc / scale
        first, second = (
            _exp_times_ndtr(k * loc + (k * scale).square() / 2, z - k * scale)
            for k in (1, 2)
        )
        below = ndtr(z)
        first, second = (
            first + (mean - below),
            second + (variance + mean.square() - below),
        )
        return first, (second - first.square()).clamp_min(0)


def _exp_times_ndtr(logs: Tensor, scores: Tensor) -> Tensor:
    """Return ``exp(logs) * ndtr(scores)`` with no overflow; ``log_ndtr`` is slow."""
    near, far = scores.clamp_min(_FAR_TAIL), scores.clamp_max(_FAR_TAIL)
    # Further out, the tail is the density over ``|z| + 1 / |z|``, to four digits.
    ratio = (_FAR_TAIL + 1 / _FAR_TAIL) / 2 / (far + far.reciprocal())
    logs = logs - (far.square() - _FAR_TAIL**2) / 2
    return logs.exp() * (near * -(0.5**0.5)).erfc() * ratio


def exp_linear(values: Array) -> Array:
    """Return ``exp(x)`` for negative values, and ``1 + x`` for positive ones."""
    return np.exp(values.clip(max=0)) + values.clip(min=0)


@dataclass(frozen=True)
class NegativeBinomial:
    """A Poisson count whose rate has a Gamma distribution of this mean and shape."""

    mean: Tensor
    shape: Tensor

    def log_prob(self, values: Tensor) -> Tensor:
        mean, shape = self.mean, self.shape
        log_choose = (values + shape).lgamma() - shape.lgamma() - (values + 1).lgamma()
        return (
            log_choose
            - values * (shape / mean).log1p()
            - shape * (mean / shape).log1p()
        )

    def cdf(self, values: Tensor) -> Tensor:
        # torch has no incomplete beta function.
        counts, mean, shape = (t.cpu().numpy() for t in (values, self.mean, self.shape))
        cdf = special.betainc(shape, (counts // 1 + 1).clip(0), shape / (shape + mean))
        return self.mean.new_tensor(cdf).where(values >= 0, 0)

    def moments(self) -> tuple[Tensor, Tensor]:
        return self.mean, self.mean + self.mean.square() / self.shape

    def bracket(self, probability: float) -> tuple[Tensor, Tensor]:
        """Return bounds on a quantile, by Cantelli's inequality."""
        mean, variance = self.moments()
        odds = probability / (1 - probability)
        low, high = mean - (variance / odds).sqrt(), mean + (variance * odds).sqrt()
        return low.floor().clamp_min(0), high.ceil()


@dataclass(frozen=True)
class PointMass:
    """A whole number that is certain."""

    value: Tensor

    def log_prob(self, values: Tensor) -> Tensor:
        return (values == self.value).to(self.value.dtype).log()

    def cdf(self, values: Tensor) -> Tensor:
        return (values >= self.value).to(self.value.dtype)

    def moments(self) -> tuple[Tensor, Tensor]:
        return self.value, torch.zeros_like(self.value)

    def bracket(self, probability: float) -> tuple[Tensor, Tensor]:
        return self.value, self.value
