"""skclue's own networks, perhaps behind transformers: models with exact slopes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from .._base import fitted_schema
from .._table import Schema, as_table, quietly
from .._task import Classification, Predictions, Task
from .._typing import Array, State, TableLike
from .._uncertainty import KINDS
from ..bnn import BayesianMLP, FittedNetwork, Posterior
from ._decisions import classification_task
from ._interface import Loss, Originals, Outputs, UncertaintyFunction, WithSlopes
from ._steps import Step, detach, flatten, transform
from ._transformed import TransformedFunction

# The samples' disagreement takes more of them to measure than their average does.
_N_COARSE_SAMPLES = {"total": 8, "aleatoric": 8, "epistemic": 32}
_N_VERIFYING_SAMPLES = {"total": 32, "aleatoric": 32, "epistemic": 68}


@dataclass(frozen=True)
class NetworkModel:
    """Some transformers, and then a Bayesian neural network."""

    steps: list[Step]
    network: BayesianMLP[Any]
    #: Of a classifier, as `Classification.to_state`; None for the network's own task.
    task_state: State | None = None

    kinds = KINDS
    interval_levels = member_weights = None

    @classmethod
    def of(cls, estimator: Any, task_state: State | None = None) -> Self:
        """Take apart an estimator that ends in a network."""
        *steps, last = flatten(estimator)
        return cls(steps, last.estimator, task_state)

    @classmethod
    def with_costs(cls, estimator: Any, error_costs: Any) -> Self:
        """As `of`, and choose a fitted classifier's measure and decision rule."""
        model = cls.of(estimator)
        check_is_fitted(model.network)
        if (classes := model.task.classes) is None:
            return model
        task = classification_task(estimator, classes, error_costs)
        return replace(model, task_state=task.to_state())

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Undo `to_state`."""
        steps = [Step(**step) for step in state["steps"]]
        return cls(steps, state["network"], state["task_state"])

    def to_state(self) -> State:
        steps = [dict(vars(step)) for step in self.steps]
        return {"steps": steps, "network": self.network, "task_state": self.task_state}

    @cached_property
    def task(self) -> Task:
        own = FittedNetwork(self.network).task
        if own.classes is None:
            return own
        return Classification.from_state(own.classes, self.task_state)

    def predict(self, X: TableLike, per_member: str | None = None) -> Predictions:
        with quietly():
            rows = transform(self.steps, as_table(X).native) if self.steps else X
            return FittedNetwork(self.network).predict(rows, self.task, per_member)

    def intervals(self, X: TableLike, level: float) -> Array:
        regressor: Any = self.network
        with quietly():
            rows = transform(self.steps, as_table(X).native)
            ends = regressor.predict_interval(rows, level)
        is_amount = FittedNetwork(regressor).target_facts["is_amount"]
        return ends.clip(min=0) if is_amount else ends

    def inputs(self, X: TableLike) -> Array:
        schema = fitted_schema(self.network)
        with quietly():
            return schema.encode(schema.read(as_table(transform(self.steps, X))))

    def function(
        self,
        kind: str,
        originals: Originals,
        device: torch.device,
        *,
        decides: bool = False,
    ) -> UncertaintyFunction:
        posterior = FittedNetwork(self.network).posterior(device)
        function = NetworkFunction(posterior, self.task, kind)
        if self.encodes_as(originals.schema):
            return function
        return TransformedFunction(function, self, originals)

    def encodes_as(self, schema: Schema) -> bool:
        """Tell whether the network can take a schema's encoded rows as they are."""
        if self.steps:
            return False
        return schema.with_encoding_of(fitted_schema(self.network)) == schema

    def predict_encoded(
        self, encoded: Array, device: torch.device, samples: range | None
    ) -> Predictions:
        """Predict in single precision, with some posterior samples or else all."""
        posterior = FittedNetwork(self.network).posterior(device)
        samples = samples or range(posterior.n_samples)
        posterior = posterior.subset(samples.start, len(samples))
        rows = torch.tensor(encoded, device=device)
        found = posterior.summarise(
            rows, posterior.chunks(rows), lambda p, _: posterior.measure(p, self.task)
        )
        return self.task.predictions(**{k: t.cpu().numpy() for k, t in found.items()})

    def detached(self) -> Self:
        steps = [replace(s, estimator=detach(s.estimator)) for s in self.steps]
        return type(self)(steps, detach(self.network), self.task_state)


@dataclass(frozen=True)
class NetworkFunction:
    """A network that encodes rows just as the search does."""

    posterior: Posterior[Any]
    task: Task
    kind: str

    def __call__(self, rows: Tensor, row_ids: Tensor) -> Outputs:
        posterior = self.posterior
        found = posterior.summarise(
            rows,
            posterior.chunks(rows),
            lambda predictive, _: posterior.measure(predictive, self.task),
        )
        return self._outputs(found)

    def with_slopes(self, rows: Tensor, row_ids: Tensor, loss: Loss) -> WithSlopes:
        posterior, chunks = self.posterior, self.posterior.chunks(rows)

        def summary(predictive: Any, positions: Tensor) -> dict[str, Tensor]:
            found = posterior.measure(predictive, self.task)
            return found | {"loss": loss(self._outputs(found), row_ids[positions])}

        def evaluate(rows: Tensor) -> tuple[Outputs, Tensor]:
            found = posterior.summarise_with_gradient(rows, chunks, summary)
            return self._outputs(found), found["gradient"]

        return evaluate

    def coarse(self) -> Self:
        posterior = self.posterior.coarse(_N_COARSE_SAMPLES[self.kind])
        return replace(self, posterior=posterior)

    def independent(self) -> Self:
        sizes = _N_COARSE_SAMPLES[self.kind], _N_VERIFYING_SAMPLES[self.kind]
        return replace(self, posterior=self.posterior.held_out(*sizes))

    def _outputs(self, found: dict[str, Tensor]) -> Outputs:
        return Outputs(found[self.kind], found["raw"])
