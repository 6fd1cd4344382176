"""Gains: factors on whole groups of weights, which are sampled along with them.

A weight is a raw weight times the gains of its groups, and each gain is log-normal. So
the data can turn down what it gives no evidence for: a column, its ramps, the hidden
layers beside the linear path, or any change in the noise. This is the non-centred form
of a hierarchical prior (Papaspiliopoulos, Roberts and Sköld, 2007), in which a scale
moves in a few steps as far as it would in a hundred Gibbs sweeps.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from .._typing import Array
from ._features import InputRoles
from ._network import Backpropagation, linear_path, split_layers

# Standard deviations of the log-gains: on the hidden layers' part in the location, on
# all the outputs that describe the noise together, on a column, and on any other group.
_LOCATION_STD, _NOISE_STD, _COLUMN_STD, _STD = 0.6, 1.5, 0.8, 1.0
# And on how fast a column's waves fade with their frequency: its curve's length scale.
_DECAY_STD = 2.0
# Logits are held tighter, or the linear path wins before the layers find sharp rules.
_LOGIT_STD = 0.3
# The linear path's mean log-gains, for plain inputs, ramps and waves.
_PLAIN_MEAN, _RAMP_MEAN, _WAVE_MEAN = -0.5, -3.5, 1.0
# Among few columns, one that seems idle more often has a small effect on a number. That
# shows only once the noise is low, when gains hardly move, so such columns get none.
# With more than the second number, the loadings would be too large.
_FEW_COLUMNS, _MAX_COLUMNS = 8, 256


@dataclass(frozen=True)
class Gains:
    """The prior of the gains, as a linear map from standard normals to logarithms.

    There is a logarithm for each input of the first layer, each output of the last
    layer, and each input of the linear path, in that order.
    """

    #: How many of the first outputs the linear path leads to.
    n_located: int
    means: Array
    #: (standard normals, logarithms)
    loadings: Array

    @classmethod
    def for_inputs(cls, roles: InputRoles, n_outputs: int, n_located: int) -> Self:
        """Group the weights by the roles of their inputs and outputs."""
        n_inputs, is_located = len(roles.columns), np.arange(n_outputs) < n_located
        columns, is_wave = np.unique(roles.columns), roles.pitches > 0

        def on(first: ArrayLike = 0, last: ArrayLike = 0, path: ArrayLike = 0) -> Array:
            parts = (first, n_inputs), (last, n_outputs), (path, n_inputs)
            return np.hstack([np.full(size, part, float) for part, size in parts])

        location_std, column_std = _LOGIT_STD, _COLUMN_STD
        if n_located < n_outputs:
            location_std = _LOCATION_STD
            column_std *= np.log(len(columns) / _FEW_COLUMNS).clip(0, 1)
        groups = [
            location_std * on(last=is_located),
            _NOISE_STD * on(last=~is_located),
            *(_STD * on(last=one) for one in np.eye(n_outputs)[n_located:]),
            _STD * on(path=~is_wave),
            _STD * on(path=roles.is_ramp),
        ]
        for column in columns if len(columns) <= _MAX_COLUMNS else []:
            own = roles.columns == column
            ramps, waves = own & roles.is_ramp, own & is_wave
            decay = own * roles.pitches**2
            groups += [
                column_std * on(first=own),
                column_std * on(first=ramps, path=ramps),
                _STD * on(first=waves, path=waves),
                _DECAY_STD * on(first=decay, path=decay),
            ]
        shared = (
            np.where(roles.is_ramp, _RAMP_MEAN, _PLAIN_MEAN) - np.log(len(columns)) / 2
        )
        means = on(path=np.where(is_wave, _WAVE_MEAN, shared))
        return cls(n_located, means, np.array([g for g in groups if g.any()]))

    def count_extra(self, n_inputs: int) -> int:
        """Return how many numbers follow the layers: the path, then the normals."""
        return n_inputs * self.n_located + len(self.loadings)


class ScaledBackpropagation:
    """`Backpropagation` through raw weights and the gains' standard normals."""

    def __init__(self, gains: Gains, widths: Sequence[int], raw: Tensor) -> None:
        sizes = [raw.shape[1] - len(gains.loadings), len(gains.loadings)]
        self.gradient = torch.zeros_like(raw)
        self._raw, self._normals = raw.detach().split(sizes, dim=1)
        self._by_raw, self._by_normals = self.gradient.split(sizes, dim=1)
        self._means, self._loadings = map(raw.new_tensor, (gains.means, gains.loadings))
        self._weights = self._raw.clone()
        self._network = Backpropagation(widths, self._weights, self._by_raw)

        self._gains = raw.new_empty(len(raw), len(gains.means))
        first, last, path = self._gains.split([widths[0], widths[-1], widths[0]], dim=1)
        self._factors = [first[..., None], last[:, None], path[..., None]]
        self._scaled, self._slopes = (
            _with_gains(flat, widths) for flat in (self._weights, self._by_raw)
        )

    def weights(self) -> Tensor:
        """Return the networks' weights, which the next call overwrites."""
        self._weights.copy_(self._raw)
        torch.addmm(self._means, self._normals, self._loadings, out=self._gains).exp_()
        for weights, factors in zip(self._scaled, self._factors, strict=True):
            weights.mul_(factors)
        return self._weights

    def forward(self, inputs: Tensor) -> Tensor:
        """As `Backpropagation.forward`."""
        self.weights()
        return self._network.forward(inputs)

    def backward(self, slope: Tensor) -> None:
        """As `Backpropagation.backward`."""
        self._network.backward(slope)
        by_logarithms = [
            torch.linalg.vecdot(slopes, weights, dim=dim)
            for slopes, weights, dim in zip(
                self._slopes, self._scaled, (2, 1, 2), strict=True
            )
        ]
        self._by_normals.copy_(torch.cat(by_logarithms, dim=1) @ self._loadings.T)
        for slopes, factors in zip(self._slopes, self._factors, strict=True):
            slopes.mul_(factors)


def _with_gains(flat: Tensor, widths: Sequence[int]) -> list[Tensor]:
    first, *_, last = split_layers(flat, widths)
    return [first.weight, last.weight, linear_path(flat, widths)]
