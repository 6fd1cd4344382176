"""What the rest of skclue may know of a fitted network, beyond its public methods."""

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
        """What it predicts, with the measure that it reports."""
        return self.estimator._task

    @property
    def target_facts(self) -> State:
        """As `Target.facts`."""
        return self.estimator._target_facts

    def predict(
        self, X: TableLike, task: Task, per_member: str | None = None
    ) -> Predictions:
        """Predict and measure in one pass; ``per_member`` is as in `Model.predict`."""
        return self.estimator._predict_with_uncertainty(X, task, per_member)

    def posterior(self, device: torch.device) -> Posterior[Any]:
        """Rebuild the posterior samples on a device."""
        return self.estimator._posterior(device)
