"""A variational autoencoder of incomplete rows (Antorán, 2019, section 2.3.1)."""

import torch
from torch import Tensor

from ._autoencoder import Autoencoder, Shape, random_cells, uniform
from ._layers import ResidualMLP, with_missing_flags
from ._likelihood import Normal, RowLikelihood

_MAX_HIDDEN_SHARE = 0.6


class VAE(Autoencoder):
    """An encoder that is told which cells are missing, and a decoder of all of them."""

    learning_rate = 1e-2
    batch_size = 128
    default_width = 128
    n_candidates = 16
    n_expectation_draws = 64

    def __init__(self, likelihood: RowLikelihood, shape: Shape) -> None:
        super().__init__(likelihood, shape)
        latent_dim, width, depth = shape
        self.encoder = ResidualMLP(2 * self.layout.width, width, depth, 2 * latent_dim)
        self.decoder = ResidualMLP(latent_dim, width, depth, likelihood.n_outputs)

    def losses(self, rows: Tensor, generator: torch.Generator) -> Tensor:
        """Return minus the evidence lower bound of the rows' known cells.

        Each row is also shown with further cells hidden, so that the encoder meets
        missing cells even if the training rows have none. That copy does not train the
        decoder, which would otherwise blur itself to suit the encoder's approximation.
        """
        shares = uniform(rows, 1, generator) * _MAX_HIDDEN_SHARE
        hidden = random_cells(self.layout, shares, generator)
        rows = torch.stack([rows, rows.masked_fill(hidden, torch.nan)])
        posterior = self.posterior(rows)
        as_given, masked = posterior.sample(generator)
        frozen = {name: w.detach() for name, w in self.decoder.named_parameters()}
        outputs = torch.stack(
            [
                self.decoder(as_given),
                torch.func.functional_call(self.decoder, frozen, masked),
            ]
        )
        fit = self.likelihood.log_prob(outputs, rows, balanced=True)
        return (posterior.divergence() - fit).mean(0)

    def posterior(self, rows: Tensor) -> Normal:
        return Normal.of_codes(self.encoder(with_missing_flags(rows)))

    def generate(self, codes: Tensor) -> Tensor:
        return self.decoder(codes)

    def conditional(self, rows: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        # Importance weights correct for the encoder being only an approximation.
        return self.importance_sample(rows, noise)

    def fill_in(self, rows: Tensor) -> Tensor:
        outputs, log_weights = self.conditional(
            rows, self.noise[: self.n_expectation_draws]
        )
        expected = self.layout.expectation(self.likelihood.locations(outputs))
        return (log_weights.softmax(0).unsqueeze(-1) * expected).sum(0)
