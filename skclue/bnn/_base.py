"""What the Bayesian regressor and classifier share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, Self

import numpy as np
import torch
from torch import Tensor

from .._base import TableEstimator
from .._parameters import check_count, check_option, check_real
from .._table import Layout, Target, read_target
from .._training import numpy_generator, resolve_device
from .._typing import Array, ColumnSpec, ImageShape, Seed, TableLike
from .._uncertainty import Uncertainty
from ._chains import run_chains
from ._diagnostics import diagnose, warn_of_trouble
from ._gaps import Gaps
from ._health import check_memory
from ._inference import METHODS, Inference, Problem
from ._network import StackedMLP
from ._plan import Plan, default_batch_size, default_steps
from ._posterior import L, Posterior
from ._prior import Prior


class BayesianMLP(TableEstimator, ABC, Generic[L]):
    """A multilayer perceptron whose weights are sampled from their posterior."""

    _likelihood: type[L]
    #: One unit of the likelihood's uncertainty, in the user's units.
    _uncertainty_unit: float

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (48, 48),
        *,
        inference: str = "sghmc",
        n_posterior_samples: int = 100,
        n_chains: int = 4,
        n_steps: int | str = "auto",
        batch_size: int | str = "auto",
        step_size: float | str = "auto",
        callbacks: Sequence[Any] | None = None,
        categorical_features: ColumnSpec = "from_dtype",
        integer_features: ColumnSpec = "auto",
        image_shape: ImageShape = None,
        device: str | torch.device = "auto",
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.inference = inference
        self.n_posterior_samples = n_posterior_samples
        self.n_chains = n_chains
        self.n_steps = n_steps
        self.batch_size = batch_size
        self.step_size = step_size
        self.callbacks = callbacks
        self.categorical_features = categorical_features
        self.integer_features = integer_features
        self.image_shape = image_shape
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    @abstractmethod
    def _learn_target(self, target: Target) -> int:
        """Learn how to encode the target, and return the number of outputs."""

    @abstractmethod
    def _encode_target(self, target: Target) -> Array:
        """Return the target as the likelihood takes it."""

    @abstractmethod
    def _predict_with_uncertainty(self, X: TableLike) -> tuple[Array, Uncertainty]:
        """Return the means or class probabilities, with their uncertainty."""

    def fit(self, X: TableLike, y: Any) -> Self:
        """Draw networks from the posterior.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The training rows, unscaled. Categories and missing cells are welcome.
        y : array-like of shape (n_samples,)
            The target.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        with self._fitting():
            device = resolve_device(self.device)
            rng = numpy_generator(self.random_state)
            schema, encoded = self._learn_table(X)
            target = read_target(y, len(encoded), type(self).__name__)
            n_outputs = self._learn_target(target)
            plan, hidden = self._plan(len(encoded)), self._hidden_widths()

            rows = torch.tensor(encoded, device=device)
            gaps = Gaps.fit(rows, schema, rng)
            inputs = gaps.training_inputs(rows).float()
            targets = torch.tensor(self._encode_target(target), device=device)
            targets = targets.float() if targets.is_floating_point() else targets
            self._widths = [inputs.shape[1], *hidden, n_outputs]
            check_memory(self._widths, plan, device)
            chains = self._start_chains(inputs, targets, plan, rng)
            run = run_chains(chains, self.callbacks or (), verbose=self.verbose)

            self._gaps_state = gaps.to_state()
            self._samples = torch.cat(chains.samples)[: plan.n_samples].cpu().numpy()
            self.n_steps_ = plan.n_steps
            self.diagnostics_ = diagnose(chains, run)
            warn_of_trouble(chains, run, self.diagnostics_)
        return self

    def predict_uncertainty(self, X: TableLike) -> Uncertainty:
        """Say how unsure the model is about each row, and of which kind.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        Uncertainty
            Entropies in nats for a classifier; standard deviations in the
            target's units for a regressor.
        """
        return self._predict_with_uncertainty(X)[1]

    def log_likelihood(self, X: TableLike, y: Any) -> Array:
        """Score each row's target under the mixture of all posterior samples.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their true targets.

        Returns
        -------
        ndarray of shape (n_samples,)
            The log-probability of the class, or the log-density in the target's units.
        """
        posterior, rows = self._prepare(X)
        target = read_target(y, len(rows), type(self).__name__)
        targets = torch.tensor(self._encode_target(target), device=rows.device)
        log_probs = posterior.summarise(
            rows, posterior.chunks(rows), lambda m, at: m.log_prob(targets[at])
        )
        return log_probs.cpu().numpy() - np.log(self._uncertainty_unit)

    def _hidden_widths(self) -> list[int]:
        sizes = self.hidden_layer_sizes
        widths = sizes if isinstance(sizes, Iterable) else [sizes]
        return [check_count("Each of hidden_layer_sizes", width) for width in widths]

    def _plan(self, n_rows: int) -> Plan:
        check_option("inference", self.inference, METHODS)
        if not isinstance(self.callbacks, list | tuple | None):
            raise ValueError(
                "callbacks must be None or a list of skorch callbacks; got "
                f"{self.callbacks!r}."
            )
        usual_steps = default_steps(n_rows, METHODS[self.inference].max_default_steps)
        return Plan(
            n_steps=check_count("n_steps", self.n_steps, auto=usual_steps),
            n_chains=check_count("n_chains", self.n_chains),
            n_samples=check_count("n_posterior_samples", self.n_posterior_samples),
            batch_size=check_count(
                "batch_size", self.batch_size, auto=default_batch_size(n_rows)
            ),
            step_size=check_real("step_size", self.step_size, auto=0.0) or None,
        )

    def _start_chains(
        self, inputs: Tensor, targets: Tensor, plan: Plan, rng: np.random.Generator
    ) -> Inference:
        method = METHODS[self.inference]
        gains = self._likelihood.output_gains(self._widths[-1]) * method.output_breadth
        prior = Prior.for_inputs(inputs, self._widths, gains)
        return method(Problem(inputs, targets, self._likelihood, prior), plan, rng)

    def _posterior(self, device: torch.device) -> Posterior[L]:
        weights = torch.tensor(self._samples, device=device).double()
        samples = StackedMLP(self._widths, weights)
        gaps = Gaps(self._gaps_state, Layout(self._schema, device, torch.float64))
        return Posterior(samples, gaps, self._likelihood)

    def _prepare(self, X: TableLike) -> tuple[Posterior[L], Tensor]:
        schema, _, values = self._read_table(X)
        rows = torch.tensor(schema.encode(values), device=self._run_device)
        return self._posterior(rows.device), rows

    def _predict(self, X: TableLike, summary: Callable[[L], Tensor]) -> Array:
        """Summarise each row's predictive distribution; rows are the first axis."""
        posterior, rows = self._prepare(X)
        result = posterior.summarise(
            rows, posterior.chunks(rows), lambda mixture, _: summary(mixture)
        )
        return result.cpu().numpy()
