"""The predictive distribution of a number."""

import math
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from ..._task import Members
from ._distributions import Distribution

_BISECTIONS = 50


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
        # The mixture's quantile lies between the components' quantiles.
        lows, highs = self.components.bracket(probability)
        least, high = lows.amin((0, 1)), highs.amax((0, 1))
        low, is_whole = least, self.components.whole
        n_steps = int((high - low).max()).bit_length() if is_whole else _BISECTIONS
        for _ in range(n_steps):
            middle = ((low + high) / 2).floor() if is_whole else (low + high) / 2
            short = self.cdf(middle) < probability
            low, high = middle.where(short, low), high.where(short, middle)
        # Bisection would only approach a point mass at the lower limit.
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
