"""Predict the size of a regressor's error, and an interval for its target."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.linear_model import GammaRegressor

from ..._evidence import encode, infer_schema
from ..._table import Schema
from ..._typing import Array, State, TableLike
from .._copies import Resampling
from ._forest import QuantileForest, leave_out
from ._intervals import (
    QUANTILES,
    allowing_for_drift,
    calibrated,
    conformity_scores,
    effective_rows,
    interval_at,
    nested_intervals,
    rows_needed,
)

_MAX_ROWS_CALIBRATED, _ROWS_PER_BATCH = 20_000, 2000
# In multiples of the unit. Squares need a logarithm.
_FLOOR = 1e-6
# The least rows in a leaf, in the order tried, and the quantiles that judge them.
_LEAF_ROWS, _JUDGED = (36, 15, 6), np.array([0.05, 0.25, 0.75, 0.95])
# A size is too noisy to scale the errors in full.
_SIZE_POWER = 0.5
# Targets that pile up on a limit never lie beyond it, so a central interval holds more
# than its level. Narrowing it all the way would cost many far misses at the other end.
_MAX_EXCESS_COVER = 0.02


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
    #: The sizes of the calibration rows, sorted; their conformity scores and weights.
    sizes: Array
    scores: Array
    weights: Array
    #: Their stretches of time, or all 0.
    periods: Array
    #: The share of the targets that lie on a limit.
    piled_share: float

    @classmethod
    def fit(
        cls,
        resampling: Resampling,
        predicted: Array,
        y: Array,
        weights: Array,
        limits: tuple[float, float],
    ) -> Self:
        """Learn from predictions by models that never saw these rows; NaN if none."""
        clusters, rng = resampling.clusters, resampling.rng
        rows = np.flatnonzero(~np.isnan(predicted + y) & (weights > 0))
        rows = rows[
            np.unique(clusters.duplicates.originals[rows], return_index=True)[1]
        ]
        X, predicted, y = resampling.data.take(rows).X, predicted[rows], y[rows]
        weights, blocks = weights[rows] / weights[rows].max(), resampling.blocks(rows)
        periods = resampling.folds[rows] if resampling.is_forward else 0 * rows

        schema, centre = infer_schema(X, clusters.unread), float(predicted.mean())
        unit = float(np.sqrt(np.average((y - predicted) ** 2, weights=weights)))
        inputs = _inputs(schema, X, (predicted - centre) / (unit or 1))
        errors = (y - predicted) / (unit or 1)
        is_out = leave_out(blocks, rng)
        # Over time, a period's size says little of the next one's.
        power = 0.0 if resampling.is_forward else _SIZE_POWER
        forest = _best_forest(inputs, errors, weights, is_out, power, rng)

        rows = rng.permutation(len(y))[:_MAX_ROWS_CALIBRATED]
        sizes = forest.mean_size(forest.leaves(inputs[rows]), is_out[rows])
        rows, sizes = rows[sizes.argsort()], np.sort(sizes)
        scores = []
        for batch in _batches(rows):
            quantiles = forest.quantiles(
                forest.leaves(inputs[batch]), QUANTILES, is_out[batch]
            )
            nested = nested_intervals(predicted[batch], unit * quantiles, limits)
            scores.append(conformity_scores(nested, y[batch]))
        law = _power_law(sizes, errors[rows], weights[rows])
        calibration = sizes, np.concatenate(scores), weights[rows], periods[rows]
        piled_share = float(np.average(np.isin(y, limits), weights=weights))
        return cls(schema, forest, centre, unit, *law, *calibration, piled_share)

    def reaches(self, level: float) -> bool:
        """Tell whether there are enough calibration rows for a confidence level."""
        return bool(effective_rows(self.weights) >= rows_needed(level))

    def std(self, X: TableLike, predicted: Array) -> Array:
        """Return the root mean square error that is expected of each row."""
        leaves = self.forest.leaves(self._inputs(X, predicted))
        sizes = self.forest.mean_size(leaves)
        return self.unit * self.factor * sizes**self.power

    def intervals(
        self, X: TableLike, predicted: Array, level: float, limits: tuple[float, float]
    ) -> Array:
        """Return (rows, 2) intervals that hold ``level`` of new targets."""
        if not self.reaches(level):
            raise ValueError(
                f"{int(effective_rows(self.weights)):,} errors are too few for "
                f"intervals at {level}, which takes {rows_needed(level):,} rows. Pass "
                "fit more, or ask for less. Copies count once, rows of small weight "
                "count for less, the earliest of dated rows give no errors, and at "
                f"most {_MAX_ROWS_CALIBRATED:,} are used."
            )
        leaves, ends = self.forest.leaves(self._inputs(X, predicted)), []
        sizes = self.forest.mean_size(leaves)
        level += min(_MAX_EXCESS_COVER, (1 - level) / 2, self.piled_share / 4)
        positions = calibrated(self.scores, self.sizes, sizes, level, self.weights)
        positions = allowing_for_drift(
            positions, self.scores, self.weights, self.periods, level
        )
        for batch in _batches(np.arange(len(sizes))):
            quantiles = self.forest.quantiles([at[batch] for at in leaves], QUANTILES)
            nested = nested_intervals(predicted[batch], self.unit * quantiles, limits)
            ends.append(interval_at(nested, positions[batch]))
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


def _best_forest(
    inputs: Array,
    errors: Array,
    weights: Array,
    is_out: Array,
    power: float,
    rng: np.random.Generator,
) -> QuantileForest:
    """Try ever smaller leaves, while the out-of-bag pinball loss falls."""
    rows, least = rng.permutation(len(errors))[:_ROWS_PER_BATCH], np.inf
    for n_rows in _LEAF_ROWS:
        forest = QuantileForest.fit(inputs, errors, weights, is_out, power, n_rows, rng)
        quantiles = forest.quantiles(forest.leaves(inputs[rows]), _JUDGED, is_out[rows])
        misses = errors[rows, None] - quantiles
        loss = weights[rows] @ (misses * (_JUDGED - (misses < 0))).sum(axis=1)
        if loss >= least:
            break
        best, least = forest, loss
    return best


def _inputs(schema: Schema, X: TableLike, scaled_predictions: Array) -> Array:
    return np.ascontiguousarray(encode(schema, X, scaled_predictions), np.float32)


def _batches(rows: Array) -> list[Array]:
    return np.split(rows, range(_ROWS_PER_BATCH, len(rows), _ROWS_PER_BATCH))


def _power_law(sizes: Array, errors: Array, weights: Array) -> tuple[float, float]:
    """Fit the standard deviation by maximum likelihood, as `ErrorModel.factor` says."""
    # The gamma loss is the likelihood of a normal's variance, on a log scale.
    variance = GammaRegressor(alpha=1 / effective_rows(weights))
    variance.fit(np.log(sizes)[:, None], errors**2 + _FLOOR, weights)
    if variance.coef_[0] <= 0:
        return 1.0, 0.0
    return float(np.exp(variance.intercept_ / 2)), float(variance.coef_[0] / 2)
