"""A VAE with arbitrary conditioning (Antorán, 2019, section 2.3.3).

The prior network reads the cells that are shown. The proposal network reads the hidden
ones too, and the decoder predicts those. Both have a skip connection from the prior
network's last layer, and work relative to its outputs: codes are standard scores under
the prior, and the decoder corrects the *guess*: the prior network's own point
prediction of the hidden cells.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, pad

from .._typing import Array
from ._autoencoder import Autoencoder, Shape, random_cells, uniform
from ._layers import QuantileRamps, ResidualMLP, with_missing_flags
from ._likelihood import Normal, RowLikelihood

# The share of a row's cells that is hidden; small shares are drawn far more often.
_MIN_HIDDEN_SHARE, _MAX_HIDDEN_SHARE = 0.1, 0.8


class Context(NamedTuple):
    """The prior network's last hidden layer and guess, given the cells shown."""

    features: Tensor
    #: A point prediction of every entry, as the outputs of a unit-variance likelihood.
    guess: Tensor


class VAEAC(Autoencoder):
    """A model of any cells of a row, given any others."""

    learning_rate = 3e-3
    weight_decay = 0.5
    batch_size = 256
    default_width = 160
    n_candidates = n_expectation_draws = 1
    #: The share of a batch on which the ELBO is computed. The guess takes longest to
    #: learn, so the other rows train only that, which is cheaper.
    elbo_share = 0.25
    #: Of those rows, the share with every cell hidden, which trains `generate`.
    all_hidden_share = 0.4
    #: The weight of the guess's log-likelihood in the loss, relative to the ELBO.
    guess_weight = 20.0
    n_ramps = 8

    def __init__(self, likelihood: RowLikelihood, shape: Shape) -> None:
        super().__init__(likelihood, shape)
        (latent_dim, width, depth), n_entries = shape, self.layout.width
        n_ramps = 0 if self.layout.image_shape else self.n_ramps
        self.ramps = QuantileRamps(self.layout, n_ramps)
        n_inputs = 2 * n_entries + self.ramps.n_outputs
        self.prior = ResidualMLP(n_inputs, width, depth, n_entries, leaky_relu)
        self.prior_codes = torch.nn.Linear(width, 2 * latent_dim, device="meta")
        self.proposal = ResidualMLP(2 * n_entries, width, depth - 1, 2 * latent_dim)
        self.decoder = ResidualMLP(latent_dim, width, depth, likelihood.n_outputs)
        self._unit_likelihood = RowLikelihood(self.layout, variance=1.0)

    def initial_state(self, rows: Array, rng: np.random.Generator) -> dict[str, Array]:
        knots = self.ramps.place_knots(rows)
        return super().initial_state(rows, rng) | {"ramps.knots": knots}

    def losses(self, rows: Tensor, generator: torch.Generator) -> Tensor:
        """Return the guess's loss minus the ELBO (equation 2.25), per hidden cell.

        A learnt variance lets a network neglect the cells that are hard to predict. The
        guess is scored with unit variance, and so remains a good mean.
        """
        rows = rows[torch.randperm(len(rows), generator=generator, device=rows.device)]
        n_elbo = math.ceil(len(rows) * self.elbo_share)
        shown, hidden = self._split_cells(rows, n_elbo, generator)
        context = self._context(shown)
        guess_log_prob = self._unit_likelihood.log_prob(context.guess, hidden)

        context = Context(*(tensor[:n_elbo] for tensor in context))
        proposal = self._propose(hidden[:n_elbo], context)
        outputs = self._decode(proposal.sample(generator), context)
        elbo = (
            self.likelihood.log_prob(outputs, hidden[:n_elbo]) - proposal.divergence()
        )

        elbo = pad(elbo, (0, len(rows) - n_elbo)) / self.elbo_share
        n_hidden = self.layout.count_known(hidden).clamp_min(1)
        return -(self.guess_weight * guess_log_prob + elbo) / n_hidden

    def posterior(self, rows: Tensor) -> Normal:
        return self._propose(rows, self._empty_context())

    def generate(self, codes: Tensor) -> Tensor:
        return self._decode(codes, self._empty_context())

    def conditional(self, rows: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self._decode(noise, self._context(rows))
        return outputs, outputs.new_zeros(outputs.shape[:-1])

    def fill_in(self, rows: Tensor) -> Tensor:
        return self._expected(self._context(rows).guess)

    def _expected(self, guess: Tensor) -> Tensor:
        return self.layout.expectation(self._unit_likelihood.locations(guess))

    def _split_cells(
        self, rows: Tensor, n_elbo: int, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """Split each row's cells at random, into those shown and those to predict."""
        uniforms = uniform(rows, 1, generator)
        shares = (
            _MIN_HIDDEN_SHARE + (_MAX_HIDDEN_SHARE - _MIN_HIDDEN_SHARE) * uniforms**3
        )
        n_all_hidden = math.ceil(n_elbo * self.all_hidden_share)
        shares[:n_all_hidden] = 1
        # Some also hide cells from the proposal, so it learns to encode incomplete
        # rows.
        dropped_shares = uniforms * _MAX_HIDDEN_SHARE
        dropped_shares[n_all_hidden // 4 :] = 0
        hide, drop = (
            random_cells(self.layout, s, generator) for s in (shares, dropped_shares)
        )
        return rows.where(~hide, torch.nan), rows.where(hide & ~drop, torch.nan)

    def _context(self, shown: Tensor) -> Context:
        inputs = torch.cat([with_missing_flags(shown), self.ramps(shown)], dim=-1)
        features = self.prior.features(inputs)
        return Context(features, self.prior.read_out(inputs, features))

    def _empty_context(self) -> Context:
        return self._context(self.noise.new_full((1, self.layout.width), torch.nan))

    def _propose(self, hidden: Tensor, context: Context) -> Normal:
        residual = hidden - self._expected(context.guess.detach())
        return Normal.of_codes(
            self.proposal(with_missing_flags(residual), context.features)
        )

    def _decode(self, codes: Tensor, context: Context) -> Tensor:
        prior = Normal.of_codes(self.prior_codes(context.features))
        outputs = self.decoder(prior.mean + prior.std * codes, context.features)
        n_stds = self.likelihood.n_outputs - self.layout.width
        return outputs + pad(context.guess.detach(), (0, n_stds))
