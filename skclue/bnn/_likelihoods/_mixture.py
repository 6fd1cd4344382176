"""The likelihood of measurements: a mixture of normals."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from torch import Tensor

from ..._typing import Array
from ._base import find_limits, resolution, standard_units
from ._components import ComponentLikelihood, append, measure_sharpness
from ._distributions import HALF_LOG_2PI, Normal, PredictiveMixture

# In standard deviations of the encoded target. It bounds the gradient without noise.
_MIN_SCALE = 1e-3
# With fewer rows, a component could collapse on a handful of them, so it is kept wider.
_ENOUGH_ROWS = 40
# A point mass is a censored normal this narrow, centred this far beyond its limit.
_MASS_SCALE, _MASS_OFFSET = 1e-3, 1.0
# In standard deviations. A tail any further out would underflow in single precision.
_MAX_Z = 10.0


@dataclass(frozen=True)
class NormalMixture(ComponentLikelihood):
    """Three normals, for heavy tails, skew and several modes.

    The target may have limits, to which the normals are clipped.
    """

    name = "mixture"
    n_components = 3

    #: The target's limits, which are infinite where it has none.
    low: float
    high: float
    #: The limits that have a point mass, because many training targets lie on them.
    piled: list[float]

    @classmethod
    def fit(cls, y: Array) -> Self:
        (centre, unit), (low, high) = standard_units(y), find_limits(y)
        piled = [limit for limit in (low, high) if np.any(y == limit)]
        ends = (low - centre) / unit, (high - centre) / unit
        return cls(
            centre,
            unit,
            *scale_and_location_bounds((y - centre) / unit, *ends),
            low,
            high,
            piled,
        )

    @cached_property
    def point_masses(self) -> list[float]:
        return self.encode(np.array(self.piled)).tolist()

    @property
    def target_spacing(self) -> float:
        return self.min_scale * math.sqrt(2 * math.pi)

    def calibrated(self, outputs: Tensor, targets: Tensor, n_chains: int) -> Self:
        low, high = self._encoded_limits
        inside = (low < targets) & (targets < high)
        parameters = self._parameters(outputs[:, inside])
        sharpness = measure_sharpness(*parameters, targets[inside], n_chains)
        return replace(self, sharpness=sharpness)

    def decode(self, encoded: Array) -> Array:
        low, high = self._encoded_limits
        # Decoding is not exact, but the limits are.
        y = self._decode_unclipped(encoded).clip(self.low, self.high)
        return np.select([encoded <= low, encoded >= high], [self.low, self.high], y)

    def log_jacobian(self, y: Array) -> Array:
        # At a limit there is a probability, which no change of scale affects.
        on_limit = np.isin(y, [self.low, self.high])
        beyond = (y < self.low) | (y > self.high)
        return np.select([on_limit, beyond], [0, -np.inf], self._log_derivative(y))

    @cached_property
    def _encoded_limits(self) -> tuple[float, float]:
        """``low`` and ``high``, encoded."""
        low, high = self.encode(np.array([self.low, self.high])).tolist()
        return low, high

    @cached_property
    def _censoring_limits(self) -> list[float]:
        """The point masses that also receive the components' clipped tails."""
        return self.point_masses

    def _decode_unclipped(self, encoded: Array) -> Array:
        return super().decode(encoded)

    def _log_derivative(self, y: Array) -> Array:
        return super().log_jacobian(y)

    def _distribution(self, loc: Tensor, scale: Tensor) -> Normal:
        return Normal(loc, scale, *self._encoded_limits)

    def _predictive(
        self, log_weights: Tensor, loc: Tensor, scale: Tensor
    ) -> PredictiveMixture:
        return PredictiveMixture(log_weights, self._components(loc, scale))

    def _components(self, loc: Tensor, scale: Tensor) -> Normal:
        # Encoding centres the targets, so a point mass's sign tells which limit it is.
        beyond = [
            mass + math.copysign(_MASS_OFFSET, mass) for mass in self.point_masses
        ]
        return self._distribution(
            append(loc, beyond), append(scale, [_MASS_SCALE] * len(beyond))
        )

    def _log_prob_and_gradients(
        self, loc: Tensor, scale: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        scores = (targets - loc).div_(scale)
        by_loc, by_scale = scores, scores.square().sub_(1)
        log_prob = scale.log().add_(by_scale, alpha=0.5).neg_().sub_(HALF_LOG_2PI + 0.5)
        for limit in self._censoring_limits:
            # A target on a limit is censored: its likelihood is the tail beyond it.
            side, is_censored = math.copysign(1, limit), targets == limit
            z = scores.mul(side).clamp_(-_MAX_Z, _MAX_Z)
            log_tail = z.mul(0.5**0.5).erfc_().mul_(0.5).log_()
            minus_log_density = z.square().mul_(0.5).add_(HALF_LOG_2PI)
            inverse_mills = minus_log_density.add_(log_tail).neg_().exp_()
            log_prob = log_tail.where(is_censored, log_prob)
            by_scale = (inverse_mills * z).where(is_censored, by_scale)
            by_loc = inverse_mills.mul_(side).where(is_censored, by_loc)
        return log_prob, by_loc / scale, by_scale.div_(scale)


def scale_and_location_bounds(
    encoded: Array, low: float, high: float
) -> tuple[float, float, float]:
    """Return the least scale and the range of locations, given the encoded limits."""
    inside = encoded[(low < encoded) & (encoded < high)]
    # At this scale, a density times the spacing between values is at most 1.
    floor = _MIN_SCALE * max(1, _ENOUGH_ROWS / len(encoded)) ** 2
    min_scale = max(floor, resolution(inside) / math.sqrt(2 * math.pi))
    least, most = float(encoded.min()), float(encoded.max())
    # Targets at a limit are censored, so locations may lie beyond it.
    span = most - least
    return min_scale, least - span * (least == low), most + span * (most == high)
