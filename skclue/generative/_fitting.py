"""Train a VAE through skorch."""

import math

import torch
from skorch.callbacks import LRScheduler
from torch import Tensor, nn

from .._training import STEPS_PER_EPOCH, progress_bar, train
from ._vae import VAE

_LEARNING_RATE = 3e-3
_WEIGHT_DECAY = 1000
_BATCH_SIZE = 128
_COMPLETE_SHARE = 0.25
_MAX_HIDDEN_SHARE = 0.6


class _Bound(nn.Module):
    """The evidence lower bound of rows from which further cells are hidden.

    They are hidden from the loss as well as from the encoder. The bound is then on
    the likelihood of the remaining cells, so the decoder's target is unchanged while
    the encoder meets every pattern of gaps, also when the training rows have none.
    """

    def __init__(self, vae: VAE, generator: torch.Generator) -> None:
        super().__init__()
        self.vae = vae
        self.generator = generator

    def forward(self, rows: Tensor) -> Tensor:
        layout = self.vae.layout
        chance = rows.new_empty(len(rows), 1).uniform_(generator=self.generator)
        chance = (chance - _COMPLETE_SHARE) * (
            _MAX_HIDDEN_SHARE / (1 - _COMPLETE_SHARE)
        )
        luck = rows.new_empty(len(rows), layout.n_columns).uniform_(
            generator=self.generator
        )
        hidden = (luck < chance).index_select(1, layout.owners)
        noise = rows.new_empty(len(rows), self.vae.latent_dim).normal_(
            generator=self.generator
        )
        return self.vae.elbo(rows.masked_fill(hidden, torch.nan), noise)


class _NegativeMean(nn.Module):
    def forward(self, bound: Tensor, targets: Tensor) -> Tensor:
        return -bound.mean()


def fit_vae(
    vae: VAE, rows: Tensor, n_steps: int, generator: torch.Generator, *, verbose: bool
) -> None:
    """Maximise the evidence lower bound of ``rows``, in place."""
    straight: list[Tensor] = []
    bent: list[Tensor] = []
    for name, weights in vae.named_parameters():
        (straight if ".shortcut." in name or weights.ndim == 1 else bent).append(
            weights
        )
    optimiser = torch.optim.AdamW(
        [
            {"params": straight, "weight_decay": 0.0},
            {"params": bent, "weight_decay": _WEIGHT_DECAY / len(rows)},
        ],
        rows.new_tensor(_LEARNING_RATE),  # As a tensor, a CUDA graph sees it decay.
        betas=(0.9, 0.99),
        fused=True,
        capturable=rows.is_cuda,
    )
    decay = LRScheduler("CosineAnnealingLR", T_max=math.ceil(n_steps / STEPS_PER_EPOCH))
    with progress_bar(n_steps, "Training the VAE", "step", verbose=verbose) as bar:
        train(
            _Bound(vae, generator),
            _NegativeMean(),
            optimiser,
            rows,
            rows,
            n_steps=n_steps,
            batch_size=_BATCH_SIZE,
            generator=generator,
            callbacks=[decay],
            bar=bar,
        )
