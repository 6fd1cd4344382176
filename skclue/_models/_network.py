"""skclue's own networks, perhaps behind transformers: models with exact slopes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor

from .._base import fitted_schema
from .._table import Schema, as_table, quietly
from .._typing import Array, State, TableLike
from .._uncertainty import KINDS
from ..bnn import BayesianMLP, FittedNetwork, Posterior
from ._interface import (
    FiguresAndSlopes,
    Measure,
    Originals,
    Outcome,
    Reading,
    UncertaintyFunction,
)
from ._steps import Step, detach, flatten, transform
from ._transformed import TransformedFunction

# The samples' disagreement takes more of them to measure than their average does.
_N_COARSE_SAMPLES = {"total": 8, "aleatoric": 8, "epistemic": 32}
_N_VERIFYING_SAMPLES = {"total": 32, "aleatoric": 32, "epistemic": 68}


@dataclass(frozen=True)
class NetworkModel:
    """Some transformers, and then a Bayesian network."""

    steps: list[Step]
    network: BayesianMLP[Any]

    kinds = KINDS

    @classmethod
    def of(cls, estimator: Any) -> Self:
        """Take apart an estimator that ends in a network."""
        *steps, last = flatten(estimator)
        return cls(steps, last.estimator)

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

    def predict(self, X: TableLike, poll: str | None = None) -> Outcome:
        with quietly():
            rows = transform(self.steps, as_table(X).native) if self.steps else X
            location, amounts, members = FittedNetwork(self.network).predict(rows, poll)
        if self.classes is None:
            return Outcome(location, None, amounts, members)
        return Outcome(
            self.classes[location.argmax(axis=1)], location, amounts, members
        )

    def intervals(self, X: TableLike, level: float) -> Array:
        regressor: Any = self.network
        with quietly():
            rows = transform(self.steps, as_table(X).native)
            return regressor.predict_interval(rows, level)

    def inputs(self, X: TableLike) -> Array:
        schema = fitted_schema(self.network)
        with quietly():
            return schema.encode(schema.read(as_table(transform(self.steps, X))))

    def function(
        self, kind: str, originals: Originals, device: torch.device
    ) -> UncertaintyFunction:
        function = NetworkFunction(FittedNetwork(self.network).posterior(device), kind)
        if self.encodes_as(originals.schema):
            return function
        return TransformedFunction(function, self, originals)

    def encodes_as(self, schema: Schema) -> bool:
        """Tell whether the network can take a schema's encoded rows as they are."""
        if self.steps:
            return False
        return schema.with_encoding_of(fitted_schema(self.network)) == schema

    def estimate(
        self, encoded: Array, device: torch.device, most_samples: int | None
    ) -> Array:
        """Return `Outcome.figures` in single precision, by at most so many samples."""
        posterior = FittedNetwork(self.network).posterior(device)
        posterior = posterior.others(0, most_samples or len(posterior.strays))

        def summary(predictive: Any, _: Tensor) -> Tensor:
            location = predictive.location()
            if self.classes is None:
                location = self.centre + self.unit * location
            else:
                location = location.exp()
            return torch.column_stack([self.unit * predictive.uncertainty(), location])

        rows = torch.tensor(encoded, device=device)
        return posterior.summarise(rows, posterior.chunks(rows), summary).cpu().numpy()

    def detached(self) -> Self:
        steps = [replace(s, estimator=detach(s.estimator)) for s in self.steps]
        return type(self)(steps, detach(self.network))


@dataclass(frozen=True)
class NetworkFunction:
    """A network that encodes rows just as the search does."""

    posterior: Posterior[Any]
    kind: str

    def read(self, rows: Tensor, origins: Tensor, *, poll: bool = False) -> Reading:
        posterior, k = self.posterior, KINDS.index(self.kind)

        def summary(predictive: Any, _: Tensor) -> Tensor:
            figures = [predictive.uncertainty()[:, k], predictive.location()]
            if poll:
                figures.append(posterior.by_sample(predictive)[..., k])
            return torch.column_stack(figures)

        table = posterior.summarise(rows, posterior.chunks(rows), summary)
        end = table.shape[1] - poll * len(posterior.strays)
        return Reading(table[:, 0], table[:, 1:end], table[:, end:])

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

    def independent(self) -> Self:
        sizes = _N_COARSE_SAMPLES[self.kind], _N_VERIFYING_SAMPLES[self.kind]
        return replace(self, posterior=self.posterior.others(*sizes))

    def _summary(
        self, origins: Tensor, measure: Measure, predictive: Any, chunk: Tensor
    ) -> Tensor:
        uncertainty = predictive.uncertainty()[:, KINDS.index(self.kind)]
        return measure(uncertainty, predictive.location(), origins[chunk])
