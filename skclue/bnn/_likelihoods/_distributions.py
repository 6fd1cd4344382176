"""The predictive distribution of a number: a mixture, its components and quantiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from scipy import special
from torch import Tensor
from torch.special import log_ndtr, ndtr, ndtri

from ..._task import Members
from ..._typing import Array

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
# As a standard score. Single precision can still hold its probability.
_FAR_TAIL = -12.0

# As a normal score. Newton's next step then leaves about the square of this.
_MAX_STEPS, _TOLERANCE = 200, 1e-7
# As a share of the narrowest component's scale.
_LAST_STEP = 0.01
# Beyond this the error function is 1, and an exponential would only be slow.
_FAR = 6.0
# So many counts' probabilities take less time to add up than a few calls of their cdf.
_MAX_COUNTED = 512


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


@dataclass(frozen=True)
class PredictiveMixture:
    """An equal mixture over networks, each of which has a mixture of its own."""

    #: (networks, components, n)
    log_weights: Tensor
    components: Distribution
    #: They turn the components' moments into those of the standardised target.
    centre: float = 0.0
    unit: float = 1.0

    @property
    def mean(self) -> Tensor:
        """Each network's predictive mean, (networks, n)."""
        return self._moments[0]

    @property
    def std(self) -> Tensor:
        """Each network's predictive standard deviation, (networks, n)."""
        return self._moments[1].sqrt()

    @property
    def members(self) -> Members:
        means, variances = self._moments
        return Members(means[..., None], variances)

    def log_prob(self, targets: Tensor) -> Tensor:
        joint = self.log_weights + self.components.log_prob(targets)
        return joint.logsumexp((0, 1)) - math.log(len(joint))

    def cdf(self, values: Tensor) -> Tensor:
        """Return the probability that each row's encoded target is at most a value."""
        return (self._weights * self.components.cdf(values)).sum(1).mean(0)

    def quantile(self, probability: float) -> Tensor:
        """Return the least value at which each row's `cdf` reaches a probability."""
        return self.quantiles([probability])[0]

    def quantiles(self, probabilities: Sequence[float]) -> Tensor:
        """Return each `quantile`, as (probabilities, n)."""
        wanted = self.log_weights.new_tensor(probabilities)[:, None]
        components, weights = self.components, self._weights / len(self._weights)
        found = None
        if isinstance(components, Normal):
            found = _normal_quantiles(weights, components, wanted)
        elif isinstance(components, NegativeBinomial):
            found = _small_count_quantiles(weights, components, wanted)
        if found is None:
            found = torch.stack([*map(self._bisect, probabilities)])
        return found

    def _bisect(self, probability: float) -> Tensor:
        """Return a quantile of whole numbers, which lies between the components'."""
        components = self.components
        assert isinstance(components, NegativeBinomial | PointMass)
        lows, highs = components.bracket(probability)
        least, high = lows.amin((0, 1)), highs.amax((0, 1))
        low = least
        for _ in range(int((high - low).max()).bit_length()):
            middle = ((low + high) / 2).floor()
            short = self.cdf(middle) < probability
            low, high = middle.where(short, low), high.where(short, middle)
        return high.where(self.cdf(least) < probability, least)

    @cached_property
    def _weights(self) -> Tensor:
        return self.log_weights.exp()

    @cached_property
    def _moments(self) -> tuple[Tensor, Tensor]:
        means, variances = self.components.moments()
        mean = (self._weights * means).sum(1)
        spread = (self._weights * (variances + (means - mean[:, None]).square())).sum(1)
        return (mean - self.centre) / self.unit, spread / self.unit**2


def variance(values: Tensor, dim: int) -> Tensor:
    """Return the variance, centring first so that a large mean loses no precision."""
    return (values - values.mean(dim, keepdim=True)).square().mean(dim)


def _normal_quantiles(weights: Tensor, normal: Normal, probabilities: Tensor) -> Tensor:
    """Take Newton's steps on the normal score, which is nearly a straight line.

    The quantiles of censored normals are those of the uncensored, within the limits.

    The weights are (networks, components, n), and each row's add up to 1. The
    probabilities are (k, 1), and the quantiles (k, n).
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


def _small_count_quantiles(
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
