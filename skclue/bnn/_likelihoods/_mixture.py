"""The likelihood of measurements: a mixture of normals."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from torch import Tensor

from ..._typing import Array
from ._base import standard_units
from ._components import ComponentLikelihood, append
from ._distributions import HALF_LOG_2PI, Normal
from ._marginal import find_limits, resolution
from ._predictive import PredictiveMixture
from ._sharpening import measure_sharpness

# In standard deviations of the encoded target. It bounds the gradient without noise.
_MIN_SCALE = 1e-3
# With fewer, a component could close in on a handful of rows, so it is kept wider.
_ENOUGH_ROWS = 200
# A pile is a component this narrow, which lies this far beyond its limit.
_PILE_SCALE, _PILE_DEPTH = 1e-3, 1.0
# In scales. A tail any further out would underflow in single precision.
_MAX_DEPTH = 10.0


@dataclass(frozen=True)
class NormalMixture(ComponentLikelihood):
    """Three normals, for heavy tails, skew and several modes.

    The target may have limits, to which the normals are clipped.
    """

    name = "mixture"
    n_components = 3

    low: float
    high: float
    #: The limits on which many training targets lie.
    piled: list[float]

    @classmethod
    def fit(cls, y: Array) -> Self:
        (centre, unit), (low, high) = standard_units(y), find_limits(y)
        piled = [limit for limit in (low, high) if np.any(y == limit)]
        ends = (low - centre) / unit, (high - centre) / unit
        return cls(centre, unit, *extent((y - centre) / unit, *ends), low, high, piled)

    @cached_property
    def piles(self) -> list[float]:
        return self.encode(np.array(self.piled)).tolist()

    @property
    def grain(self) -> float:
        return self.min_scale * math.sqrt(2 * math.pi)

    def calibrated(self, outputs: Tensor, targets: Tensor, n_chains: int) -> Self:
        low, high = self._ends
        inside = (low < targets) & (targets < high)
        parameters = self._parameters(outputs[:, inside])
        sharpness = measure_sharpness(*parameters, targets[inside], n_chains)
        return replace(self, sharpness=sharpness)

    def decode(self, encoded: Array) -> Array:
        low, high = self._ends
        # Decoding is not exact, but the limits are.
        y = self._unclipped(encoded).clip(self.low, self.high)
        return np.select([encoded <= low, encoded >= high], [self.low, self.high], y)

    def log_jacobian(self, y: Array) -> Array:
        # At a limit there is a probability, which no change of scale affects.
        on_limit = np.isin(y, [self.low, self.high])
        beyond = (y < self.low) | (y > self.high)
        return np.select([on_limit, beyond], [0, -np.inf], self._log_slope(y))

    @cached_property
    def _ends(self) -> tuple[float, float]:
        """The encoded limits."""
        low, high = self.encode(np.array([self.low, self.high])).tolist()
        return low, high

    @cached_property
    def _reachable_piles(self) -> list[float]:
        """The piles to which the components' tails add."""
        return self.piles

    def _unclipped(self, encoded: Array) -> Array:
        return super().decode(encoded)

    def _log_slope(self, y: Array) -> Array:
        return super().log_jacobian(y)

    def _distribution(self, loc: Tensor, scale: Tensor) -> Normal:
        return Normal(loc, scale, *self._ends)

    def _predictive(
        self, log_weights: Tensor, loc: Tensor, scale: Tensor
    ) -> PredictiveMixture:
        return PredictiveMixture(log_weights, self._components(loc, scale))

    def _components(self, loc: Tensor, scale: Tensor) -> Normal:
        # Encoding centres the targets, so a pile's sign tells its end.
        beyond = [pile + math.copysign(_PILE_DEPTH, pile) for pile in self.piles]
        return self._distribution(
            append(loc, beyond), append(scale, [_PILE_SCALE] * len(beyond))
        )

    def _log_prob_and_slopes(
        self, loc: Tensor, scale: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        scores = (targets - loc).div_(scale)
        by_loc, by_scale = scores, scores.square().sub_(1)
        log_prob = scale.log().add_(by_scale, alpha=0.5).neg_().sub_(HALF_LOG_2PI + 0.5)
        for limit in self._reachable_piles:
            # A target on a limit stands for all that lies beyond it.
            side, is_piled = math.copysign(1, limit), targets == limit
            depth = scores.mul(side).clamp_(-_MAX_DEPTH, _MAX_DEPTH)
            log_tail = depth.mul(0.5**0.5).erfc_().mul_(0.5).log_()
            minus_log_density = depth.square().mul_(0.5).add_(HALF_LOG_2PI)
            pull = minus_log_density.add_(log_tail).neg_().exp_()
            log_prob = log_tail.where(is_piled, log_prob)
            by_scale = (pull * depth).where(is_piled, by_scale)
            by_loc = pull.mul_(side).where(is_piled, by_loc)
        return log_prob, by_loc / scale, by_scale.div_(scale)


def extent(encoded: Array, low: float, high: float) -> tuple[float, float, float]:
    """Return the least scale and the range of locations, given the encoded limits."""
    inside = encoded[(low < encoded) & (encoded < high)]
    # At this scale, a density times the step between values is at most 1.
    floor = _MIN_SCALE * max(1, _ENOUGH_ROWS / len(encoded)) ** 2
    min_scale = max(floor, resolution(inside) / math.sqrt(2 * math.pi))
    least, most = float(encoded.min()), float(encoded.max())
    # A pile hides what lies beyond it.
    span = most - least
    return min_scale, least - span * (least == low), most + span * (most == high)
