"""Turn complete, encoded rows into what a network reads.

A number enters in two ways. One is smooth: linear in the bulk of its column, and
logarithmic in the tails. The other is a few ramps, with which a small network can
follow thresholds and spikes. Categories and pixels enter as they are.
"""

import copy
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from .._typing import Array, State
from ._ramps import place_ramps

# Where the smooth input turns logarithmic, in median deviations: 3 standard ones.
_KNEE = 4.5
# The most that a rare flag or a long tail may reach, in place of its standard score.
_MAX_INPUT = 6.0
# How far beyond the training range, in logarithms, the smooth input goes on.
_REACH = 1.0
# In knees: the width over which a ramp is blurred.
_BLUR = 0.085
_ON_A_KNOT = 1e-9
# The least radius of a hole, in standard deviations and in the column's usual radii.
_MIN_HOLE, _HOLE_RATIO, _MIN_VALUES_BESIDE_A_HOLE = 0.15, 15, 8
_HOLE_WEIGHT = 2.0


class Features:
    """The inputs of a network, and how far rows lie beyond those of training."""

    def __init__(self, state: State, device: torch.device) -> None:
        #: The positions of the numbers, and those of each ramp's number.
        self.entries, self.sources, smooth, holes, ramps = (
            torch.tensor(state[name], device=device)
            for name in ("entries", "sources", "smooth", "holes", "ramps")
        )
        self.median, self.knee, self.least, self.most, self.centre, self.scale = smooth
        self.hole_middles, self.hole_radii = holes
        self.starts, self.lengths, self.means, self.heights = ramps
        self._blur: Tensor | None = None

    def __call__(self, rows: Tensor) -> Tensor:
        """Map (..., entries) to (..., entries + ramps)."""
        return self._inputs(rows, self._compress(rows.index_select(-1, self.entries)))

    def with_novelty(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Also return the squared distance beyond the training range, or into holes."""
        numbers = rows.index_select(-1, self.entries)
        compressed = self._compress(numbers)
        beyond = (compressed - compressed.clamp(self.least, self.most)).abs()
        within = self.hole_radii - (numbers - self.hole_middles).abs()
        novelty = (beyond + _HOLE_WEIGHT * within.relu()).square().sum(-1)
        return self._inputs(rows, compressed), novelty

    def single(self) -> Self:
        """Return a copy in single precision."""
        features = copy.copy(self)
        for name, tensor in vars(self).items():
            if tensor is not None and tensor.is_floating_point():
                setattr(features, name, tensor.float())
        return features

    def blurred(self) -> Self:
        """Round off the ramps, so that steps have slopes and wiggles earn nothing."""
        features = copy.copy(self)
        owners = torch.searchsorted(self.entries, self.sources)
        features._blur = _BLUR * self.knee[owners]
        return features

    def _inputs(self, rows: Tensor, compressed: Tensor) -> Tensor:
        smooth = compressed.clamp(self.least - _REACH, self.most + _REACH)
        inputs = rows.index_copy(-1, self.entries, (smooth - self.centre) / self.scale)
        ramps = self._rises(rows.index_select(-1, self.sources) - self.starts)
        return torch.cat([inputs, (ramps - self.means) * self.heights], dim=-1)

    def _rises(self, beyond: Tensor) -> Tensor:
        """Return how far up each ramp a cell is, given how far beyond its start."""
        if (blur := self._blur) is not None:
            hills = softplus(beyond / blur) - softplus((beyond - self.lengths) / blur)
            return hills * (blur / self.lengths)
        rises = beyond / self.lengths
        if not rises.requires_grad:
            return rises.clamp(0, 1)
        # Many cells lie on a knot, where the slope is the mean of those on both sides.
        both = (rises - _ON_A_KNOT).clamp(0, 1) + (rises + _ON_A_KNOT).clamp(0, 1)
        return rises.detach().clamp(0, 1) + (both - both.detach()) / 2

    def _compress(self, numbers: Tensor) -> Tensor:
        return ((numbers - self.median) / self.knee).asinh()


def fit_features(rows: Array, entries: Array, signal: Array | None = None) -> State:
    """Return the state of the `Features` of training rows, which may have gaps.

    ``entries`` are the positions of the numbers, and ``signal`` has a column for each
    aspect of the target in which to look for steps, if any are wanted.
    """
    smooth, inputs = np.empty((6, len(entries))), rows.copy()
    for k, column in enumerate(rows.T[entries]):
        median = np.nanmedian(column)
        deviations = np.abs(column - median)
        # Without the rows at the median, which may be nearly all of them.
        knee = _KNEE * np.median(deviations[deviations > 0])
        values = np.arcsinh((column - median) / knee)
        least, most, centre = np.nanmin(values), np.nanmax(values), np.nanmean(values)
        scale = max(np.nanstd(values), max(most - centre, centre - least) / _MAX_INPUT)
        smooth[:, k] = median, knee, least, most, centre, scale
        inputs[:, entries[k]] = (values - centre) / scale
    sources, ramps = place_ramps(rows, entries, np.nan_to_num(inputs), signal)
    holes = np.array([_hole(column) for column in rows.T[entries]]).reshape(-1, 2).T
    tables = {"smooth": smooth, "holes": holes.copy(), "ramps": ramps}
    return {"entries": entries, "sources": sources, **tables}


def _hole(column: Array) -> tuple[float, float]:
    """Return the middle and radius of a wide stretch between two groups of values.

    One ramp spans it, along which all networks would agree on a straight line.
    """
    values = np.unique(column[~np.isnan(column)])
    # Neither the steps of a coarse column nor the leaps of a tail are holes.
    side = max(_MIN_VALUES_BESIDE_A_HOLE, len(values) // 10)
    inner = values[side - 1 : len(values) - side + 1]
    if len(inner) < 2:
        return 0.0, 0.0
    radii = np.diff(inner) / 2
    widest = radii.argmax()
    is_hole = radii[widest] > max(_MIN_HOLE, _HOLE_RATIO * np.median(radii))
    return (inner[widest] + radii[widest], radii[widest]) if is_hole else (0.0, 0.0)
