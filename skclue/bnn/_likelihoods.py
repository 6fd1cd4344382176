"""What a network's outputs mean: all that sets regression apart from classification.

Each class scores outputs in training, and an instance is the posterior predictive
distribution of some rows: an equal mixture over the posterior samples. The
decomposition of its uncertainty follows Antorán (2019), section 2.2.1.
"""

import math
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from .._typing import Array

# In standard deviations of the target. It bounds the gradient on noiseless data.
_MIN_STD = 1e-3
# In training, the loss grows only linearly beyond this many predicted standard
# deviations. Under a squared loss, one such row can throw a chain out for good; under
# a flatter one, rare large errors would be ignored rather than raise the variance.
_TAIL = 3.0
# The prior's gains. A free noise level would explain away whatever is hard to fit.
_MEAN_GAIN, _STD_GAIN, _LOGIT_GAIN = 1.0, 0.2, 0.3
_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
_BISECTIONS = 50


class Likelihood(Protocol):
    """A family of distributions over the target."""

    @staticmethod
    def loss(outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the negative log-likelihood of each output, (networks, n)."""

    @staticmethod
    def loss_and_slope(outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Return `loss`, and its gradient with respect to the outputs."""

    @staticmethod
    def prediction(outputs: Tensor, targets: Tensor) -> Tensor:
        """Return one number per network and row, by which to compare networks."""

    @staticmethod
    def output_gains(n_outputs: int) -> Array:
        """Return how freely each output may vary under the prior."""

    @staticmethod
    def ignorant_loss(n_outputs: int) -> float:
        """Return the mean loss of a model that has learnt nothing."""

    @classmethod
    def pool(cls, outputs: Tensor) -> Self:
        """Make the mixture from outputs of shape (samples, draws, n, outputs).

        The draws are guesses at a row's missing cells. They are merged within each
        sample, so that their spread counts as aleatoric.
        """

    def uncertainty(self) -> Tensor:
        """Return the total, aleatoric and epistemic uncertainty, (n, 3)."""

    def location(self) -> Tensor:
        """Return the mixture's mean, (n, 1), or its log-probabilities, (n, classes)."""

    def log_prob(self, targets: Tensor) -> Tensor:
        """Return the mixture's log-likelihood of each row's target, (n,)."""


@dataclass(frozen=True)
class Gaussian:
    """A mean and a standard deviation per row, of the standardised target."""

    mean: Tensor
    std: Tensor

    @staticmethod
    def _split(outputs: Tensor) -> tuple[Tensor, Tensor]:
        mean, raw_std = outputs.unbind(-1)
        return mean, softplus(raw_std) + _MIN_STD

    @staticmethod
    def loss(outputs: Tensor, targets: Tensor) -> Tensor:
        mean, std = Gaussian._split(outputs)
        scores = (mean - targets) / std
        return Gaussian._huber(scores, scores.clamp(-_TAIL, _TAIL), std)

    @staticmethod
    def loss_and_slope(outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        mean, std = Gaussian._split(outputs)
        scores = (mean - targets).div_(std)
        pull = scores.clamp(-_TAIL, _TAIL)
        widening = outputs[..., 1].sigmoid()
        widening.addcmul_(widening * pull, scores, value=-1)
        slope = torch.stack([pull / std, widening.div_(std)], dim=-1)
        return Gaussian._huber(scores, pull, std), slope

    @staticmethod
    def _huber(scores: Tensor, pull: Tensor, std: Tensor) -> Tensor:
        return std.log().addcmul(pull, scores.sub(pull, alpha=0.5)) + _HALF_LOG_2PI

    @staticmethod
    def prediction(outputs: Tensor, targets: Tensor) -> Tensor:
        return outputs[..., 0]

    @staticmethod
    def output_gains(n_outputs: int) -> Array:
        return np.array([_MEAN_GAIN, _STD_GAIN])

    @staticmethod
    def ignorant_loss(n_outputs: int) -> float:
        return _HALF_LOG_2PI + 0.5

    @classmethod
    def pool(cls, outputs: Tensor) -> Self:
        mean, std = cls._split(outputs)
        return cls(mean.mean(1), (std.square().mean(1) + _variance(mean, 1)).sqrt())

    def location(self) -> Tensor:
        return self.mean.mean(0)[:, None]

    def uncertainty(self) -> Tensor:
        aleatoric, epistemic = self.std.square().mean(0), _variance(self.mean, 0)
        variances = torch.stack([aleatoric + epistemic, aleatoric, epistemic], dim=1)
        # The root has no gradient at zero, where the samples agree exactly.
        return variances.clamp_min(torch.finfo(variances.dtype).tiny).sqrt()

    def log_prob(self, targets: Tensor) -> Tensor:
        squares = ((targets - self.mean) / self.std).square()
        return _log_mean_exp(-squares / 2 - self.std.log(), 0) - _HALF_LOG_2PI

    def quantile(self, probability: float) -> Tensor:
        """Return each row's quantile of the mixture, by bisection."""
        # It lies among the same quantiles of the components.
        own = self.mean + self.std * torch.special.ndtri(
            self.mean.new_tensor(probability)
        )
        low, high = own.aminmax(dim=0)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            mass = torch.special.ndtr((middle - self.mean) / self.std).mean(0)
            below = mass < probability
            low, high = middle.where(below, low), high.where(below, middle)
        return (low + high) / 2


@dataclass(frozen=True)
class Categorical:
    """Log-probabilities of the classes, (samples, n, classes)."""

    log_probs: Tensor

    @staticmethod
    def loss(outputs: Tensor, targets: Tensor) -> Tensor:
        chosen = targets.expand(outputs.shape[:-1]).unsqueeze(-1)
        return -outputs.log_softmax(-1).gather(-1, chosen).squeeze(-1)

    @staticmethod
    def loss_and_slope(outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        # Softmax is far quicker along a middle axis than along a short last one.
        log_probs, chosen = outputs.mT.log_softmax(1), targets.unsqueeze(1)
        own = log_probs.gather(1, chosen)
        return -own.squeeze(1), log_probs.exp().scatter_(1, chosen, own.expm1()).mT

    @staticmethod
    def prediction(outputs: Tensor, targets: Tensor) -> Tensor:
        return torch.exp(-Categorical.loss(outputs, targets))

    @staticmethod
    def output_gains(n_outputs: int) -> Array:
        return np.full(n_outputs, _LOGIT_GAIN)

    @staticmethod
    def ignorant_loss(n_outputs: int) -> float:
        return math.log(n_outputs)

    @classmethod
    def pool(cls, outputs: Tensor) -> Self:
        return cls(_log_mean_exp(outputs.log_softmax(-1), 1))

    def location(self) -> Tensor:
        return _log_mean_exp(self.log_probs, 0).clamp_max(0)

    def uncertainty(self) -> Tensor:
        total, aleatoric = _entropy(self.location()), _entropy(self.log_probs).mean(0)
        return torch.stack([total, aleatoric, (total - aleatoric).clamp_min(0)], dim=1)

    def log_prob(self, targets: Tensor) -> Tensor:
        return self.location().gather(1, targets[:, None])[:, 0]


def _variance(values: Tensor, dim: int) -> Tensor:
    return (values - values.mean(dim, keepdim=True)).square().mean(dim)


def _entropy(log_probs: Tensor) -> Tensor:
    return -(log_probs.exp() * log_probs).sum(-1)


def _log_mean_exp(values: Tensor, dim: int) -> Tensor:
    if values.shape[dim] == 1:
        return values.squeeze(dim)
    return values.logsumexp(dim) - math.log(values.shape[dim])
