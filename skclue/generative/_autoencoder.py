"""The base class of the VAE and the VAEAC: encoding, sampling and density estimates."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .._table import Layout
from .._training import normal_like
from .._typing import Array
from ._layers import initial_weights
from ._likelihood import Normal, RowLikelihood, add_gumbel_noise

N_DRAWS = 128
# Held-out rows are masked and encoded at random, so a few are repeated to this many.
_N_HELD_OUT_EVALUATIONS = 2000
# A few outliers would otherwise decide when training stops.
_LOSS_CLIP_QUANTILE = 0.99


class Shape(NamedTuple):
    """The size of a network."""

    latent_dim: int
    width: int
    depth: int


class Autoencoder(nn.Module, ABC):
    """A model of encoded rows, with NaN for missing cells, through a latent code.

    Codes are standard normal, unless an ``inner`` autoencoder has learnt how they are
    really spread (Antorán, 2019, section 2.3.2).
    """

    learning_rate: ClassVar[float]
    weight_decay: ClassVar[float] = 0.1
    batch_size: ClassVar[int]
    default_width: ClassVar[int]
    #: The number of draws from `conditional` among which `impute` resamples one.
    n_candidates: ClassVar[int]
    #: The number of draws over which `fill_in` averages.
    n_expectation_draws: ClassVar[int]
    #: (draws, 1, latents): standard normal, and shared by all rows.
    noise: Tensor

    def __init__(self, likelihood: RowLikelihood, shape: Shape) -> None:
        super().__init__()
        self.likelihood, self.layout, self.shape = likelihood, likelihood.layout, shape
        self.inner: Autoencoder | None = None
        self.register_buffer(
            "noise", torch.empty(N_DRAWS, 1, shape.latent_dim, device="meta")
        )

    @abstractmethod
    def losses(self, rows: Tensor, generator: torch.Generator) -> Tensor:
        """Return what training minimises, for each row."""

    @abstractmethod
    def posterior(self, rows: Tensor) -> Normal:
        """Return the approximate posterior of each row's code."""

    @abstractmethod
    def generate(self, codes: Tensor) -> Tensor:
        """Return the likelihood's parameters for a whole row."""

    @abstractmethod
    def conditional(self, rows: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return the missing cells' distribution: a mixture with a component per draw.

        The results are the decoder's outputs, (draws, n, outputs), and the unnormalised
        log-weights.
        """

    @abstractmethod
    def fill_in(self, rows: Tensor) -> Tensor:
        """Return the expectation of each missing entry, given the known ones."""

    def initial_state(self, rows: Array, rng: np.random.Generator) -> dict[str, Array]:
        """Return the weights and buffers with which to start training on these rows."""
        # Antithetic pairs cancel the sampling error of whatever is linear in them.
        half = rng.standard_normal((N_DRAWS // 2, 1, 1, self.shape.latent_dim))
        noise = np.concatenate([half, -half], axis=1).reshape(self.noise.shape)
        return initial_weights(self, rng) | {"noise": noise}

    def held_out_loss(self, rows: Tensor) -> Tensor:
        """Return the validation loss for early stopping."""
        repeated = rows.repeat(math.ceil(_N_HELD_OUT_EVALUATIONS / len(rows)), 1)
        # The same masks and noise each time, so that only the weights differ.
        losses = self.losses(repeated, torch.Generator(rows.device).manual_seed(0))
        return losses.clamp_max(losses.quantile(_LOSS_CLIP_QUANTILE)).mean()

    def encode(self, rows: Tensor) -> Tensor:
        """Return each row's mean latent code."""
        return self.posterior(rows).mean

    def decode(self, codes: Tensor) -> Tensor:
        """Return the means of the numbers and the logits of the categories."""
        return self.likelihood.locations(self.generate(codes))

    def energy(self, rows: Tensor) -> Tensor:
        """Return minus the evidence lower bound, decoding the mean code alone."""
        posterior = self.posterior(rows)
        fit = self.likelihood.log_prob(self.generate(posterior.mean), rows)
        return posterior.divergence() - fit

    def sample(self, noise: Tensor, generator: torch.Generator) -> Tensor:
        """Turn standard normal noise into rows."""
        codes = noise if self.inner is None else self.inner.sample(noise, generator)
        return self.likelihood.sample(self.generate(codes), generator)

    def impute(self, rows: Tensor, generator: torch.Generator) -> Tensor:
        """Draw each row's missing entries, given the known ones."""
        blank = rows.new_empty(self.n_candidates, len(rows), self.shape.latent_dim)
        outputs, log_weights = self.conditional(rows, normal_like(blank, generator))
        chosen = add_gumbel_noise(log_weights, generator).argmax(0)
        outputs = outputs.take_along_dim(chosen[None, :, None], dim=0)[0]
        return self.likelihood.sample(outputs, generator)

    def impute_with(self, rows: Tensor, uniforms: Tensor) -> Tensor:
        """`impute` many times, as (draws, n, entries), with common random numbers.

        ``uniforms`` is shared by all rows. It has a row for each draw: uniform numbers
        for the latents, and then for the entries.
        """
        latents, entries = uniforms[:, None].tensor_split(
            [self.shape.latent_dim], dim=-1
        )
        noise = torch.special.ndtri(latents).expand(-1, len(rows), -1)
        outputs, log_weights = self.conditional(rows, noise)
        # Systematic resampling, which keeps each component once if weights are equal.
        points = (torch.ones_like(log_weights).cumsum(0) - 0.5) / len(uniforms)
        cumulative = log_weights.double().softmax(0).cumsum(0)
        chosen = torch.searchsorted(cumulative.T.contiguous(), points.T.contiguous()).T
        outputs = outputs.take_along_dim(
            chosen.clamp_max(len(uniforms) - 1)[..., None], 0
        )
        return self.likelihood.sample_with(outputs, entries)

    def log_density(self, rows: Tensor) -> Tensor:
        """Estimate the log-density of the known entries, by importance sampling."""
        _, log_weights = self.importance_sample(rows, self.noise, self.inner)
        return log_weights.logsumexp(0) - math.log(len(log_weights))

    def importance_sample(
        self, rows: Tensor, noise: Tensor, inner: "Autoencoder | None" = None
    ) -> tuple[Tensor, Tensor]:
        """Draw codes from the posterior; return their decodings and log-weights.

        Each importance weight is an unbiased estimate of p(row).
        """
        posterior = self.posterior(rows)
        codes = posterior.mean + posterior.std * noise
        if inner is None:
            log_prior = Normal.standard(codes).log_prob(codes).sum(-1)
        else:
            log_prior = inner.importance_sample(codes, inner.noise)[1]
        outputs = self.generate(codes)
        log_ratio = log_prior - posterior.log_prob(codes).sum(-1)
        return outputs, self.likelihood.log_prob(outputs, rows) + log_ratio


def uniform(rows: Tensor, n_columns: int, generator: torch.Generator) -> Tensor:
    """Draw ``n_columns`` uniform numbers between 0 and 1 for each row."""
    return rows.new_empty(len(rows), n_columns).uniform_(generator=generator)


def random_cells(layout: Layout, shares: Tensor, generator: torch.Generator) -> Tensor:
    """Pick each cell with its row's probability, (n, 1); return a mask of entries."""
    chosen = uniform(shares, layout.n_columns, generator) < shares
    return chosen.index_select(1, layout.owners)
