"""Predict the size of a regressor's error, and an interval for its target."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.linear_model import GammaRegressor

from ..._table import Schema, warn
from ..._typing import Array, State, TableLike
from ._forest import QuantileForest
from ._inputs import encode, infer_schema
from ._intervals import (
    QUANTILES,
    calibrated,
    conformity_scores,
    interval_at,
    nested_intervals,
)

_MAX_ROWS_CALIBRATED, _ROWS_PER_BATCH = 20_000, 2000
# In multiples of the unit. Sizes and squares need a logarithm.
_FLOOR = 1e-6


@dataclass(frozen=True)
class ErrorModel:
    """A quantile forest of the errors, calibrated on the rows that its trees lacked."""

    schema: Schema
    forest: QuantileForest
    #: The forest's first input is ``(prediction - centre) / unit``.
    centre: float
    #: The root mean square error.
    unit: float
    #: The standard deviation is ``unit * factor * size**power``, where the size is the
    #: forest's mean absolute error. If that tells nothing, the power is 0.
    factor: float
    power: float
    #: The sizes of the calibration rows, sorted, and their conformity scores.
    sizes: Array
    scores: Array

    @classmethod
    def fit(
        cls,
        X: TableLike,
        predicted: Array,
        y: Array,
        groups: Array,
        limits: tuple[float, float],
        rng: np.random.Generator,
    ) -> Self:
        """Learn from predictions by models that never saw these rows' groups."""
        schema, centre = infer_schema(X), float(predicted.mean())
        unit = float(np.sqrt(np.mean((y - predicted) ** 2)))
        inputs = _inputs(schema, X, (predicted - centre) / (unit or 1))
        errors = (y - predicted) / (unit or 1)
        forest, is_out = QuantileForest.fit(inputs, errors, groups, rng)

        rows = rng.permutation(len(y))[:_MAX_ROWS_CALIBRATED]
        sizes = forest.mean_size(inputs[rows], is_out[rows]) + _FLOOR
        rows, sizes = rows[sizes.argsort()], np.sort(sizes)
        scores = []
        for batch in _batches(rows):
            quantiles = forest.quantiles(inputs[batch], QUANTILES, is_out[batch])
            nested = nested_intervals(predicted[batch], unit * quantiles, limits)
            scores.append(conformity_scores(nested, y[batch]))
        law = _power_law(sizes, errors[rows])
        return cls(schema, forest, centre, unit, *law, sizes, np.concatenate(scores))

    def std(self, X: TableLike, predicted: Array) -> Array:
        """Return the root mean square error that is expected of each row."""
        sizes = self.forest.mean_size(self._inputs(X, predicted)) + _FLOOR
        return self.unit * self.factor * sizes**self.power

    def intervals(
        self, X: TableLike, predicted: Array, level: float, limits: tuple[float, float]
    ) -> Array:
        """Return (rows, 2) intervals that hold ``level`` of new targets."""
        if level > len(self.scores) / (len(self.scores) + 1):
            warn(
                f"{len(self.scores)} errors are too few to calibrate intervals at "
                f"{level}, so these may hold fewer targets. Pass fit more rows."
            )
        inputs, ends = self._inputs(X, predicted), []
        for batch in _batches(np.arange(len(inputs))):
            quantiles = self.forest.quantiles(inputs[batch], QUANTILES)
            nested = nested_intervals(predicted[batch], self.unit * quantiles, limits)
            sizes = self.forest.mean_size(inputs[batch]) + _FLOOR
            positions = calibrated(self.scores, self.sizes, sizes, level)
            ends.append(interval_at(nested, positions))
        return np.concatenate(ends)

    def to_state(self) -> State:
        """Return the model, in terms that name no private class of skclue."""
        parts = {"schema": self.schema.to_state(), "forest": dict(vars(self.forest))}
        return vars(self) | parts

    def _inputs(self, X: TableLike, predicted: Array) -> Array:
        return _inputs(self.schema, X, (predicted - self.centre) / (self.unit or 1))


@dataclass(frozen=True)
class BoostedErrorModel:
    """What format 2 saved in place of an `ErrorModel`. It has no intervals."""

    schema: Schema
    #: Predicts the squared error, over ``scale`` squared.
    trees: Any
    scale: float

    def std(self, X: TableLike, predicted: Array) -> Array:
        """As `ErrorModel.std`."""
        squares = self.trees.predict(encode(self.schema, X, predicted))
        return self.scale * np.sqrt(squares)


def error_model_from_state(state: State) -> ErrorModel | BoostedErrorModel:
    """Undo `ErrorModel.to_state`."""
    state = state | {"schema": Schema.from_state(state["schema"])}
    if "forest" not in state:
        return BoostedErrorModel(**state)
    state["forest"] = QuantileForest(**state["forest"])
    return ErrorModel(**state)


def _inputs(schema: Schema, X: TableLike, scaled_predictions: Array) -> Array:
    return np.ascontiguousarray(encode(schema, X, scaled_predictions), np.float32)


def _batches(rows: Array) -> list[Array]:
    return np.split(rows, range(_ROWS_PER_BATCH, len(rows), _ROWS_PER_BATCH))


def _power_law(sizes: Array, errors: Array) -> tuple[float, float]:
    """Fit the standard deviation by maximum likelihood, as `ErrorModel.factor` says."""
    # The gamma loss is the likelihood of a normal's variance, on a log scale.
    variance = GammaRegressor(alpha=1 / len(errors))
    variance.fit(np.log(sizes)[:, None], errors**2 + _FLOOR)
    if variance.coef_[0] <= 0:
        return 1.0, 0.0
    return float(np.exp(variance.intercept_ / 2)), float(variance.coef_[0] / 2)
