"""What the rest of skclue may know of a fitted network, beyond its public methods."""

from dataclasses import dataclass
from typing import Any

import torch

from .._typing import Array, State, TableLike
from .._uncertainty import Uncertainty
from ._base import BayesianMLP
from ._posterior import Posterior


@dataclass(frozen=True)
class FittedNetwork:
    """A view of a Bayesian regressor or classifier."""

    estimator: BayesianMLP[Any]

    @property
    def centre(self) -> float:
        """The prediction that the posterior calls 0."""
        return self.estimator._centre

    @property
    def unit(self) -> float:
        """What an uncertainty of 1 in the posterior is in the user's units."""
        return self.estimator._uncertainty_unit

    @property
    def target_facts(self) -> State:
        """As `Target.facts`."""
        return self.estimator._target_facts

    def predict(
        self, X: TableLike, poll: str | None = None
    ) -> tuple[Array, Uncertainty, Array]:
        """Return the means or probabilities and their uncertainty, in one pass.

        Last come the samples' parts, (rows, samples), of the kind to ``poll``, if any.
        """
        return self.estimator._predict_with_uncertainty(X, poll)

    def posterior(self, device: torch.device) -> Posterior[Any]:
        """Rebuild the posterior samples on a device."""
        return self.estimator._posterior(device)
