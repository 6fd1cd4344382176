"""The likelihood of Antorán (2019): a mean and a noise level for each row."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import softplus

from .._prior import Output
from ._base import NumericLikelihood
from ._distributions import HALF_LOG_2PI, Normal
from ._predictive import PredictiveMixture, variance

# In standard deviations of the target. It bounds the gradient on noiseless data.
_MIN_STD = 1e-3
# In training, the loss grows only linearly beyond this many predicted standard
# deviations. Under a squared loss, one such row can make a chain diverge; under
# a flatter one, rare large errors would be ignored rather than raise the variance.
_HUBER_THRESHOLD = 3.0


@dataclass(frozen=True)
class Gaussian(NumericLikelihood):
    """Normal noise, whose level depends on the row."""

    name = "gaussian"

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
        normal = Normal(mean[:, None], std[:, None])
        return PredictiveMixture(torch.zeros_like(normal.loc), normal)


def _split(outputs: Tensor) -> tuple[Tensor, Tensor]:
    mean, raw_std = outputs.unbind(-1)
    return mean, softplus(raw_std) + _MIN_STD


def _huber(scores: Tensor, clipped: Tensor, std: Tensor) -> Tensor:
    return std.log().addcmul(clipped, scores.sub(clipped, alpha=0.5)) + HALF_LOG_2PI
