"""The predictive distribution of a number."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..._task import Members
from ._distributions import Distribution, NegativeBinomial, Normal, PointMass
from ._quantiles import normal_quantiles, small_count_quantiles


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
            found = normal_quantiles(weights, components, wanted)
        elif isinstance(components, NegativeBinomial):
            found = small_count_quantiles(weights, components, wanted)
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
