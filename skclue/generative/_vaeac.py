"""A VAE with arbitrary conditioning (Antorán, 2019, section 2.3.3).

The prior network reads the cells that are shown. The proposal network reads the hidden
ones too, and the decoder predicts those. Both have a skip connection from the prior
network's last layer, and work relative to its outputs: codes are standard scores under
the prior, and the decoder corrects the prior network's own guess at the hidden cells.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, pad

from .._typing import Array
from ._autoencoder import Autoencoder, Shape
from ._layers import QuantileRamps, ResidualMLP, with_flags
from ._likelihood import Normal, RowLikelihood
from ._masks import random_cells, uniform

# The share of a row's cells that is hidden; small shares are drawn far more often.
_LEAST_HIDDEN, _MOST_HIDDEN = 0.1, 0.8


class Context(NamedTuple):
    """What the prior network makes of the cells that are shown."""

    features: Tensor
    #: The outputs of a likelihood with unit variance.
    guess: Tensor


class VAEAC(Autoencoder):
    """A model of any cells of a row, given any others."""

    learning_rate = 3e-3
    weight_decay = 0.5
    batch_size = 256
    default_width = 160
    n_candidates = n_draws_to_fill_in = 1
    #: The guess takes longest to learn, so only this share of a batch pays for more.
    bounded_share = 0.25
    #: Of those rows, this share shows nothing, and so teaches `generate`.
    blank_share = 0.4
    weight_of_the_guess = 20.0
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
        self._unit_likelihood = RowLikelihood(self.layout, learns_variance=False)

    def initial_state(self, rows: Array, rng: np.random.Generator) -> dict[str, Array]:
        knots = self.ramps.place_knots(rows)
        return super().initial_state(rows, rng) | {"ramps.knots": knots}

    def losses(self, rows: Tensor, generator: torch.Generator) -> Tensor:
        """Return, per hidden cell, the guess's error less the lower bound (2.25).

        A learnt variance lets a network neglect the cells that are hard to predict.
        The guess is judged with unit variance, and so remains a good mean.
        """
        rows = rows[torch.randperm(len(rows), generator=generator, device=rows.device)]
        n_bounded = math.ceil(len(rows) * self.bounded_share)
        shown, hidden = self._divide(rows, n_bounded, generator)
        context = self._read(shown)
        accuracy = self._unit_likelihood.log_prob(context.guess, hidden)

        context = Context(*(tensor[:n_bounded] for tensor in context))
        proposal = self._propose(hidden[:n_bounded], context)
        outputs = self._decode(proposal.sample(generator), context)
        bound = (
            self.likelihood.log_prob(outputs, hidden[:n_bounded])
            - proposal.divergence()
        )

        bound = pad(bound, (0, len(rows) - n_bounded)) / self.bounded_share
        n_hidden = self.layout.count_known(hidden).clamp_min(1)
        return -(self.weight_of_the_guess * accuracy + bound) / n_hidden

    def posterior(self, rows: Tensor) -> Normal:
        return self._propose(rows, self._read_nothing())

    def generate(self, codes: Tensor) -> Tensor:
        return self._decode(codes, self._read_nothing())

    def conditional(self, rows: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self._decode(noise, self._read(rows))
        return outputs, outputs.new_zeros(outputs.shape[:-1])

    def fill_in(self, rows: Tensor) -> Tensor:
        return self._expected(self._read(rows).guess)

    def _expected(self, guess: Tensor) -> Tensor:
        return self.layout.expectation(self._unit_likelihood.locations(guess))

    def _divide(
        self, rows: Tensor, n_bounded: int, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """Split each row's cells at random, into those shown and those to predict."""
        luck = uniform(rows, 1, generator)
        shares = _LEAST_HIDDEN + (_MOST_HIDDEN - _LEAST_HIDDEN) * luck**3
        n_blank = math.ceil(n_bounded * self.blank_share)
        shares[:n_blank] = 1
        # Some of those lose cells altogether, so that rows with gaps can be encoded.
        lost_shares = luck * _MOST_HIDDEN
        lost_shares[n_blank // 4 :] = 0
        hide, lose = (
            random_cells(self.layout, s, generator) for s in (shares, lost_shares)
        )
        return rows.where(~hide, torch.nan), rows.where(hide & ~lose, torch.nan)

    def _read(self, shown: Tensor) -> Context:
        inputs = torch.cat([with_flags(shown), self.ramps(shown)], dim=-1)
        features = self.prior.features(inputs)
        return Context(features, self.prior.read_out(inputs, features))

    def _read_nothing(self) -> Context:
        return self._read(self.noise.new_full((1, self.layout.width), torch.nan))

    def _propose(self, hidden: Tensor, context: Context) -> Normal:
        surprise = hidden - self._expected(context.guess.detach())
        return Normal.of_codes(self.proposal(with_flags(surprise), context.features))

    def _decode(self, codes: Tensor, context: Context) -> Tensor:
        prior = Normal.of_codes(self.prior_codes(context.features))
        outputs = self.decoder(prior.mean + prior.std * codes, context.features)
        n_spreads = self.likelihood.n_outputs - self.layout.width
        return outputs + pad(context.guess.detach(), (0, n_spreads))
