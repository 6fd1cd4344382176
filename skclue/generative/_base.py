"""The base class of the estimators that train an autoencoder."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import clip_grad_norm_, parameters_to_vector, vector_to_parameters
from tqdm.auto import tqdm

from .._base import TableEstimator
from .._parameters import check_count
from .._table import Layout, Schema
from .._training import (
    Batch,
    Learner,
    chunk_rows,
    endless_batches,
    numpy_generator,
    progress_bar,
    resolve_device,
    threads_for,
    torch_generator,
    training,
)
from .._typing import Array
from ._autoencoder import N_DRAWS, Autoencoder, Shape
from ._layers import load_weights
from ._likelihood import RowLikelihood
from ._vae import VAE

_MAX_LATENTS = 32
_MAX_STEPS = 3000
# The second VAE of a two-level model trains on draws of the rows' latent codes.
_N_INNER_ROWS = 30_000
_MAX_INNER_STEPS = 1500

_CONSTANT_RATE_SHARE = 2 / 3
_WARM_UP_STEPS = 50
_STEPS_PER_AVERAGING = 10

_MIN_HELD_OUT_ROWS, _MAX_HELD_OUT_ROWS = 5, 1000
_PATIENCE_STEPS = 400


class GenerativeEstimator(TableEstimator):
    """Trains an autoencoder, keeps its weights as arrays, and runs it in chunks."""

    _bytes_to_train = 34, 8
    _network_class: ClassVar[type[Autoencoder]]
    latent_dim: int | str
    n_steps: int | str
    width: int | str
    depth: int

    @property
    def _network_schema(self) -> Schema:
        """The columns that the network models."""
        return self._schema

    def _fit_network(
        self, encoded: Array, *, variance: float | None, two_level: bool
    ) -> None:
        device, rng = resolve_device(self.device), numpy_generator(self.random_state)
        n_columns = len(self._network_schema.columns)
        self.latent_dim_ = check_count(
            "latent_dim", self.latent_dim, auto=min(n_columns, _MAX_LATENTS)
        )
        self._shape = [
            self.latent_dim_,
            check_count("width", self.width, auto=self._network_class.default_width),
            check_count("depth", self.depth),
        ]
        self._variance = variance
        n_steps = check_count(
            "n_steps",
            self.n_steps,
            auto=int(np.clip(2 * len(encoded), 1000, _MAX_STEPS)),
        )

        def train(
            network: Autoencoder, rows: Array, n_steps: int, stop_early: bool
        ) -> int:
            with self._threads():
                state = network.initial_state(rows, rng)
                load_weights(network, state, device, torch.float32)
                return _fit_autoencoder(
                    network,
                    torch.tensor(rows, device=device, dtype=torch.float32),
                    n_steps,
                    rng,
                    stop_early=stop_early,
                    verbose=self.verbose,
                )

        network = self._blank_network(device, torch.float32, two_level=False)
        self.n_steps_ = train(network, encoded, n_steps, self.n_steps == "auto")
        self._keep_weights(network)
        if two_level:
            generator = torch_generator(rng, device)
            codes = self._apply(
                lambda network, rows: network.posterior(rows).sample(generator),
                encoded[np.resize(rng.permutation(len(encoded)), _N_INNER_ROWS)],
            )
            network.inner = self._blank_inner(device, torch.float32)
            train(network.inner, codes, min(self.n_steps_, _MAX_INNER_STEPS), False)
            self._keep_weights(network)

    def _threads(self) -> AbstractContextManager[None]:
        _, width, _ = self._shape
        return threads_for(width * max(width, len(self._schema.owners)))

    def _keep_weights(self, network: Autoencoder) -> None:
        self._weights = {k: w.cpu().numpy() for k, w in network.state_dict().items()}

    def _blank_network(
        self, device: torch.device, dtype: torch.dtype, *, two_level: bool
    ) -> Autoencoder:
        """Build the network without weights, for `load_weights` to fill."""
        layout = Layout(self._network_schema, device, dtype)
        likelihood = RowLikelihood(layout, self._variance)
        network = self._network_class(likelihood, Shape(*self._shape))
        network.inner = self._blank_inner(device, dtype) if two_level else None
        return network

    def _blank_inner(self, device: torch.device, dtype: torch.dtype) -> VAE:
        """Build the second-level VAE, of the latent codes, without weights."""
        layout = Layout(Schema.standard(self.latent_dim_), device, dtype)
        return VAE(RowLikelihood(layout, None), Shape(*self._shape)._replace(depth=1))

    def _network(
        self, device: torch.device, dtype: torch.dtype = torch.float64
    ) -> Autoencoder:
        """Rebuild the fitted network. In float64, results do not depend on batching."""

        def build() -> Autoencoder:
            two_level = "inner.noise" in self._weights
            network = self._blank_network(device, dtype, two_level=two_level)
            load_weights(network, self._weights, device, dtype)
            return network.requires_grad_(False)

        return self._kept((device, dtype), build)

    def _apply(
        self,
        method: Callable[[Any, Tensor], Tensor],
        matrix: Array,
        n_draws: int = 1,
    ) -> Array:
        """Run a function of the network over a matrix, in chunks."""
        with self._threads():
            network = self._network(device := self._run_device)
            widest = max(network.shape.width, 2 * network.layout.width)
            rows = torch.tensor(np.ascontiguousarray(matrix), device=device)
            chunks = rows.split(chunk_rows(n_draws * widest, device))
            return torch.cat([method(network, chunk) for chunk in chunks]).cpu().numpy()

    def _draw_rows(self, n_samples: int, rng: np.random.Generator) -> Array:
        """Return encoded samples."""
        generator = torch_generator(rng, self._run_device)
        shape = check_count("n_samples", n_samples), self.latent_dim_
        return self._apply(
            lambda network, noise: network.sample(noise, generator),
            rng.standard_normal(shape),
        )

    def _draw_missing(self, encoded: Array, rng: np.random.Generator) -> Array:
        """Return encoded rows whose missing entries are drawn given the others."""
        generator = torch_generator(rng, self._run_device)
        return self._apply(
            lambda network, rows: network.impute(rows, generator),
            encoded,
            self._network_class.n_candidates,
        )

    def _log_density(self, values: Array) -> Array:
        """Return log p(x) of the known cells, in the user's units."""
        schema = self._network_schema
        standard = self._apply(Autoencoder.log_density, schema.encode(values), N_DRAWS)
        return standard - ~np.isnan(values) @ schema.log_scales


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


def _fit_autoencoder(
    network: Autoencoder,
    rows: Tensor,
    n_steps: int,
    rng: np.random.Generator,
    *,
    stop_early: bool,
    verbose: bool,
) -> int:
    """Train in place for at most ``n_steps``, and return how many were kept.

    The learning rate is constant for two thirds of the steps, and then falls to zero.
    """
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
