"""The likelihood of Antorán (2019): a mean and a noise level for each row."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import softplus

from .._prior import Output
from ._base import NumericLikelihood
from ._distributions import HALF_LOG_2PI, Normal, PredictiveMixture, variance

# In standard deviations of the target. It bounds the gradient on noiseless data.
_MIN_STD = 1e-3
# In training, the loss grows only linearly beyond this many predicted standard
# deviations. Under a squared loss, one such row can make a chain diverge; under
# a flatter one, rare large errors would be ignored rather than raise the variance.
_HUBER_THRESHOLD = 3.0
# Where nearly all targets are exact, the noise shrinks to nothing, and one exception
# would cost millions of nats. This chance bounds that, and adds only `_MIN_STD`.
_SURPRISE = _MIN_STD**2


@dataclass(frozen=True)
class Gaussian(NumericLikelihood):
    """Normal noise, whose level depends on the row."""

    name = "gaussian"

    #: The predicted chance that a row's noise is as wide as the whole target.
    surprise: float = _SURPRISE

    @property
    def outputs(self) -> list[Output]:
        # The noise's prior is tight, or it would explain away whatever is hard to fit.
        return [Output(gain=1.0, extrapolation=0.4), Output(gain=0.2)]

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        mean, std = _split(outputs)
        scores = (mean - targets) / std
        return _huber(scores, scores.clamp(-_HUBER_THRESHOLD, _HUBER_THRESHOLD), std)

    def loss_and_gradient(
        self, outputs: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        mean, std = _split(outputs)
        scores = (mean - targets).div_(std)
        clipped = scores.clamp(-_HUBER_THRESHOLD, _HUBER_THRESHOLD)
        by_raw_std = outputs[..., 1].sigmoid()
        by_raw_std.addcmul_(by_raw_std * clipped, scores, value=-1)
        gradient = torch.stack([clipped / std, by_raw_std.div_(std)], dim=-1)
        return _huber(scores, clipped, std), gradient

    def pool(self, outputs: Tensor) -> PredictiveMixture:
        means, stds = _split(outputs)
        mean, std = means.mean(1), (stds.square().mean(1) + variance(means, 1)).sqrt()
        weights = torch.full_like(mean, self.surprise)
        weights = torch.stack([1 - weights, weights], dim=1)
        normals = Normal(
            torch.stack([mean, mean], dim=1),
            torch.stack([std, (std.square() + 1).sqrt()], dim=1),
        )
        return PredictiveMixture(weights.log(), normals)


def _split(outputs: Tensor) -> tuple[Tensor, Tensor]:
    mean, raw_std = outputs.unbind(-1)
    return mean, softplus(raw_std) + _MIN_STD


def _huber(scores: Tensor, clipped: Tensor, std: Tensor) -> Tensor:
    return std.log().addcmul(clipped, scores.sub(clipped, alpha=0.5)) + HALF_LOG_2PI
