"""Predicting a class."""

import math
import warnings
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._table import CategoricalColumn, Target, listing
from .._typing import Array, State
from ._decision_rule import DecisionRule
from ._measures import CONCAVE_MEASURES, ConcaveMeasure, Entropy, ExpectedCost, Members
from ._predictions import Predictions
from ._task import Task, as_tensor

# Enough to put a model's own decision ahead of the class that the rule would pick.
_LEAD = 1e-9


@dataclass(frozen=True, eq=False)
class Classification(Task):
    """A raw prediction is the logarithm of each class's probability."""

    classes: Array
    measure: ConcaveMeasure = field(default_factory=Entropy)
    rule: DecisionRule = field(default_factory=DecisionRule)

    name = "classification"

    @classmethod
    def from_state(cls, classes: Array, state: State | None) -> Self:
        """Undo `to_state`. None is the entropy, with no known rule."""
        if state is None:
            return cls(classes)
        measure = CONCAVE_MEASURES[state["measure"]](**state["measure_fields"])
        return cls(classes, measure, DecisionRule(**state["rule"]))

    def to_state(self) -> State:
        """Return the measure and the rule, in built-in types."""
        return {
            "measure": self.measure.name,
            "measure_fields": dict(vars(self.measure)),
            "rule": asdict(self.rule),
        }

    @cached_property
    def max_uncertainty(self) -> float:
        """The measure of the least certain probabilities."""
        return self.measure.maximum(len(self.classes))

    @cached_property
    def unit(self) -> float:  # type: ignore[override]
        """What gives every measure the range of the entropy."""
        most = self.max_uncertainty
        return most / math.log(len(self.classes)) if most else 1.0

    @property
    def loss_name(self) -> str:
        return "cost" if isinstance(self.measure, ExpectedCost) else "errors"

    def position_of(self, label: Any) -> int:
        """Return the position of the user's ``target_class``."""
        labels = self.classes.tolist()
        if np.ndim(label) or label not in labels:
            raise ValueError(
                f"target_class must be one of {listing(labels, limit=50)}; got "
                f"{label!r}."
            )
        return labels.index(label)

    def mask(self, positions: Array) -> Array:
        """Turn a class's position for each row into a (rows, classes) mask."""
        return positions[:, None] == np.arange(len(self.classes))

    def ranking(self, predictions: Predictions) -> Array:
        """Return each row's class positions in order, the predicted one first."""
        raw = as_tensor(self.to_raw(predictions.output))
        decisions = torch.from_numpy(self.to_decisions(predictions.prediction))
        return np.argsort(-self.scores(raw, decisions).numpy(), kind="stable")

    def sides(self, predictions: Predictions) -> Array:
        """Return (rows, 2) positions: both of two classes, or else the leading two."""
        leading = self.ranking(predictions)[:, :2]
        return np.sort(leading) if len(self.classes) == 2 else leading

    def total(self, proba: Array) -> Array:
        """Measure probabilities, whose classes are the last axis."""
        return self.measure.value(as_tensor(proba).log()).numpy()

    def proba(self, predictions: Predictions) -> Array:
        return predictions.output

    def split(self, members: Members) -> dict[str, Tensor]:
        return {k: part / self.unit for k, part in self.measure.split(members).items()}

    def to_raw(self, output: Array) -> Array:
        return np.log(output.clip(min=np.finfo(float).tiny))

    def from_raw(self, raw: Array) -> Array:
        return np.exp(raw)

    def predict(self, output: Array) -> Array:
        scores = self.rule.scores(as_tensor(self.to_raw(output)))
        return self.classes[scores.numpy().argmax(axis=-1)]

    def typical(self, prediction: Array) -> Any:
        return pd.Series(prediction).mode()[0]

    def to_decisions(self, prediction: Array) -> Array:
        return pd.Index(self.classes).get_indexer(prediction)

    def read_truth(self, target: Target) -> Array:
        column = CategoricalColumn("y", self.classes.tolist())
        positions, unseen = column.read(target.values)
        problem = (
            f"y holds {listing(unseen, 5)}, but the model's classes are "
            f"{listing(self.classes)}."
        )
        if np.isnan(positions).mean() >= 0.5:
            raise ValueError(f"{problem} Write y as in training.")
        if unseen:
            warnings.warn(
                f"{problem} Those rows count as errors.", UserWarning, stacklevel=3
            )
        return positions

    def losses(self, truth: Array, decisions: Array) -> Array:
        if not isinstance(self.measure, ExpectedCost):
            return decisions != truth
        # A class that the model lacks costs as much as the decision ever does.
        costs = np.vstack([self.measure.costs, np.max(self.measure.costs, axis=0)])
        return costs[np.nan_to_num(truth, nan=-1).astype(int), decisions]

    def scores(self, raw: Tensor, decisions: Tensor | None = None) -> Tensor:
        scores = self.rule.scores(raw)
        if decisions is None:
            return scores
        is_decided = (
            torch.arange(raw.shape[-1], device=raw.device) == decisions[..., None]
        )
        return scores.where(~is_decided, scores.amax(-1, keepdim=True) + _LEAD)

    def drift(self, before: Tensor, after: Tensor) -> Tensor:
        """Return how far the predicted class trails its old score or a rival's."""
        old, predicted = before.max(-1, keepdim=True)
        is_predicted = torch.arange(after.shape[-1], device=after.device) == predicted
        new = after.where(is_predicted, -torch.inf).amax(-1)
        return old.squeeze(-1).maximum(after.amax(-1)).exp() - new.exp()

    def margin(self, raw: Tensor) -> Tensor:
        # A model that has seen one class has no runner-up, and a margin of 0.
        leading = self.scores(raw).topk(min(2, len(self.classes))).values
        return leading[..., -1] - leading[..., 0]

    def value_of_information(self, draws: Predictions, shifts: Array) -> Array:
        known = (draws.output.mean(axis=1, keepdims=True) + shifts).clip(min=0)
        known /= known.sum(axis=2, keepdims=True)
        return self.total(known.mean(axis=1)) - self.total(known).mean(axis=1)
