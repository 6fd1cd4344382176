"""Predicting a number."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from .._table import Target
from .._typing import Array
from ._measures import StandardDeviation
from ._predictions import Predictions
from ._task import Task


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

    def scores(self, raw: Tensor, decisions: Tensor | None = None) -> Tensor:
        return raw

    def drift(self, before: Tensor, after: Tensor) -> Tensor:
        return (after - before).abs().squeeze(-1)

    def margin(self, raw: Tensor) -> Tensor:
        return raw.squeeze(-1)

    def value_of_information(self, draws: Predictions, shifts: Array) -> Array:
        variance = np.mean(draws.uncertainty.total**2, axis=1) + draws.output.var(
            axis=1
        )
        left = variance - shifts.var(axis=(1, 2))
        return np.sqrt(variance) - np.sqrt(left.clip(min=0))
