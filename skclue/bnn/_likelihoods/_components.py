"""How a network's outputs place the components of a mixture.

Two outputs give a common location ``m`` and a common scale ``s``. Each component has
three more: a shift, a width and a logit::

    loc = m + s * shift
    scale = s * softplus(width)

So the mixture starts out as one mode with heavy tails, and splits only where the data
asks for it. A component that is not needed stays near the others, where it hardly
adds to the variance.

A *point mass* is a value at the end of the target's range that many rows take exactly,
such as zero or a cap. It is a component with nothing but a logit.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from .._prior import Output
from ._base import NumericLikelihood
from ._distributions import Distribution, PredictiveMixture

_LOCATION = Output(gain=1.0, extrapolation=0.4)
# The noise's prior is tight, or it would explain away whatever is hard to fit.
_SCALE = Output(gain=0.2)
_SHIFT, _WIDTH = Output(gain=0.2, bias_std=1.0), Output(gain=0.1, bias_std=1.0)
_LOGIT, _POINT_MASS = Output(gain=0.2), Output(gain=0.3, start=-1.0, extrapolation=0.4)
# The kernel width around an imputed draw, over the distance to its second neighbour.
_BANDWIDTH = 0.75
# The logarithm of zero, but with finite gradients.
_LOG_ZERO = -1e30

# The radius of the main mode, in standard deviations of the noise.
_RADIUS = 8.0
# The least factor, and the ratio of scores above which nothing is corrected. A ratio
# that mild only reflects that training rows are fitted better than new ones, whose
# intervals would be too narrow.
_MIN_SHARPNESS, _MAX_SCORE_RATIO = 0.3, 0.75
# `sharpen` spares the edges of the mode, so its middle must narrow a little more.
_RATIO_EXPONENT = 1.3
_MIN_MAIN_WEIGHT = 0.7
_MIN_ROWS, _MIN_SAMPLES_PER_CHAIN = 50, 10
_STD_PER_MEDIAN_DEVIATION = 1.4826


@dataclass(frozen=True)
class ComponentLikelihood(NumericLikelihood):
    """A mixture. Its tensors have the shape (..., components, n)."""

    n_components: ClassVar[int]

    #: The least scale. Any narrower, and a component could collapse on a repeated
    #: value.
    min_scale: float
    #: The lowest and highest location that the training targets call for.
    least: float
    most: float
    #: The factor by which the main mode of the networks' mixture is narrowed; see
    #: `sharpen`.
    sharpness: float = field(default=1.0, kw_only=True)

    @property
    @abstractmethod
    def point_masses(self) -> list[float]:
        """The encoded values that have a probability of their own."""

    @abstractmethod
    def _distribution(self, loc: Tensor, scale: Tensor) -> Distribution:
        """Return the components."""

    @abstractmethod
    def _predictive(
        self, log_weights: Tensor, loc: Tensor, scale: Tensor
    ) -> PredictiveMixture:
        """Return the mixture of the components and the point masses."""

    @abstractmethod
    def _log_prob_and_gradients(
        self, loc: Tensor, scale: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return each component's log-likelihood, and its loc and scale gradients."""

    @property
    def outputs(self) -> list[Output]:
        ranks = range(self.n_components)
        return [
            _LOCATION,
            *(_SHIFT for _ in ranks),
            _SCALE,
            # Each component starts wider and rarer than the one before.
            *(_WIDTH._replace(start=k) for k in ranks),
            *(_LOGIT._replace(start=-k) for k in ranks),
            *(_POINT_MASS for _ in self.point_masses),
        ]

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        log_weights, loc, scale = self._parameters(outputs)
        targets = targets.unsqueeze(-2)
        log_probs = self._distribution(loc, scale).log_prob(targets)
        return -(log_weights + self._with_masses(log_probs, targets)).logsumexp(-2)

    def loss_and_gradient(
        self, outputs: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        m, shifts, raw_scales, logits = self._split(outputs)
        s, widths = softplus(raw_scales).tensor_split([1], dim=-2)
        loc, scale = m.addcmul(s, shifts), (s * widths).add_(self.min_scale)
        targets = targets.unsqueeze(-2)
        log_probs, by_loc, by_scale = self._log_prob_and_gradients(loc, scale, targets)
        log_weights = logits.log_softmax(-2)
        joint = self._with_masses(log_probs, targets).add_(log_weights)
        # Each component's posterior probability. Clamped, to avoid slow denormals.
        top = joint.amax(-2, keepdim=True)
        responsibilities = joint.sub_(top).clamp_min_(-30).exp_()
        total = responsibilities.sum(-2, keepdim=True)
        by_log_prob = responsibilities.div_(total)[..., : self.n_components, :].neg()

        # The chain rule, in the order of the outputs.
        by_loc.mul_(by_log_prob)
        by_scale.mul_(by_log_prob)
        by_s = (by_loc * shifts).addcmul_(by_scale, widths).sum(-2, keepdim=True)
        grads = [
            by_loc.sum(-2, keepdim=True),
            by_loc * s,
            torch.cat([by_s, by_scale * s], dim=-2).mul_(raw_scales.sigmoid()),
            log_weights.exp_().sub_(responsibilities),
        ]
        return total.log_().add_(top).neg_().squeeze(-2), torch.cat(grads, dim=-2).mT

    def pool(self, outputs: Tensor) -> PredictiveMixture:
        log_weights, loc, scale = self._parameters(outputs)
        loc, scale = self._limit_extrapolation(outputs[..., None, :, 0], loc, scale)
        if self.sharpness < 1:
            loc, scale = sharpen(log_weights, loc, scale, self.sharpness)
            scale = scale.clamp_min(self.min_scale)
        if (n_draws := outputs.shape[1]) > 1:
            # Smooth over the imputed draws, or low noise would give a row of spikes.
            scale = scale.hypot(_BANDWIDTH * _spacing(loc))
        # A point mass is the same for all draws, so its weights are added up.
        smooth, at_masses = (log_weights - math.log(n_draws)).tensor_split(
            [self.n_components], dim=2
        )
        log_weights = torch.cat([smooth.flatten(1, 2), at_masses.logsumexp(1)], dim=1)
        return self._predictive(log_weights, loc.flatten(1, 2), scale.flatten(1, 2))

    def _split(self, outputs: Tensor) -> list[Tensor]:
        """Return the location, the shifts, the raw scale and widths, and the logits."""
        k = self.n_components
        return [*outputs.mT.contiguous().tensor_split([1, 1 + k, 2 + 2 * k], dim=-2)]

    def _parameters(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the log-weights, the locations and the scales."""
        m, shifts, raw_scales, logits = self._split(outputs)
        s, widths = softplus(raw_scales).tensor_split([1], dim=-2)
        return logits.log_softmax(-2), m + s * shifts, s * widths + self.min_scale

    def _limit_extrapolation(
        self, m: Tensor, loc: Tensor, scale: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Let only the common location go far beyond the training targets, and slowly.

        Shifts and widths are products of outputs, and explode on unfamiliar rows.
        """
        low, high = m.clamp_max(self.least - 1), m.clamp_min(self.most + 1)
        widest = max(1, (self.most - self.least) / 3)
        beyond = m - m.clamp(self.least, self.most)
        damped = widest * (beyond / widest).asinh()
        return loc.clamp(low, high) + (damped - beyond), scale.clamp_max(widest)

    def _with_masses(self, log_probs: Tensor, targets: Tensor) -> Tensor:
        """Append each point mass's log-likelihood to those of the components."""
        if not self.point_masses:
            return log_probs
        shape = *log_probs.shape[:-2], 1, -1
        at_masses = [
            (targets != mass).to(log_probs) * _LOG_ZERO for mass in self.point_masses
        ]
        return torch.cat([log_probs, *(p.expand(shape) for p in at_masses)], dim=-2)


def append(tensor: Tensor, values: list[float]) -> Tensor:
    """Add components that have the same value for all networks and rows."""
    for value in values:
        tensor = pad(tensor, (0, 0, 0, 1), value=value)
    return tensor


def _spacing(loc: Tensor) -> Tensor:
    """Return how far each draw lies from its second nearest, (1, draws, 1, n)."""
    centres = loc.mean((0, 2))
    distances = (centres[:, None] - centres).abs()
    second = distances.kthvalue(min(3, len(centres)), dim=1).values
    return second[None, :, None]


def measure_sharpness(
    log_weights: Tensor, loc: Tensor, scale: Tensor, targets: Tensor, n_chains: int
) -> float:
    """Return the factor by which to narrow the mixture; 1 leaves it as it is.

    It compares the median absolute z-score of the targets under all chains with that
    under one.

    Where there is little noise, each chain learns its own small errors as noise. Those
    errors cancel between chains, and yet their mixture counts them twice: as noise, and
    as disagreement. Tensors have the shape (networks, ..., components, n).
    """
    # Between two modes of like weight, the networks differ on which is the main one.
    weights = log_weights[:, : loc.shape[1]].softmax(1).amax(1)
    rows = weights.median(0).values > _MIN_MAIN_WEIGHT
    log_weights, loc, scale, targets = (
        t[..., rows] for t in (log_weights, loc, scale, targets)
    )
    if (
        rows.double().mean() < 0.5
        or len(targets) < _MIN_ROWS
        or len(loc) < _MIN_SAMPLES_PER_CHAIN * n_chains
    ):
        return 1.0

    def typical_score(loc: Tensor, scale: Tensor) -> float:
        middle = loc.median(0).values
        spread = (loc - middle).abs().median(0).values * _STD_PER_MEDIAN_DEVIATION
        errors = (targets - middle) / scale.median(0).values.hypot(spread)
        return float(errors.abs().median())

    loc, scale = _main_components(log_weights, loc, scale)
    alone = [
        typical_score(loc[k::n_chains], scale[k::n_chains]) for k in range(n_chains)
    ]
    together, alone_on_average = typical_score(loc, scale), sum(alone) / n_chains
    if together >= _MAX_SCORE_RATIO * alone_on_average:
        return 1.0
    return max((together / alone_on_average) ** _RATIO_EXPONENT, _MIN_SHARPNESS)


def sharpen(
    log_weights: Tensor, loc: Tensor, scale: Tensor, sharpness: float
) -> tuple[Tensor, Tensor]:
    """Pull the components of the main mode towards its middle, and narrow them.

    Other modes, wide tails, and networks that disagree by far more than their noise
    are left alone.
    """
    middle, noise = (
        t.median(0).values for t in _main_components(log_weights, loc, scale)
    )
    remoteness = ((loc - middle).square() + scale.square()) / (_RADIUS * noise).square()
    factor = 1 - (1 - sharpness) * torch.exp(-remoteness / 2)
    return middle + factor * (loc - middle), factor * scale


def _main_components(
    log_weights: Tensor, loc: Tensor, scale: Tensor
) -> tuple[Tensor, Tensor]:
    # The point masses' weights come last.
    heaviest = log_weights[..., : loc.shape[-2], :].max(-2, keepdim=True).indices
    return loc.gather(-2, heaviest), scale.gather(-2, heaviest)
