"""A variational autoencoder of incomplete rows (Antorán, 2019, section 2.3.1)."""

import torch
from torch import Tensor, nn

from ._layers import ResidualMLP
from ._likelihood import RowLikelihood, normal_log_prob

_MIN_LATENT_STD = 1e-3


class VAE(nn.Module):
    """An encoder that is told which cells are missing, and a decoder of all of them."""

    def __init__(
        self, likelihood: RowLikelihood, latent_dim: int, width: int, depth: int
    ) -> None:
        super().__init__()
        self.likelihood = likelihood
        self.layout = likelihood.layout
        self.encoder = ResidualMLP(2 * self.layout.width, width, depth, 2 * latent_dim)
        self.decoder = ResidualMLP(latent_dim, width, depth, likelihood.n_outputs)

    def posterior(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean and standard deviation of q(z | known cells)."""
        inputs = torch.cat([rows.nan_to_num(), rows.isnan()], dim=-1)
        mean, raw_std = self.encoder(inputs).chunk(2, dim=-1)
        return mean, nn.functional.softplus(raw_std) + _MIN_LATENT_STD

    def encode(self, rows: Tensor) -> Tensor:
        """Return each row's mean latent code."""
        return self.posterior(rows)[0]

    def decode(self, latent: Tensor) -> Tensor:
        """Return the means of the numbers and the logits of the categories."""
        return self.likelihood.locations(self.decoder(latent))

    def fill_in(self, rows: Tensor, noise: Tensor) -> Tensor:
        """Return every cell's expectation given the known ones.

        ``noise`` holds standard normal draws, (draws, latents), that all rows share.
        Importance weights correct for the encoder being only an approximation.
        """
        mean, std = self.posterior(rows)
        latent = mean + std * noise[:, None]
        outputs = self.decoder(latent)
        prior = normal_log_prob(latent, 0.0, latent.new_ones(()))
        log_ratio = (prior - normal_log_prob(latent, mean, std)).sum(-1)
        weights = (self.likelihood.log_prob(outputs, rows) + log_ratio).softmax(0)
        expected = self.layout.expectation(self.likelihood.locations(outputs))
        return (weights.unsqueeze(-1) * expected).sum(0)
