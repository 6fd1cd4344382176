"""The one class that stands for a model, and the variants of rows that it is asked."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._base import fitted_schema
from .._table import Schema, Table, as_table, quietly, wrap
from .._task import Classification, Predictions, Regression, Task
from .._training import threads_for
from .._typing import Array, Seed, State, TableLike
from .._uncertainty import KINDS
from ..bnn import BayesianMLP, FittedNetwork
from ._classifier import UncertaintyClassifier
from ._decisions import classification_task
from ._ensembles import member_weights
from ._estimators import (
    Step,
    choose_task,
    copy_rows,
    detach,
    flatten,
    is_frozen,
    transform,
    unfreeze,
)
from ._regressor import UncertaintyRegressor
from ._sources import interval_levels
from ._wrapper import Wrapper

_MAX_ROWS_MEASURED = 1000


@dataclass(frozen=True)
class Model:
    """A fitted model's predictions and their uncertainty, in the user's units.

    It is one of skclue's networks, perhaps behind transformers, or else anything that
    a wrapper takes.
    """

    #: A `BayesianMLP`, or the `Wrapper` of a user's model.
    predictor: Any
    #: The transformers before a network. A wrapper runs its own.
    transformers: list[Step] = field(default_factory=list)
    #: Of a network's classes, as `Classification.to_state`; None for its own task.
    task_state: State | None = None
    #: Of a wrapped regressor's target.
    centre: float = 0.0
    unit: float = 1.0
    #: The kinds of uncertainty that it knows.
    kinds: Sequence[str] = KINDS

    @classmethod
    def of(cls, estimator: Any, table: Table) -> Self:
        """Take any fitted estimator, wrapper or function, given rows that it takes."""
        if ends_in_network(estimator):
            return cls.of_network(estimator).with_costs(estimator, "auto")
        if not isinstance(wrapper := unfreeze(estimator), Wrapper):
            frozen = estimator if is_frozen(estimator) else FrozenEstimator(estimator)
            task = choose_task(estimator, "auto", table, None)
            wrapper = wrap_model(frozen, task, "auto", 0).fit(table.native)
        return cls.of_wrapper(wrapper, table)

    @classmethod
    def of_network(cls, estimator: Any, task_state: State | None = None) -> Self:
        """Take apart an estimator that ends in a network."""
        *steps, last = flatten(estimator)
        return cls(last.estimator, steps, task_state)

    @classmethod
    def of_wrapper(cls, wrapper: Wrapper, table: Table) -> Self:
        """See on some rows which kinds a model knows, and its target's scale."""
        found = cls(wrapper).predict(table.thin(_MAX_ROWS_MEASURED), labels=False)
        uncertainty = found.uncertainty
        kinds = [k for k in KINDS if not np.isnan(getattr(uncertainty, k)).any()]
        if not isinstance(wrapper._task, Regression):
            return cls(wrapper, kinds=kinds)
        # The target varies as the predictions do, and around them.
        variance = found.output.var() + np.mean(uncertainty.total**2)
        centre, unit = found.output.mean(), np.sqrt(variance) or 1
        return cls(wrapper, centre=float(centre), unit=float(unit), kinds=kinds)

    def with_costs(self, estimator: Any, error_costs: Any) -> Self:
        """Choose a network's measure and decision rule, given all of its estimator."""
        check_is_fitted(self.predictor)
        if (classes := self.task.classes) is None:
            return self
        task = classification_task(estimator, classes, error_costs)
        return replace(self, task_state=task.to_state())

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Undo `to_state`."""
        if "network" in state:
            steps = [Step(**step) for step in state["steps"]]
            return cls(state["network"], steps, state["task_state"])
        facts = {name: state[name] for name in ("centre", "unit", "kinds")}
        return cls(state["wrapper"], **facts)

    def to_state(self) -> State:
        """Return the estimators, in built-in containers."""
        if not self.is_network:
            facts = {"centre": self.centre, "unit": self.unit, "kinds": self.kinds}
            return {"wrapper": self.predictor} | facts
        return {
            "steps": [dict(vars(step)) for step in self.transformers],
            "network": self.predictor,
            "task_state": self.task_state,
        }

    @cached_property
    def is_network(self) -> bool:
        """Whether it is one of skclue's networks, and so has slopes of its own."""
        return not isinstance(self.predictor, Wrapper)

    @property
    def estimator(self) -> Any:
        """All of it, as one fitted estimator."""
        if not self.is_network:
            return self.predictor
        steps = [(step.name, step.estimator) for step in self.transformers]
        return Pipeline([*steps, ("network", self.predictor)])

    @property
    def steps(self) -> list[Step]:
        """The transformers that come first."""
        if self.is_network:
            return self.transformers
        return self.predictor._reader.steps[:-1]

    @cached_property
    def task(self) -> Task:
        """What it predicts, and how its uncertainty is measured."""
        own = self.predictor._task
        if not self.is_network:
            return Regression(self.centre, self.unit) if own.classes is None else own
        if own.classes is None:
            return own
        return Classification.from_state(own.classes, self.task_state)

    @property
    def interval_levels(self) -> Sequence[float] | None:
        """The only levels at which it has `intervals`, or None if any will do."""
        return None if self.is_network else interval_levels(self.predictor)

    @property
    def member_weights(self) -> Array | None:
        """The weights of its members, or None if all count alike."""
        return None if self.is_network else member_weights(self.predictor)

    def predict(
        self,
        X: TableLike,
        per_member: str | None = None,
        *,
        labels: bool = True,
        split: bool = True,
        copy: bool = True,
    ) -> Predictions:
        """Ask about raw rows or a `Table`, and each member about a kind, if given.

        Without ``labels``, the task decides in place of a classifier's own ``predict``.
        Without ``split``, members that the total does not need are not asked, and the
        parts may be NaN. Without ``copy``, the model may overwrite the rows.
        """
        if self.is_network:
            with quietly():
                rows = self._transform(X, copy=copy)
                return FittedNetwork(self.predictor).predict(
                    rows, self.task, per_member
                )
        rows, wrapper = _native(X), self.predictor

        def ask(rows: TableLike, *, copy: bool) -> Predictions:
            return wrapper._predictions(
                rows, per_member, labels=labels, split=split, copy=copy
            )

        with noting_model(wrapper):
            if (n_rows := rows.shape[0]) <= (size := wrapper._reader.rows_per_call):
                return ask(rows, copy=copy)
            chunks = np.split(np.arange(n_rows), range(size, n_rows, size))
            return Predictions.concatenate(
                [ask(some, copy=False) for some in map(wrap(rows).take, chunks)]
            )

    def predict_encoded(
        self,
        encoded: Array,
        device: torch.device,
        samples: range,
        per_member: str | None = None,
    ) -> Predictions:
        """Ask some of a network's posterior samples, in single precision."""
        posterior = FittedNetwork(self.predictor).posterior(device)
        posterior = posterior.subset(samples.start, len(samples))
        with threads_for():
            rows = torch.tensor(encoded, device=device)
            found = posterior.summarise(
                rows,
                posterior.chunks(rows),
                lambda mixture, _: posterior.measure(mixture, self.task, per_member),
            )
        return self.task.predictions(**{k: t.cpu().numpy() for k, t in found.items()})

    def intervals(
        self, X: TableLike, level: float, predicted: Array | None = None
    ) -> Array:
        """Return a regressor's central intervals of that probability, as (rows, 2).

        Its ``predicted`` means, if they are known, may spare a call.
        """
        return self._possible(self.stated_intervals(X, level, predicted))

    def coverage(self, X: TableLike, y: Array, level: float) -> float:
        """Return the share of the targets that lie within their intervals."""
        low, high = self.intervals(X, level).T
        return np.mean((low <= y) & (y <= high))

    def stated_intervals(
        self, X: TableLike, level: float, predicted: Array | None = None
    ) -> Array:
        """As `intervals`, but a network's may reach below zero for an amount."""
        if not self.is_network:
            with noting_model(self.predictor):
                return self.predictor._intervals(_native(X), level, predicted)
        with quietly():
            return self.predictor.predict_interval(self._transform(X), level)

    def predict_with_intervals(
        self,
        X: TableLike,
        per_member: str,
        level: float | None,
        known: Predictions | None = None,
    ) -> tuple[Predictions, Array | None]:
        """Return `predict`, unless it is ``known``, and any `intervals` at a level."""
        if level is None:
            return known or self.predict(X, per_member), None
        if known is not None or not self.is_network:
            known = known or self.predict(X, per_member)
            return known, self.intervals(X, level, known.output)
        with quietly():
            found, ends = FittedNetwork(self.predictor).predict_with_intervals(
                self._transform(X), level, per_member
            )
        return found, self._possible(ends)

    def inputs(self, X: TableLike, *, copy: bool = True) -> TableLike:
        """Return what the estimator after the `steps` makes of raw rows."""
        with quietly():
            rows = self._transform(X, copy=copy)
            if not self.is_network:
                return rows
            schema = fitted_schema(self.predictor)
            return schema.encode(schema.read(as_table(rows)))

    def encodes_as(self, schema: Schema) -> bool:
        """Tell whether it is a network that takes a schema's encoded rows unchanged."""
        if self.transformers or not self.is_network:
            return False
        return schema.with_encoding_of(fitted_schema(self.predictor)) == schema

    def detached(self) -> Self:
        """Return a copy that a later fit of a frozen estimator leaves alone."""
        if self.is_network:
            steps = [replace(s, estimator=detach(s.estimator)) for s in self.steps]
            return replace(self, predictor=detach(self.predictor), transformers=steps)
        # copy.copy would take the forest of errors apart, and put it together again.
        wrapper = object.__new__(type(self.predictor))
        vars(wrapper).update(vars(self.predictor))
        wrapper.estimator = wrapper.estimator_ = detach(wrapper.estimator_)
        return replace(self, predictor=wrapper)

    def _possible(self, ends: Array) -> Array:
        """Cut off a network's intervals for an amount at zero."""
        if self.is_network and FittedNetwork(self.predictor).target_facts["is_amount"]:
            return ends.clip(min=0)
        return ends

    def _transform(self, X: TableLike, *, copy: bool = True) -> TableLike:
        if not (steps := self.steps):
            return X
        return transform(steps, copy_rows(_native(X)) if copy else _native(X))


@dataclass(frozen=True)
class Variants:
    """Some rows, whose variants keep their dtypes and the cells that do not differ.

    A variant's *row id* is the position of its original.
    """

    model: Model
    schema: Schema
    table: Table
    values: Array
    device: torch.device

    @cached_property
    def n_samples(self) -> int:
        """How many posterior samples `predict_variants` can choose among, if any."""
        if not self.model.is_network:
            return 0
        return FittedNetwork(self.model.predictor).posterior(self.device).n_samples

    @cached_property
    def needs_no_table(self) -> bool:
        """Whether the model is a network that encodes rows as the schema does."""
        return self.model.encodes_as(self.schema)

    def predict_variants(
        self,
        values: Array,
        row_ids: Array,
        samples: range | None = None,
        *,
        per_member: str | None = None,
        labels: bool = False,
        split: bool = True,
    ) -> Predictions:
        """Return `Model.predict` for new values of the rows at ``row_ids``.

        With ``samples``, a network asks only those, in single precision. Other models
        ignore them.
        """
        model, schema = self.model, self.schema
        if samples and self.needs_no_table:
            encoded = schema.encode(values)
            return model.predict_encoded(encoded, self.device, samples, per_member)
        X = self.write(values, row_ids, differ(values, self.values[row_ids]))
        if self._has_blank_column:
            X = schema.with_training_dtypes(wrap(X), self.values).native
        if samples and model.is_network:
            encoded = model.inputs(X, copy=False)
            return model.predict_encoded(encoded, self.device, samples, per_member)
        return model.predict(X, per_member, labels=labels, split=split, copy=False)

    def write(
        self, values: Array, row_ids: Array, where: Array, *, exact: bool = False
    ) -> TableLike:
        """Return variants as a new table; the last two are as in `Schema.write`."""
        return self.schema.write(self.table, values, where, rows=row_ids, exact=exact)

    @cached_property
    def _has_blank_column(self) -> bool:
        return bool(np.isnan(self.values).all(axis=0).any())


def differ(values: Array, others: Array) -> Array:
    """Mark the cells that are not the same. Two gaps are."""
    return (values != others) & ~(np.isnan(values) & np.isnan(others))


def ends_in_network(estimator: Any) -> bool:
    """Tell whether it is one of skclue's networks that predicts."""
    steps = list(flatten(estimator))
    return bool(steps) and isinstance(steps[-1].estimator, BayesianMLP)


def wrap_model(
    estimator: Any, task: str, error_costs: Any, random_state: Seed
) -> Wrapper:
    """Return the unfitted wrapper for a model's task."""
    if task == "regression":
        return UncertaintyRegressor(estimator, random_state=random_state)
    return UncertaintyClassifier(
        estimator, error_costs=error_costs, random_state=random_state
    )


def task_state_of(wrapper: Wrapper) -> State | None:
    """Return the measure and the decision rule that a classifier's wrapper chose."""
    return getattr(wrapper, "_task_state", None)


def check_kind(parameter: str, kind: str, model: Model) -> None:
    """Raise unless a model knows a kind of uncertainty."""
    if kind not in model.kinds:
        wrapper = {"regression": "Regressor", "classification": "Classifier"}
        raise ValueError(
            f"{parameter}={kind!r}, but this model knows only its total. To split "
            f"that, explain Uncertainty{wrapper[model.task.name]}(model, n_refits=10), "
            "and fit on the model's training rows and their y."
        )


@contextmanager
def noting_model(wrapper: Wrapper) -> Iterator[None]:
    """Add a note to any error, saying that the explained model raised it."""
    try:
        with quietly():
            yield
    except Exception as error:
        error.add_note(
            f"Raised for the explained {wrapper._name}. It must take X's columns, and "
            "also rows that mix the cells of two of X's."
        )
        raise


def _native(X: TableLike) -> TableLike:
    """Return the user's own table. To wrap a frame takes a tenth of a quick call."""
    if isinstance(X, Table):
        return X.native
    is_plain = type(X) in {pd.DataFrame, np.ndarray} and X.ndim == 2 and len(X)
    return X if is_plain else as_table(X).native
