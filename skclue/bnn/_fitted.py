"""The internals of a fitted network that the rest of skclue may use."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .._task import Predictions, Task
from .._typing import Array, State, TableLike
from ._base import BayesianMLP
from ._likelihoods import PredictiveMixture
from ._posterior import Posterior
from ._regressor import BayesianMLPRegressor


@dataclass(frozen=True)
class FittedNetwork:
    """A view of a Bayesian regressor or classifier."""

    estimator: BayesianMLP[Any]

    @property
    def task(self) -> Task:
        """Regression or classification, with its measure of uncertainty."""
        return self.estimator._task

    @property
    def target_facts(self) -> State:
        """The training target's name, size and kind, from `Target.facts`."""
        return self.estimator._target_facts

    def predict(
        self, X: TableLike, task: Task, per_member: str | None = None
    ) -> Predictions:
        """Predict with uncertainty; ``per_member`` is as in `Model.predict`."""
        return self.estimator._predict_with_uncertainty(X, task, per_member)

    def predict_with_intervals(
        self, X: TableLike, level: float, per_member: str | None = None
    ) -> tuple[Predictions, Array]:
        """Return a regressor's `predict` and ``predict_interval``, from one pass."""
        network, task, tail = self.estimator, self.task, (1 - level) / 2
        assert isinstance(network, BayesianMLPRegressor)

        def summary(mixture: PredictiveMixture, at: Tensor) -> dict[str, Tensor]:
            found = self.posterior(at.device).measure(mixture, task, per_member)
            return found | {"ends": mixture.quantiles([tail, 1 - tail]).T}

        found = network._summarise(X, summary)
        ends = network._likelihood.decode(found.pop("ends"))
        return task.predictions(**found), ends

    def posterior(self, device: torch.device) -> Posterior[Any]:
        """Rebuild the posterior samples on a device."""
        return self.estimator._posterior(device)
