"""The likelihood of scores: whole numbers in a narrow range."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from ..._typing import Array
from .._prior import Output
from ._base import NumericLikelihood, is_whole, standard_units
from ._distributions import PointMass, PredictiveMixture

_MAX_LEVELS = 32
# This many levels beyond either end of the training range remain possible.
_MARGIN = 3
# In levels. At this width, the normal can put nearly all its mass on one level.
_MIN_WIDTH = 0.2
_PEAK, _WIDTH = Output(gain=1.0, extrapolation=0.4), Output(gain=0.2)
_SEEN_LEVEL, _UNSEEN_LEVEL = Output(gain=1.5), Output(gain=1.5, start=-5.0)


@dataclass(frozen=True)
class Score(NumericLikelihood):
    """A softmax over the levels: a discretised normal, with a correction per level.

    The normal shares what is learnt between neighbouring levels. The corrections allow
    any shape, such as that of ratings, which crowd at both ends.
    """

    name = "score"

    #: The lowest level that is modelled.
    first: float
    #: For each level from the first, whether training saw it.
    seen: list[bool]

    @classmethod
    def fit(cls, y: Array) -> Self:
        low, high = y.min(), y.max()
        if not is_whole(y) or high - low >= _MAX_LEVELS:
            raise ValueError(
                "likelihood='score' needs whole numbers that span at most "
                f"{_MAX_LEVELS} levels. Use likelihood='auto'."
            )
        first = max(low - _MARGIN, 0 if low >= 0 else -np.inf)
        seen = np.isin(np.arange(first, high + _MARGIN + 1), y)
        centre, unit = standard_units(y)
        return cls(centre, unit if high > low else 1.0, float(first), seen.tolist())

    @property
    def outputs(self) -> list[Output]:
        levels = [_SEEN_LEVEL if is_seen else _UNSEEN_LEVEL for is_seen in self.seen]
        return [_PEAK, _WIDTH, *levels]

    def encode(self, y: Array) -> Array:
        return y - self.first

    def decode(self, encoded: Array) -> Array:
        return encoded + self.first

    def log_jacobian(self, y: Array) -> Array:
        return np.zeros(len(y))

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        log_probs = self._log_probs(outputs)[0]
        chosen = targets.long().expand(outputs.shape[:-1]).unsqueeze(-2)
        return -log_probs.gather(-2, chosen).squeeze(-2)

    def loss_and_gradient(
        self, outputs: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        log_probs, scores, width = self._log_probs(outputs)
        chosen = targets.long().unsqueeze(-2)
        own = log_probs.gather(-2, chosen)
        # Clamped, since improbable levels would give slow denormals.
        by_level = log_probs.clamp_min_(-30).exp_().scatter_(-2, chosen, own.expm1())
        by_score = (by_level * scores).mul_(self.unit / width)
        by_raw_width = outputs.mT[..., 1:2, :].sigmoid()
        by_width = (by_score * scores).sum(-2, keepdim=True) * by_raw_width
        gradients = [by_score.sum(-2, keepdim=True), by_width, by_level]
        return -own.squeeze(-2), torch.cat(gradients, dim=-2).mT

    def pool(self, outputs: Tensor) -> PredictiveMixture:
        _, n_draws, n_rows, _ = outputs.shape
        log_probs = self._log_probs(outputs)[0].logsumexp(1) - math.log(n_draws)
        levels = PointMass(self._levels(outputs).expand(1, -1, n_rows))
        return PredictiveMixture(log_probs, levels, self.centre - self.first, self.unit)

    def _levels(self, like: Tensor) -> Tensor:
        levels = torch.arange(len(self.seen), dtype=like.dtype, device=like.device)
        return levels[:, None]

    def _log_probs(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return (..., levels, n), the levels' standard scores, and the width."""
        by_output = outputs.mT.contiguous()
        loc, raw_width, corrections = by_output.tensor_split([1, 2], dim=-2)
        width = softplus(raw_width) * self.unit + _MIN_WIDTH
        peak = loc * self.unit + (self.centre - self.first)
        scores = (self._levels(outputs) - peak) / width
        logits = corrections.addcmul(scores, scores, value=-0.5)
        return logits.log_softmax(-2), scores, width
