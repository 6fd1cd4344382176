"""The likelihood of classes."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..._task import Members
from .._prior import Output
from ._base import Likelihood

# The extrapolation must outgrow the logits, which are often largest far from the data.
_LOGIT = Output(gain=0.3, extrapolation=4.0)


@dataclass(frozen=True)
class ClassProbabilities:
    """Each network's log-probabilities, (networks, n, classes)."""

    log_probs: Tensor

    @property
    def members(self) -> Members:
        return Members(self.log_probs)

    def log_proba(self) -> Tensor:
        """Return the log-probabilities of the mixture, (n, classes)."""
        return _log_mean_exp(self.log_probs, 0).clamp_max(0)

    def log_prob(self, targets: Tensor) -> Tensor:
        return self.log_proba().gather(1, targets[:, None])[:, 0]


@dataclass(frozen=True)
class Categorical(Likelihood[ClassProbabilities]):
    """A softmax over the classes."""

    has_bounded_gradient = True
    # The loss can rest on a plateau, before the layers find a sharp rule.
    tolerance = 0.35

    n_classes: int

    @property
    def outputs(self) -> list[Output]:
        return [_LOGIT] * self.n_classes

    @property
    def n_located(self) -> int:
        return self.n_classes

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        chosen = targets.expand(outputs.shape[:-1]).unsqueeze(-1)
        return -outputs.log_softmax(-1).gather(-1, chosen).squeeze(-1)

    def loss_and_gradient(
        self, outputs: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        # Softmax is far quicker along a middle axis than along a short last one.
        log_probs, chosen = outputs.mT.log_softmax(1), targets.unsqueeze(1)
        own = log_probs.gather(1, chosen)
        return -own.squeeze(1), log_probs.exp().scatter_(1, chosen, own.expm1()).mT

    def pool(self, outputs: Tensor) -> ClassProbabilities:
        log_probs = outputs.mT.contiguous().log_softmax(-2).mT
        return ClassProbabilities(_log_mean_exp(log_probs, 1))

    def prediction(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return torch.exp(-self.loss(outputs, targets))


def _log_mean_exp(values: Tensor, dim: int) -> Tensor:
    if values.shape[dim] == 1:
        return values.squeeze(dim)
    return values.logsumexp(dim) - math.log(values.shape[dim])
