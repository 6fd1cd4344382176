"""How unsure a regressor usually is, given what it predicts."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from .._typing import Array

# Narrow at the ends, where a search would otherwise find the curve flat.
_EDGES = [0.01, 0.03, 0.07, 0.15, 0.3, 0.5, 0.7, 0.85, 0.93, 0.97, 0.99]
_MIN_ROWS = 8


@dataclass(frozen=True)
class UsualUncertainty:
    """The mean log-uncertainty, as a piecewise linear function of the prediction."""

    knots: Tensor
    heights: Tensor

    @classmethod
    def fit(cls, raw: Array, uncertainty: Array, device: torch.device) -> Self:
        """Learn it from training rows."""
        order, n_rows = raw[:, 0].argsort(kind="stable"), len(raw)
        logs = np.log(uncertainty.clip(min=np.finfo(float).eps))
        cuts = np.unique(np.multiply(_EDGES, n_rows // _MIN_ROWS).round() * _MIN_ROWS)
        groups = np.split(order, cuts[cuts > 0].astype(int))
        points = [(raw[g].mean(), logs[g].mean()) for g in groups if len(g)]
        return cls(*torch.tensor(points, device=device).T)

    def log(self, raw: Tensor) -> Tensor:
        """Return the logarithm of the usual uncertainty at raw predictions."""
        runs = self.knots.diff().clamp_min(1e-12)
        ramps = ((raw - self.knots[:-1]) / runs).clamp(0, 1)
        return self.heights[0] + (ramps * self.heights.diff()).sum(-1)
