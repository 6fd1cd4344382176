"""Predicting a class."""

import math
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._table import CategoricalColumn, Target, listing
from .._typing import Array
from ._measures import ConcaveMeasure, Entropy, Members
from ._predictions import Predictions
from ._task import Task, as_tensor


@dataclass(frozen=True, eq=False)
class Classification(Task):
    """A raw prediction is the logarithm of each class's probability."""

    classes: Array
    measure: ConcaveMeasure = field(default_factory=Entropy)

    name = "classification"

    @property
    def max_uncertainty(self) -> float:
        """The measure of the least certain probabilities."""
        return self.measure.maximum(len(self.classes))

    @property
    def unit(self) -> float:  # type: ignore[override]
        """What gives every measure the range of the entropy."""
        most = self.max_uncertainty
        return most / math.log(len(self.classes)) if most else 1.0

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
        scores = self.scores(as_tensor(self.to_raw(predictions.output)))
        return np.argsort(-scores.numpy(), kind="stable")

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
        return self.classes[output.argmax(axis=-1)]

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
        return decisions != truth

    def scores(self, raw: Tensor, decisions: Tensor | None = None) -> Tensor:
        return raw

    def drift(self, before: Tensor, after: Tensor) -> Tensor:
        """Return how far the predicted class trails its old score or a rival's."""
        old, predicted = before.max(-1, keepdim=True)
        is_predicted = torch.arange(after.shape[-1], device=after.device) == predicted
        new = after.where(is_predicted, -torch.inf).amax(-1)
        return old.squeeze(-1).maximum(after.amax(-1)).exp() - new.exp()

    def margin(self, raw: Tensor) -> Tensor:
        return self.scores(raw).topk(2).values.diff().squeeze(-1)

    def value_of_information(self, draws: Predictions, shifts: Array) -> Array:
        known = (draws.output.mean(axis=1, keepdims=True) + shifts).clip(min=0)
        known /= known.sum(axis=2, keepdims=True)
        return self.total(known.mean(axis=1)) - self.total(known).mean(axis=1)
