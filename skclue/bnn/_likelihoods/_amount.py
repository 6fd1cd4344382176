"""The likelihood of amounts: a mixture of normals on a log scale."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from torch import Tensor

from ..._typing import Array
from ._base import standard_units
from ._distributions import LogNormal, grow
from ._marginal import find_limits
from ._mixture import NormalMixture, extent
from ._predictive import PredictiveMixture

# Of the training range: where the log scale turns linear.
_KNEE = 1 / 3
# Relative to the knee: where zero is put on a log scale.
_AS_GOOD_AS_ZERO = 1e-30


@dataclass(frozen=True)
class Amount(NormalMixture):
    """Three log-normals, for what is positive and skewed, and perhaps often zero.

    If many targets lie on a floor, such as a minimum charge, that stands for zero.
    """

    name = "amount"

    #: The height over the floor at which the scale turns linear.
    knee: float
    #: The mean and standard deviation, on that scale, of the targets over the floor.
    log_centre: float
    log_unit: float

    @classmethod
    def fit(cls, y: Array) -> Self:
        if y.min() < 0 or y.max() == 0:
            raise ValueError(
                "likelihood='amount' needs targets that are positive or zero, but y "
                f"runs from {y.min():g} to {y.max():g}. Use likelihood='auto'."
            )
        low, high = find_limits(y)
        low = max(low, 0.0)
        piled = [limit for limit in (low, high) if np.any(y == limit)]
        knee = float(_KNEE * (y.max() - low))
        logs = _shrink((y[y > low] - low) / knee)
        centre, unit = standard_units(logs)
        encoded = (logs - centre) / unit
        top = float(encoded.max()) if high in piled else math.inf
        sizes = extent(encoded, -math.inf, top)
        return cls(*standard_units(y), *sizes, low, high, piled, knee, centre, unit)

    def encode(self, y: Array) -> Array:
        return (self._logs(y) - self.log_centre) / self.log_unit

    def log_jacobian(self, y: Array) -> Array:
        is_impossible = (y == self.low) & (self.low not in self.piled)
        return np.where(is_impossible, -np.inf, super().log_jacobian(y))

    @cached_property
    def _ends(self) -> tuple[float, float]:
        floor, high = super()._ends
        return floor if self.low in self.piled else -math.inf, high

    @cached_property
    def _reachable_piles(self) -> list[float]:
        return [pile for pile in self.piles if pile > self._ends[0]]

    def _logs(self, y: Array) -> Array:
        return _shrink((y - self.low) / self.knee)

    def _unclipped(self, encoded: Array) -> Array:
        return self.low + self.knee * grow(encoded * self.log_unit + self.log_centre)

    def _log_slope(self, y: Array) -> Array:
        return -self._logs(y).clip(max=0) - np.log(self.knee * self.log_unit)

    def _distribution(self, loc: Tensor, scale: Tensor) -> LogNormal:
        knee = -self.log_centre / self.log_unit
        return LogNormal(loc, scale, *self._ends, knee, self.log_unit)

    def _predictive(
        self, log_weights: Tensor, loc: Tensor, scale: Tensor
    ) -> PredictiveMixture:
        components = self._components(loc, scale)
        centre, unit = (self.centre - self.low) / self.knee, self.unit / self.knee
        return PredictiveMixture(log_weights, components, centre, unit)


def _shrink(values: Array) -> Array:
    """Undo `grow`."""
    return np.log(values.clip(_AS_GOOD_AS_ZERO, 1)) + (values - 1).clip(min=0)
