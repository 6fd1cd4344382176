"""Train an autoencoder through skorch.

The learning rate is constant for two thirds of the steps, and then falls to zero.
"""

import copy
import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import clip_grad_norm_, parameters_to_vector, vector_to_parameters
from tqdm.auto import tqdm

from .._training import (
    Batch,
    Learner,
    endless_batches,
    progress_bar,
    torch_generator,
    training,
)
from ._autoencoder import Autoencoder

_CONSTANT_RATE_SHARE = 2 / 3
_WARM_UP_STEPS = 50
_STEPS_PER_AVERAGING = 10

_MIN_HELD_OUT_ROWS, _MAX_HELD_OUT_ROWS = 5, 1000
_PATIENCE_STEPS = 400


class AutoencoderLearner(Learner):
    """Adam on an autoencoder's loss, with a moving average of the weights."""

    def __init__(self, network: Autoencoder, generator: torch.Generator) -> None:
        super().__init__()
        self.network, self.generator = network, generator
        self.optimiser = torch.optim.AdamW(
            network.parameters(),
            betas=(0.9, 0.99),
            weight_decay=network.weight_decay,
            fused=True,
        )
        self.average = parameters_to_vector(network.parameters()).detach()
        self.n_done = 0
        #: The steps over which the learning rate falls to zero, once they are known.
        self.decay_steps = range(0)

    def forward(self, rows: Tensor) -> Tensor:
        share = min(1.0, (self.n_done + 1) / _WARM_UP_STEPS)
        if self.n_done in self.decay_steps:
            share *= (self.decay_steps.stop - self.n_done) / len(self.decay_steps)
        self.optimiser.param_groups[0]["lr"] = share * self.network.learning_rate
        return self.network.losses(rows, self.generator).mean()

    def backpropagate(self, batch: Batch) -> Tensor:
        loss = super().backpropagate(batch)
        # An outlier's gradient would otherwise upset the weights, and then slow Adam.
        clip_grad_norm_(self.optimiser.param_groups[0]["params"], 1.0)
        return loss

    @torch.no_grad()
    def after_step(self) -> None:
        self.n_done += 1
        if self.n_done % _STEPS_PER_AVERAGING == 0:
            # The memory is short at first, so that the start is soon forgotten.
            rate = max(0.1, 3 / (2 + self.n_done / _STEPS_PER_AVERAGING))
            self.average.lerp_(parameters_to_vector(self.network.parameters()), rate)

    def epochs(
        self, rows: Tensor, n_steps: int, rng: np.random.Generator, bar: tqdm
    ) -> Iterator[None]:
        """Train until ``n_steps`` are done in all, pausing after each epoch."""
        batches = endless_batches([rows], self.network.batch_size, rng)
        with training(self, [rows], batches, n_steps) as run_epoch:
            while self.n_done < n_steps:
                bar.update(len(run_epoch(self.n_done)))
                yield


def fit_autoencoder(
    network: Autoencoder,
    rows: Tensor,
    n_steps: int,
    rng: np.random.Generator,
    *,
    stop_early: bool,
    verbose: bool,
) -> int:
    """Train in place for at most ``n_steps``, and return how many were kept."""
    learner = AutoencoderLearner(network, torch_generator(rng, rows.device))
    n_constant = round(n_steps * _CONSTANT_RATE_SHARE)
    n_held_out = min(len(rows) // 10, _MAX_HELD_OUT_ROWS)
    with progress_bar(
        n_steps, "Training the generator", "step", verbose=verbose
    ) as bar:
        if stop_early and n_held_out >= _MIN_HELD_OUT_ROWS:
            order = torch.tensor(rng.permutation(len(rows)), device=rows.device)
            held_out, training_rows = rows[order].tensor_split([n_held_out])
            epochs = learner.epochs(training_rows, n_constant, rng, bar)
            _keep_best_epoch(learner, epochs, held_out)
            n_constant = learner.n_done
            n_steps = round(n_constant / _CONSTANT_RATE_SHARE)
            bar.total = bar.n + n_steps - n_constant
        learner.decay_steps = range(n_constant, n_steps)
        for _ in learner.epochs(rows, n_steps, rng, bar):
            pass
    return n_steps


def _keep_best_epoch(
    learner: AutoencoderLearner, epochs: Iterator[None], held_out: Tensor
) -> None:
    """Stop early on the held-out loss, and restore the best averaged weights."""
    averaged = copy.deepcopy(learner.network).requires_grad_(False)
    lowest, best_step, best_weights = math.inf, 0, learner.average
    for _ in epochs:
        vector_to_parameters(learner.average, averaged.parameters())
        loss = float(averaged.held_out_loss(held_out))
        if loss < lowest:
            lowest, best_step = loss, learner.n_done
            best_weights = learner.average.clone()
        elif learner.n_done >= 2 * best_step + _PATIENCE_STEPS:
            break
    vector_to_parameters(best_weights, learner.network.parameters())
    learner.n_done = best_step
