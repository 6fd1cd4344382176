"""The likelihood of amounts: a mixture of normals on a log scale."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from torch import Tensor

from ..._typing import Array
from ._base import find_limits, standard_units
from ._distributions import LogNormal, PredictiveMixture, exp_linear
from ._mixture import NormalMixture, scale_and_location_bounds

# Where the log scale turns linear, as a share of the training range.
_LINEAR_ABOVE = 1 / 3
# Stands for zero on the log scale, relative to the value at which that turns linear.
_MIN_LOG_ARGUMENT = 1e-30


@dataclass(frozen=True)
class Amount(NormalMixture):
    """Three log-normals, for what is positive and skewed, and perhaps often zero.

    If many targets lie on a floor, such as a minimum charge, that stands for zero.
    """

    name = "amount"

    #: The distance above the floor at which the log scale turns linear.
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
        knee = float(_LINEAR_ABOVE * (y.max() - low))
        logs = _log_linear((y[y > low] - low) / knee)
        centre, unit = standard_units(logs)
        encoded = (logs - centre) / unit
        top = float(encoded.max()) if high in piled else math.inf
        sizes = scale_and_location_bounds(encoded, -math.inf, top)
        return cls(*standard_units(y), *sizes, low, high, piled, knee, centre, unit)

    def encode(self, y: Array) -> Array:
        return (self._logs(y) - self.log_centre) / self.log_unit

    def log_jacobian(self, y: Array) -> Array:
        is_impossible = (y == self.low) & (self.low not in self.piled)
        return np.where(is_impossible, -np.inf, super().log_jacobian(y))

    @cached_property
    def _encoded_limits(self) -> tuple[float, float]:
        floor, high = super()._encoded_limits
        return floor if self.low in self.piled else -math.inf, high

    @cached_property
    def _censoring_limits(self) -> list[float]:
        return [mass for mass in self.point_masses if mass > self._encoded_limits[0]]

    def _logs(self, y: Array) -> Array:
        return _log_linear((y - self.low) / self.knee)

    def _decode_unclipped(self, encoded: Array) -> Array:
        return self.low + self.knee * exp_linear(
            encoded * self.log_unit + self.log_centre
        )

    def _log_derivative(self, y: Array) -> Array:
        return -self._logs(y).clip(max=0) - np.log(self.knee * self.log_unit)

    def _distribution(self, loc: Tensor, scale: Tensor) -> LogNormal:
        knee = -self.log_centre / self.log_unit
        return LogNormal(loc, scale, *self._encoded_limits, knee, self.log_unit)

    def _predictive(
        self, log_weights: Tensor, loc: Tensor, scale: Tensor
    ) -> PredictiveMixture:
        components = self._components(loc, scale)
        centre, unit = (self.centre - self.low) / self.knee, self.unit / self.knee
        return PredictiveMixture(log_weights, components, centre, unit)


def _log_linear(values: Array) -> Array:
    """Undo `exp_linear`."""
    return np.log(values.clip(_MIN_LOG_ARGUMENT, 1)) + (values - 1).clip(min=0)
