"""The internals of a fitted network that the rest of skclue may use."""

from dataclasses import dataclass
from typing import Any

import torch

from .._task import Predictions, Task
from .._typing import State, TableLike
from ._base import BayesianMLP
from ._posterior import Posterior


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

    def posterior(self, device: torch.device) -> Posterior[Any]:
        """Rebuild the posterior samples on a device."""
        return self.estimator._posterior(device)
