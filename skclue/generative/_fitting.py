"""Train a VAE through skorch."""

import math

import numpy as np
import torch
from skorch.callbacks import LRScheduler
from torch import Tensor

from .._training import (
    STEPS_PER_EPOCH,
    Learner,
    endless_batches,
    normal_like,
    progress_bar,
    torch_generator,
    training,
)
from ._vae import VAE

_LEARNING_RATE = 1e-2
_BATCH_SIZE = 128
_MAX_HIDDEN_SHARE = 0.6


class _NegativeBound(Learner):
    """Minus the mean evidence lower bound of the rows' known cells.

    Each row is also shown with further cells hidden, so that the encoder meets every
    pattern of gaps even if the training rows have none. That copy does not train the
    decoder, which would otherwise blur itself to suit the encoder's approximation.
    """

    def __init__(self, vae: VAE, generator: torch.Generator) -> None:
        super().__init__()
        self.vae = vae
        self.generator = generator
        self.optimiser = torch.optim.Adam(
            vae.parameters(), _LEARNING_RATE, betas=(0.9, 0.99), fused=True
        )

    def forward(self, rows: Tensor) -> Tensor:
        vae = self.vae
        rows = torch.cat([rows, self._hide_cells(rows)])
        mean, std = vae.posterior(rows)
        noise = normal_like(mean, self.generator)
        as_given, with_gaps = (mean + std * noise).chunk(2)
        fixed = {name: w.detach() for name, w in vae.decoder.named_parameters()}
        outputs = torch.cat(
            [
                vae.decoder(as_given),
                torch.func.functional_call(vae.decoder, fixed, with_gaps),
            ]
        )
        divergence = 0.5 * (mean.square() + std.square() - 1) - std.log()
        return (divergence.sum(-1) - vae.likelihood.log_prob(outputs, rows)).mean()

    def _hide_cells(self, rows: Tensor) -> Tensor:
        layout = self.vae.layout
        luck = rows.new_empty(len(rows), 1 + layout.n_columns)
        luck.uniform_(generator=self.generator)
        hidden = luck[:, 1:] < luck[:, :1] * _MAX_HIDDEN_SHARE
        return rows.masked_fill(hidden.index_select(1, layout.owners), torch.nan)


def fit_vae(
    vae: VAE, rows: Tensor, n_steps: int, rng: np.random.Generator, *, verbose: bool
) -> None:
    """Maximise the evidence lower bound of ``rows``, in place."""
    learner = _NegativeBound(vae, torch_generator(rng, rows.device))
    batches = endless_batches([rows], _BATCH_SIZE, rng)
    decay = LRScheduler("CosineAnnealingLR", T_max=math.ceil(n_steps / STEPS_PER_EPOCH))
    with (
        progress_bar(n_steps, "Training the VAE", "step", verbose=verbose) as bar,
        training(learner, [rows], batches, n_steps, [decay]) as run_epoch,
    ):
        for n_done in range(0, n_steps, STEPS_PER_EPOCH):
            bar.update(len(run_epoch(n_done)))
