"""See the explained estimator as some transformers and a Bayesian network."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._table import as_table, quietly
from .._typing import Array, State, TableLike
from ..bnn._base import BayesianMLP


def unfreeze(estimator: Any) -> Any:
    """Return what a ``FrozenEstimator`` holds, or the estimator itself."""
    while isinstance(estimator, FrozenEstimator):
        estimator = estimator.estimator
    return estimator


@dataclass(frozen=True)
class Step:
    """An estimator within a pipeline, however deeply nested."""

    name: str
    estimator: Any
    is_frozen: bool

    def __str__(self) -> str:
        return f"{self.name!r} ({type(self.estimator).__name__})"


def flatten(estimator: Any, name: str = "", frozen: bool = False) -> Iterator[Step]:
    """Yield the steps that a row passes through, in order."""
    frozen = frozen or isinstance(estimator, FrozenEstimator)
    estimator = unfreeze(estimator)
    if isinstance(estimator, Pipeline):
        for inner, step in estimator.steps:
            yield from flatten(step, f"{name}__{inner}" if name else inner, frozen)
    elif estimator is not None and estimator != "passthrough":
        yield Step(name, estimator, frozen)


@dataclass(frozen=True)
class Model:
    """The explained estimator, taken apart."""

    steps: list[Step]
    network: BayesianMLP[Any]

    @classmethod
    def of(cls, estimator: Any) -> Self:
        """Take an estimator apart, refusing one that has no uncertainty to explain."""
        steps = list(flatten(estimator))
        if not steps or not isinstance(steps[-1].estimator, BayesianMLP):
            raise TypeError(
                "estimator must be a BayesianMLPRegressor, a BayesianMLPClassifier or "
                f"a Pipeline that ends in one; got {estimator!r}."
            )
        return cls(steps[:-1], steps[-1].estimator)

    @property
    def unit(self) -> float:
        """What an uncertainty of 1 in a search is in the user's units."""
        return self.network._uncertainty_unit

    def locations(self, prediction: Array, proba: Array | None) -> Array:
        """Return predictions as an `Aim` takes them."""
        if proba is not None:
            return np.log(proba.clip(min=np.finfo(float).tiny))
        network: Any = self.network
        return (prediction[:, None] - network._centre) / self.unit

    def to_state(self) -> State:
        """Return the estimators, in built-in containers."""
        return {"steps": [dict(vars(s)) for s in self.steps], "network": self.network}

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Undo `to_state`."""
        return cls([Step(**step) for step in state["steps"]], state["network"])

    def snapshot(self) -> Self:
        """Return a copy that a later fit of a frozen estimator leaves alone."""
        steps = [replace(s, estimator=copy.copy(s.estimator)) for s in self.steps]
        return type(self)(steps, copy.copy(self.network))

    def transform(self, X: TableLike) -> TableLike:
        """Return the table that the network gets."""
        for step in self.steps:
            try:
                X = step.estimator.transform(X)
            except Exception as error:
                error.add_note(f"Raised by the explained pipeline's step {step}.")
                raise
        return X

    def encode(self, X: TableLike) -> Array:
        """Return the network's encoding of raw rows."""
        schema = self.network._schema
        with quietly():
            return schema.encode(schema.read(as_table(self.transform(X))))
