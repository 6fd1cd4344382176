"""The likelihood of classes."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from .._prior import Output
from ._base import Likelihood

# Strays must outgrow the logits, which are often largest far from the data.
_LOGIT = Output(gain=0.3, strays=4.0)


@dataclass(frozen=True)
class ClassProbabilities:
    """Each network's log-probabilities, (networks, n, classes)."""

    log_probs: Tensor

    def location(self) -> Tensor:
        return self._mixed

    def uncertainty(self) -> Tensor:
        total, aleatoric = _entropy(self._mixed), self._entropies.mean(0)
        return torch.stack([total, aleatoric, (total - aleatoric).clamp_min(0)], dim=1)

    def by_sample(self) -> Tensor:
        total, own = -(self.log_probs.exp() * self._mixed).sum(-1), self._entropies
        return torch.stack([total, own, total - own], dim=-1)

    @cached_property
    def _mixed(self) -> Tensor:
        return _log_mean_exp(self.log_probs, 0).clamp_max(0)

    @cached_property
    def _entropies(self) -> Tensor:
        return _entropy(self.log_probs)

    def log_prob(self, targets: Tensor) -> Tensor:
        return self.location().gather(1, targets[:, None])[:, 0]


@dataclass(frozen=True)
class Categorical(Likelihood[ClassProbabilities]):
    """A softmax over the classes."""

    n_classes: int

    @property
    def outputs(self) -> list[Output]:
        return [_LOGIT] * self.n_classes

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        chosen = targets.expand(outputs.shape[:-1]).unsqueeze(-1)
        return -outputs.log_softmax(-1).gather(-1, chosen).squeeze(-1)

    def loss_and_slope(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        # Softmax is far quicker along a middle axis than along a short last one.
        log_probs, chosen = outputs.mT.log_softmax(1), targets.unsqueeze(1)
        own = log_probs.gather(1, chosen)
        return -own.squeeze(1), log_probs.exp().scatter_(1, chosen, own.expm1()).mT

    def pool(self, outputs: Tensor) -> ClassProbabilities:
        log_probs = outputs.mT.contiguous().log_softmax(-2).mT
        return ClassProbabilities(_log_mean_exp(log_probs, 1))

    def prediction(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return torch.exp(-self.loss(outputs, targets))


def _entropy(log_probs: Tensor) -> Tensor:
    return -(log_probs.exp() * log_probs).sum(-1)


def _log_mean_exp(values: Tensor, dim: int) -> Tensor:
    if values.shape[dim] == 1:
        return values.squeeze(dim)
    return values.logsumexp(dim) - math.log(values.shape[dim])
