"""Predicting a number."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from .._table import Target
from .._typing import Array
from ._measures import Members, Numbers, StandardDeviation
from ._task import Predictions, Task, shares


@dataclass(frozen=True)
class Regression(Task):
    """A raw prediction is ``(mean - centre) / unit``."""

    centre: float = 0.0
    unit: float = 1.0

    name = "regression"
    measure = StandardDeviation()
    classes = None
    loss_name = "squared error"

    def to_raw(self, output: Array) -> Array:
        return (output[..., None] - self.centre) / self.unit

    def from_raw(self, raw: Array) -> Array:
        return raw[..., 0] * self.unit + self.centre

    def predict(self, output: Array) -> Array:
        return output

    def typical(self, prediction: Array) -> float:
        return float(prediction.mean())

    def to_decisions(self, prediction: Array) -> Array:
        return prediction

    def read_truth(self, target: Target) -> Array:
        return target.numbers()

    def losses(self, truth: Array, decisions: Array) -> Array:
        return (decisions - truth) ** 2

    def disagreement(self, outputs: Array, weights: Array | None = None) -> Array:
        members = Members(outputs, weights=shares(weights))
        return np.sqrt(members.average((outputs - members.average(outputs)) ** 2))

    def scores(self, raw: Numbers, decisions: Numbers = None) -> Numbers:
        return raw

    def drift(self, before: Numbers, after: Numbers) -> Numbers:
        return abs(after - before)[..., 0]

    def margin(self, raw: Tensor) -> Tensor:
        return raw[..., 0]

    def value_of_information(
        self, draws: Predictions, shifts: Array, now: Predictions
    ) -> Array:
        usual, own = (
            np.mean(each.uncertainty.total**2, axis=1) + each.output.var(axis=1)
            for each in (draws, now)
        )
        explained = np.minimum(shifts.var(axis=(1, 2)), usual)
        # Precisions add up, and the cell's is 1 / (usual - explained) - 1 / usual.
        kept, gained = usual * (usual - explained), own * explained
        left = np.divide(kept, kept + gained, out=np.ones_like(own), where=gained > 0)
        return np.sqrt(own) * (1 - np.sqrt(left))
