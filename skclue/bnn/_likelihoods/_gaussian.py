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
# deviations. Under a squared loss, one such row can throw a chain out for good; under
# a flatter one, rare large errors would be ignored rather than raise the variance.
_TAIL = 3.0


@dataclass(frozen=True)
class Gaussian(NumericLikelihood):
    """Normal noise, whose level depends on the row."""

    name = "gaussian"

    @property
    def outputs(self) -> list[Output]:
        # A free noise level would explain away whatever is hard to fit.
        return [Output(gain=1.0, extrapolation=0.4), Output(gain=0.2)]

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        mean, std = _split(outputs)
        scores = (mean - targets) / std
        return _huber(scores, scores.clamp(-_TAIL, _TAIL), std)

    def loss_and_slope(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        mean, std = _split(outputs)
        scores = (mean - targets).div_(std)
        pull = scores.clamp(-_TAIL, _TAIL)
        widening = outputs[..., 1].sigmoid()
        widening.addcmul_(widening * pull, scores, value=-1)
        slope = torch.stack([pull / std, widening.div_(std)], dim=-1)
        return _huber(scores, pull, std), slope

    def pool(self, outputs: Tensor) -> PredictiveMixture:
        means, stds = _split(outputs)
        mean, std = means.mean(1), (stds.square().mean(1) + variance(means, 1)).sqrt()
        normal = Normal(mean[:, None], std[:, None])
        return PredictiveMixture(torch.zeros_like(normal.loc), normal)


def _split(outputs: Tensor) -> tuple[Tensor, Tensor]:
    mean, raw_std = outputs.unbind(-1)
    return mean, softplus(raw_std) + _MIN_STD


def _huber(scores: Tensor, pull: Tensor, std: Tensor) -> Tensor:
    return std.log().addcmul(pull, scores.sub(pull, alpha=0.5)) + HALF_LOG_2PI
