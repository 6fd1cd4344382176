"""skclue's own networks, perhaps behind transformers: models with exact slopes."""

import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor

from .._base import fitted_schema
from .._table import as_table, quietly
from .._typing import Array, State, TableLike
from .._uncertainty import KINDS
from ..bnn import BayesianMLP, FittedNetwork, Posterior
from ._interface import (
    FiguresAndSlopes,
    Measure,
    Originals,
    Outcome,
    UncertaintyFunction,
)
from ._steps import Step, flatten, transform
from ._transformed import TransformedFunction

# The samples' disagreement takes more of them to measure than their average does.
_N_COARSE_SAMPLES = {"total": 16, "aleatoric": 16, "epistemic": 48}


@dataclass(frozen=True)
class NetworkModel:
    """Some transformers, and then a Bayesian network."""

    steps: list[Step]
    network: BayesianMLP[Any]

    kinds = KINDS

    @classmethod
    def of(cls, estimator: Any) -> Self:
        """Take an estimator apart, refusing one that does not end in a network."""
        steps = list(flatten(estimator))
        if not steps or not isinstance(steps[-1].estimator, BayesianMLP):
            raise TypeError(
                "estimator must be a BayesianMLPRegressor, a BayesianMLPClassifier or "
                f"a Pipeline that ends in one; got {estimator!r}."
            )
        return cls(steps[:-1], steps[-1].estimator)

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Undo `to_state`."""
        return cls([Step(**step) for step in state["steps"]], state["network"])

    def to_state(self) -> State:
        return {"steps": [dict(vars(s)) for s in self.steps], "network": self.network}

    @property
    def classes(self) -> Array | None:
        return getattr(self.network, "classes_", None)

    @property
    def centre(self) -> float:
        return FittedNetwork(self.network).centre

    @property
    def unit(self) -> float:
        return FittedNetwork(self.network).unit

    def predict(self, X: TableLike) -> Outcome:
        with quietly():
            rows = transform(self.steps, X)
            location, uncertainty = FittedNetwork(self.network).predict(rows)
        if self.classes is None:
            return Outcome(location, None, uncertainty)
        return Outcome(self.classes[location.argmax(axis=1)], location, uncertainty)

    def inputs(self, X: TableLike) -> Array:
        schema = fitted_schema(self.network)
        with quietly():
            return schema.encode(schema.read(as_table(transform(self.steps, X))))

    def function(
        self, kind: str, originals: Originals, device: torch.device
    ) -> UncertaintyFunction:
        function = NetworkFunction(FittedNetwork(self.network).posterior(device), kind)
        schema, own = originals.schema, fitted_schema(self.network)
        if not self.steps and schema.with_encoding_of(own) == schema:
            return function
        return TransformedFunction(function, self, originals)

    def detached(self) -> Self:
        steps = [replace(s, estimator=copy.copy(s.estimator)) for s in self.steps]
        return type(self)(steps, copy.copy(self.network))


@dataclass(frozen=True)
class NetworkFunction:
    """A network that encodes rows just as the search does."""

    posterior: Posterior[Any]
    kind: str

    def evaluate(self, rows: Tensor, origins: Tensor, measure: Measure) -> Tensor:
        summary = partial(self._summary, origins, measure)
        return self.posterior.summarise(rows, self.posterior.chunks(rows), summary)

    def with_slopes(
        self, rows: Tensor, origins: Tensor, measure: Measure
    ) -> FiguresAndSlopes:
        return partial(
            self.posterior.summarise_with_gradient,
            chunks=self.posterior.chunks(rows),
            summary=partial(self._summary, origins, measure),
        )

    def coarse(self) -> Self:
        posterior = self.posterior.coarse(_N_COARSE_SAMPLES[self.kind])
        return replace(self, posterior=posterior)

    def _summary(
        self, origins: Tensor, measure: Measure, predictive: Any, chunk: Tensor
    ) -> Tensor:
        uncertainty = predictive.uncertainty()[:, KINDS.index(self.kind)]
        return measure(uncertainty, predictive.location(), origins[chunk])
