"""The likelihood of a row with mixed columns, given a decoder's outputs."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import softplus

from .._table import Layout
from .._training import normal_like

# In standard deviations. Repeated values would otherwise drive a variance to zero.
_MIN_STD = 0.1
_MIN_LATENT_STD = 1e-3
_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


class Normal(NamedTuple):
    """Independent Gaussians. Unlike torch's, they draw from a private generator."""

    mean: Tensor
    std: Tensor

    @classmethod
    def standard(cls, like: Tensor) -> Self:
        return cls(like.new_zeros(()), like.new_ones(()))

    @classmethod
    def of_codes(cls, outputs: Tensor) -> Self:
        """Split outputs into means and, through a softplus, standard deviations."""
        mean, raw_std = outputs.chunk(2, dim=-1)
        return cls(mean, softplus(raw_std) + _MIN_LATENT_STD)

    def log_prob(self, values: Tensor) -> Tensor:
        scores = (values - self.mean) / self.std
        return -0.5 * scores.square() - self.std.log() - _HALF_LOG_2PI

    def sample(self, generator: torch.Generator) -> Tensor:
        return self.mean + self.std * normal_like(self.mean, generator)

    def divergence(self) -> Tensor:
        """Return the KL divergence of each row from the standard normal."""
        squares = self.mean.square() + self.std.square()
        return (0.5 * (squares - 1) - self.std.log()).sum(-1)


def add_gumbel_noise(logits: Tensor, generator: torch.Generator) -> Tensor:
    """Add Gumbel noise, after which the largest is a draw from the softmax."""
    uniforms = torch.empty_like(logits).uniform_(generator=generator)
    return logits - (-uniforms.log()).log()


@dataclass(frozen=True)
class RowLikelihood:
    """Independent Gaussian numbers, categorical labels and Bernoulli pixels."""

    layout: Layout
    #: Of every standardised number, or None if the decoder gives each its own.
    variance: float | None

    @property
    def n_outputs(self) -> int:
        """How many numbers the decoder must give."""
        return self.layout.width * (2 if self._has_stds else 1)

    @property
    def _has_stds(self) -> bool:
        return self.variance is None and self.layout.has_measurements

    def locations(self, outputs: Tensor) -> Tensor:
        """Return the means of the numbers and the logits of the categories."""
        layout, raw = self.layout, outputs[..., : self.layout.width]
        if layout.image_shape is None:
            return raw
        intensities = layout.black + (layout.white - layout.black) * raw.sigmoid()
        return intensities.where(layout.pixels, raw)

    def numbers(self, outputs: Tensor) -> Normal:
        """Return the distribution of the numeric entries."""
        if not self._has_stds:
            std = outputs.new_full((), math.sqrt(self.variance or 1))
            return Normal(self.locations(outputs), std)
        raw_std = outputs[..., self.layout.width :]
        return Normal(self.locations(outputs), softplus(raw_std) + _MIN_STD)

    def log_prob(
        self, outputs: Tensor, rows: Tensor, *, balanced: bool = False
    ) -> Tensor:
        """Return the log-likelihood of each row's known cells.

        With ``balanced``, categories and pixels gain as much weight as numbers do from
        a small fixed variance. Or they would be reconstructed no better for it.
        """
        layout, known_rows = self.layout, rows.nan_to_num()
        weight = 1 / (self.variance or 1) if balanced else 1
        entries = raw = outputs[..., : layout.width]
        if layout.has_measurements:
            entries = self.numbers(outputs).log_prob(known_rows)
        if layout.has_categories:
            labels = layout.log_softmax(raw) * known_rows
            entries = torch.where(layout.categorical, weight * labels, entries)
        if layout.image_shape is not None:
            intensities = (known_rows - layout.black) / (layout.white - layout.black)
            pixels = intensities.clamp(0, 1) * raw - softplus(raw)
            entries = torch.where(layout.pixels, weight * pixels, entries)
        return entries.masked_fill(rows.isnan() | layout.constant, 0).sum(-1)

    def sample(self, outputs: Tensor, generator: torch.Generator) -> Tensor:
        """Draw rows, in which the drawn level of a category has the highest score.

        A pixel gets its probability, as a shade of grey, rather than a draw.
        """
        locations = self.locations(outputs)
        labels = add_gumbel_noise(locations, generator)
        numbers = locations.where(
            self.layout.pixels, self.numbers(outputs).sample(generator)
        )
        return torch.where(self.layout.categorical, labels, numbers)

    def sample_with(self, outputs: Tensor, uniforms: Tensor) -> Tensor:
        """`sample`, by transforming a given uniform number for each entry."""
        mean, std = self.numbers(outputs)
        numbers = mean.where(
            self.layout.pixels, mean + std * torch.special.ndtri(uniforms)
        )
        return torch.where(
            self.layout.categorical, mean - (-uniforms.log()).log(), numbers
        )
