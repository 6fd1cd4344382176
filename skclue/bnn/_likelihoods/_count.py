"""The likelihood of counts."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor

from ..._typing import Array
from ._base import is_whole, standard_units
from ._components import ComponentLikelihood, append
from ._distributions import NegativeBinomial, PredictiveMixture

# A scale is the rate's coefficient of variation. At the least, counts are Poisson.
_MIN_SCALE = 0.02
# A lower shape has a variance that a few rows cannot support.
_MIN_SHAPE = 0.2
# Where the link turns from exponential to linear, as a share of the largest count.
_LINEAR_ABOVE = 0.2
# In logarithms, relative to the mean count: a low rate, and one that gives only zeros.
_LOW_LOG_RATE, _ZERO_LOG_RATE = -8.0, -30.0


@dataclass(frozen=True)
class Count(ComponentLikelihood):
    """A mixture of two negative binomials, zero-inflated if training saw zeros."""

    name = "count"
    n_components = 2

    has_zeros: bool
    #: The rate above which the link is linear rather than exponential.
    knee: float

    @classmethod
    def fit(cls, y: Array) -> Self:
        if y.min() < 0 or y.max() == 0 or not is_whole(y):
            raise ValueError(
                "likelihood='count' needs whole numbers, none of them negative and not "
                "all zero. Use likelihood='auto'."
            )
        centre, unit = standard_units(y)
        knee = max(_LINEAR_ABOVE * float(y.max()), centre)
        most = math.log(knee / centre) + float(y.max()) / knee - 1
        return cls(
            centre, unit, _MIN_SCALE, _LOW_LOG_RATE, most, bool(y.min() == 0), knee
        )

    @property
    def point_masses(self) -> list[float]:
        return [0.0] if self.has_zeros else []

    def encode(self, y: Array) -> Array:
        return y.clip(min=0)

    def decode(self, encoded: Array) -> Array:
        return encoded

    def log_jacobian(self, y: Array) -> Array:
        return np.where((y >= 0) & (y % 1 == 0), 0, -np.inf)

    def _distribution(self, loc: Tensor, scale: Tensor) -> NegativeBinomial:
        # As in `exp_linear`, so that no outlying row gets an astronomical rate.
        logs = loc.clamp_min(_ZERO_LOG_RATE) + math.log(self.centre / self.knee)
        mean = (logs.clamp_max(0).exp() + logs.relu()) * self.knee
        return NegativeBinomial(mean, scale**-2 + _MIN_SHAPE)

    def _predictive(
        self, log_weights: Tensor, loc: Tensor, scale: Tensor
    ) -> PredictiveMixture:
        components = self._distribution(
            append(loc, [_ZERO_LOG_RATE] * len(self.point_masses)),
            append(scale, [1.0] * len(self.point_masses)),
        )
        return PredictiveMixture(log_weights, components, self.centre, self.unit)

    def _log_prob_and_gradients(
        self, loc: Tensor, scale: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        components = self._distribution(loc, scale)
        mean, shape = components.mean, components.shape
        residual = (targets - mean).div_(shape + mean)
        by_shape = (targets + shape).digamma_() - shape.digamma()
        by_shape -= (mean / shape).log1p_().add_(residual)
        by_loc = residual.mul_(shape).div_((mean / self.knee).clamp_min_(1))
        by_scale = by_shape.div_(scale**3).mul_(-2)
        return components.log_prob(targets), by_loc, by_scale
