"""What the Bayesian regressor and classifier share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import pairwise
from typing import Any, Generic, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from .._base import TableEstimator
from .._evidence import Clusters, record_rows
from .._parameters import check_count, check_option, check_real
from .._table import Layout, Target, as_table, read_target
from .._task import Predictions, Task
from .._training import numpy_generator, resolve_device, threads_for, usable_callbacks
from .._typing import Array, ColumnSpec, ImageShape, Seed, TableLike
from .._uncertainty import Uncertainty
from ._chains import check_memory, run_chains
from ._diagnostics import diagnose, warn_of_convergence
from ._features import Features, fit_features, input_roles
from ._gaps import Gaps
from ._inference import METHODS, Inference, MarkovChains, Problem
from ._inference._base import Plan, default_batch_size, default_steps
from ._likelihoods import Likelihood, P
from ._network import StackedMLP
from ._posterior import Posterior, Summary, count_networks_for_gaps, draw_extrapolation
from ._prior import Gains, Prior


class BayesianMLP(TableEstimator, ABC, Generic[P]):
    """A multilayer perceptron whose weights are sampled from their posterior."""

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
        drop_outliers: bool = True,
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
        self.drop_outliers = drop_outliers
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    @property
    @abstractmethod
    def _likelihood(self) -> Likelihood[P]:
        """The distribution of the target, given a network's outputs."""

    @property
    @abstractmethod
    def _task(self) -> Task:
        """Regression or classification, with its measure of uncertainty."""

    @abstractmethod
    def _learn_target(
        self, rows: Array, target: Target, rng: np.random.Generator
    ) -> Array:
        """Choose the likelihood, and return the positions of the rows to train on."""

    @abstractmethod
    def _target_for_jumps(self, target: Target) -> Array:
        """Return the target as ranks or class indicators, in which to find jumps."""

    @abstractmethod
    def _encode_target(self, target: Target) -> Array:
        """Return the target as the likelihood takes it."""

    def fit(self, X: TableLike, y: Any, **fit_params: Any) -> Self:
        """Draw networks from the posterior.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The training rows, unscaled. Categories and missing cells are welcome.
            The copies of a row, as after a join or oversampling, count once.
        y : array-like of shape (n_samples,)
            The target.
        **fit_params : dict
            None are supported, so any but None gives an error.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        if given := [name for name, value in fit_params.items() if value is not None]:
            raise TypeError(
                f"{type(self).__name__}.fit takes no {', '.join(given)}: its posterior "
                "counts every row once. Give an explainer error_costs, or explain a "
                "model that takes weights."
            )
        with self._fitting():
            device, callbacks = (
                resolve_device(self.device),
                usable_callbacks(self.callbacks),
            )
            rng = numpy_generator(self.random_state)
            table = as_table(X)
            target = read_target(y, X, type(self).__name__)
            schema, encoded = self._learn_table(table, target)
            n_wild = np.sum(np.isnan(schema.read(table)) & ~table.missing())
            self._target_facts = target.facts() | {"n_wild_cells": int(n_wild)}
            clusters = Clusters.of(table, target.values)
            self._training_rows = record_rows(clusters)
            rows = clusters.duplicates.is_original
            with self._threads():
                self._sample(encoded[rows], target.take(rows), callbacks, device, rng)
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
        return self._predict_with_uncertainty(X).uncertainty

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
            The log-probability of a class, of a whole number that is treated as one,
            or of a value at a limit. Otherwise the log-density in the target's units.
        """
        check_is_fitted(self)
        target = read_target(y, X, type(self).__name__)
        targets = torch.tensor(self._encode_target(target), device=self._run_device)
        found = self._summarise(X, lambda m, at: {"log_prob": m.log_prob(targets[at])})
        return found["log_prob"] + self._log_jacobian(target)

    def _sample(
        self,
        encoded: Array,
        target: Target,
        callbacks: list[Any],
        device: torch.device,
        rng: np.random.Generator,
    ) -> None:
        """Fit the input transforms, run the chains and store the posterior samples."""
        schema, kept = self._schema, self._learn_target(encoded, target, rng)
        self._target_facts["n_wild_rows"] = len(encoded) - len(kept)
        plan, outputs = self._plan(len(kept)), self._likelihood.outputs

        rows = torch.tensor(encoded, device=device)
        gaps = Gaps.fit(rows, schema, rng)
        self._gaps_state = gaps.to_state()
        self._features_state = fit_features(
            encoded,
            schema.measurements,
            self._target_for_jumps(target),
            sines=self._has_gains,
        )
        features = Features(self._features_state, device)
        # Outliers of y are dropped only now, since a column may vary in those rows
        # alone.
        rows, target = rows[kept], target.take(kept)
        inputs = features(gaps.training_inputs(rows)).float()
        targets = torch.tensor(self._encode_target(target), device=device)
        targets = targets.float() if targets.is_floating_point() else targets
        self._widths = [inputs.shape[1], *self._hidden_widths(), len(outputs)]
        check_memory(self._widths, plan, device)
        chains = self._start_chains(inputs, targets, plan, rng)
        run = run_chains(chains, callbacks, verbose=self.verbose)

        self._samples = torch.cat(chains.samples)[: plan.n_samples].cpu().numpy()
        self._extrapolation = draw_extrapolation(plan.n_samples, outputs, rng)
        self._n_for_gaps = count_networks_for_gaps(plan.n_samples)
        self.n_steps_ = chains.plan.n_steps
        self.diagnostics_ = diagnose(chains, run)
        has_converged = warn_of_convergence(chains, run, self.diagnostics_)
        self._calibrate(chains, target, has_converged=has_converged)

    def _threads(self) -> AbstractContextManager[None]:
        n_entries = len(self._schema.owners)
        layers = pairwise([n_entries, *self._hidden_widths()])
        return threads_for(max(map(math.prod, layers), default=n_entries))

    def _calibrate(
        self, chains: Inference, target: Target, *, has_converged: bool
    ) -> None:
        """Check and adjust the predictive distribution on the training targets."""

    def _log_jacobian(self, target: Target) -> Array | float:
        """Return the log-Jacobian of the target's encoding, to add to a log-density."""
        return 0.0

    def _hidden_widths(self) -> list[int]:
        sizes = self.hidden_layer_sizes
        widths = sizes if isinstance(sizes, Iterable) else [sizes]
        return [check_count("Each of hidden_layer_sizes", width) for width in widths]

    @property
    def _has_gains(self) -> bool:
        """Whether the prior has `Gains`, and so a linear path and sines."""
        is_sampled = issubclass(METHODS[self.inference], MarkovChains)
        return is_sampled and bool(self._hidden_widths()) and self.image_shape is None

    def _plan(self, n_rows: int) -> Plan:
        check_option("inference", self.inference, METHODS)
        method = METHODS[self.inference]
        usual_steps = default_steps(n_rows, method.max_default_steps)
        return Plan(
            n_steps=check_count("n_steps", self.n_steps, auto=usual_steps),
            n_chains=check_count("n_chains", self.n_chains),
            n_samples=check_count("n_posterior_samples", self.n_posterior_samples),
            batch_size=check_count(
                "batch_size", self.batch_size, auto=default_batch_size(n_rows)
            ),
            step_size=check_real("step_size", self.step_size, auto=0.0) or None,
            stops_early=self.n_steps == "auto" and issubclass(method, MarkovChains),
        )

    def _start_chains(
        self, inputs: Tensor, targets: Tensor, plan: Plan, rng: np.random.Generator
    ) -> Inference:
        method = METHODS[self.inference]
        prior = Prior.for_inputs(
            inputs, self._widths, self._likelihood.outputs, method.output_prior_scale
        )
        if self._has_gains:
            n_flags = len(self._gaps_state["flagged"])
            roles = input_roles(self._features_state, self._schema.owners, n_flags)
            gains = Gains.for_inputs(
                roles, self._widths[-1], self._likelihood.n_located
            )
            prior = replace(prior, gains=gains)
        return method(Problem(inputs, targets, self._likelihood, prior), plan, rng)

    def _posterior(self, device: torch.device) -> Posterior[P]:
        return self._kept(device, lambda: self._build_posterior(device))

    def _build_posterior(self, device: torch.device) -> Posterior[P]:
        weights = torch.tensor(self._samples, device=device).double()
        samples = StackedMLP(self._widths, weights)
        gaps = Gaps(self._gaps_state, Layout(self._schema, device, torch.float64))
        features = Features(self._features_state, device)
        extrapolation = torch.tensor(self._extrapolation, device=device)
        return Posterior(
            samples, gaps, features, self._likelihood, extrapolation, self._n_for_gaps
        )

    def _summarise(self, X: TableLike, summary: Summary[P]) -> dict[str, Array]:
        schema, _, values = self._read_table(X)
        with self._threads():
            rows = torch.tensor(schema.encode(values), device=self._run_device)
            posterior = self._posterior(rows.device)
            found = posterior.summarise(rows, posterior.chunks(rows), summary)
            return {name: tensor.cpu().numpy() for name, tensor in found.items()}

    def _predict(self, X: TableLike, summary: Callable[[P], Tensor]) -> Array:
        """Summarise each row's predictive distribution; rows are the first axis."""
        return self._summarise(X, lambda mixture, _: {"y": summary(mixture)})["y"]

    def _predict_with_uncertainty(
        self, X: TableLike, task: Task | None = None, per_member: str | None = None
    ) -> Predictions:
        check_is_fitted(self)
        task = task or self._task

        def summary(predictive: P, positions: Tensor) -> dict[str, Tensor]:
            posterior = self._posterior(positions.device)
            return posterior.measure(predictive, task, per_member)

        return task.predictions(**self._summarise(X, summary))

    def _predict_by_sample(self, X: TableLike, summary: Callable[[P], Tensor]) -> Array:
        """`_predict` with a summary whose first axis is the networks, then the rows."""

        def by_row(predictive: P) -> Tensor:
            values = summary(predictive)
            # Rows with missing cells use fewer networks, so repeat those to match.
            copies = len(self._samples) // len(values)
            return torch.cat([values] * copies).swapaxes(0, 1)

        return self._predict(X, by_row).swapaxes(0, 1)
