"""Conformal intervals for any regressor, from a model of its errors."""

import math
import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import special, stats
from sklearn.linear_model import GammaRegressor

from .._evidence import encode, infer_schema
from .._migrations import BoostedErrorModel
from .._table import Schema
from .._typing import Array, State, TableLike
from ._estimators import needs_target
from ._held_out import sign_of_training
from ._quantile_forest import QuantileForest, leave_out
from ._refits import CannotRefitError, Resampling, template_of
from ._wrapper import Wrapper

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

#: The quantiles between which the intervals lie. They pair up from the middle outwards.
_QUANTILES = special.ndtr(np.linspace(-3, 3, 41))
# The last interval reaches so many times as far as the one before, for wild targets.
_REACH = 100
_MIN_BIN_ROWS, _MAX_BINS = 700, 5
_DRIFT_LEVEL, _ROUNDING = 0.9, 1e-10

UNLIMITED = -np.inf, np.inf
# An extreme that so many of the rows share is a floor or a cap.
_MIN_SHARE, _MIN_ROWS = 0.01, 5

# Errors that grow by less than this in cross-validation were as good as right.
_OPTIMISM = 1.1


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
                forest.leaves(inputs[batch]), _QUANTILES, is_out[batch]
            )
            nested = _nested_intervals(predicted[batch], unit * quantiles, limits)
            scores.append(conformity_scores(nested, y[batch]))
        law = _power_law(sizes, errors[rows], weights[rows])
        calibration = sizes, np.concatenate(scores), weights[rows], periods[rows]
        piled_share = float(np.average(np.isin(y, limits), weights=weights))
        return cls(schema, forest, centre, unit, *law, *calibration, piled_share)

    def reaches(self, level: float) -> bool:
        """Tell whether there are enough calibration rows for a confidence level."""
        return bool(_effective_rows(self.weights) >= _rows_needed(level))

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
                f"{int(_effective_rows(self.weights)):,} errors are too few for "
                f"intervals at {level}, which takes {_rows_needed(level):,} rows. Pass "
                "fit more, or ask for less. Copies count once, rows of small weight "
                "count for less, the earliest of dated rows give no errors, and at "
                f"most {_MAX_ROWS_CALIBRATED:,} are used."
            )
        leaves, ends = self.forest.leaves(self._inputs(X, predicted)), []
        sizes = self.forest.mean_size(leaves)
        level += min(_MAX_EXCESS_COVER, (1 - level) / 2, self.piled_share / 4)
        positions = calibrated(self.scores, self.sizes, sizes, level, self.weights)
        positions = _allowing_for_drift(
            positions, self.scores, self.weights, self.periods, level
        )
        for batch in _batches(np.arange(len(sizes))):
            quantiles = self.forest.quantiles([at[batch] for at in leaves], _QUANTILES)
            nested = _nested_intervals(predicted[batch], self.unit * quantiles, limits)
            ends.append(interval_at(nested, positions[batch]))
        return np.concatenate(ends)

    def to_state(self) -> State:
        """Return the model, in terms that name no private class of skclue."""
        parts = {"schema": self.schema.to_state(), "forest": dict(vars(self.forest))}
        return vars(self) | parts

    def _inputs(self, X: TableLike, predicted: Array) -> Array:
        return _inputs(self.schema, X, (predicted - self.centre) / (self.unit or 1))


def error_model_from_state(state: State) -> ErrorModel | BoostedErrorModel:
    """Undo `ErrorModel.to_state`."""
    state = dict(state)
    schema = Schema.from_state(state.pop("schema"))
    if "forest" not in state:
        return BoostedErrorModel(partial(encode, schema), **state)
    return ErrorModel(schema, QuantileForest(**state.pop("forest")), **state)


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
    variance = GammaRegressor(alpha=1 / _effective_rows(weights))
    variance.fit(np.log(sizes)[:, None], errors**2 + _FLOOR, weights)
    if variance.coef_[0] <= 0:
        return 1.0, 0.0
    return float(np.exp(variance.intercept_ / 2)), float(variance.coef_[0] / 2)


def _nested_intervals(
    predicted: Array, errors: Array, limits: tuple[float, float]
) -> Array:
    """Return (rows, positions, 2), given the `_QUANTILES` of each row's error.

    As in Gupta, Kuchibhotla and Ramdas (2022), each row has a sequence of ever wider
    intervals, and positions between two of them are interpolated. A target's conformity
    score is the first position that holds it.
    """
    middle, quantiles = len(_QUANTILES) // 2, predicted[:, None] + errors.astype(float)
    ends = np.stack([quantiles[:, middle::-1], quantiles[:, middle:]], axis=2)
    widest = ends[:, -1:] + _REACH * np.diff(ends[:, -1:]) * [-1, 1]
    return np.concatenate([ends, widest], axis=1).clip(*limits)


def conformity_scores(nested: Array, y: Array) -> Array:
    """Return the first position at which each row's interval holds its target."""
    is_above = (y > nested[:, 0, 1])[:, None]
    misses = np.where(
        is_above, y[:, None] - nested[..., 1], nested[..., 0] - y[:, None]
    )
    before, after = misses[:, :-1].clip(min=0), misses[:, 1:]
    # Every step that starts short of the target counts, the last one only in part.
    parts = np.divide(before, before - after, out=np.sign(before), where=after < 0)
    return parts.sum(axis=1)


def calibrated(
    scores: Array,
    sizes: Array,
    new_sizes: Array,
    level: float,
    weights: Array | None = None,
) -> Array:
    """Return the position that covers ``level`` of the rows of about the same size.

    Calibrating within bins (Vovk's Mondrian method) makes the narrow intervals hold as
    often as the wide ones. The calibration rows are in the order of their ``sizes``.
    """
    weights = np.ones(len(scores)) if weights is None else weights
    fewest = max(_MIN_BIN_ROWS, _rows_needed(level))
    for n_bins in range(min(_MAX_BINS, len(scores)), 0, -1):
        bins = np.array_split(np.arange(len(scores)), n_bins)
        if all(_effective_rows(weights[rows]) >= fewest for rows in bins):
            break
    positions = [
        conformal_quantile(scores[rows], weights[rows], level) for rows in bins
    ]
    edges = [sizes[rows[0]] for rows in bins[1:]]
    return np.take(positions, np.searchsorted(edges, new_sizes))


def _allowing_for_drift(
    positions: Array, scores: Array, weights: Array, periods: Array, level: float
) -> Array:
    """Raise positions so that they should also cover the next stretch of time.

    What that needs is taken for one more draw like the needs of the periods so far.
    """
    if not np.ptp(periods):
        return positions
    needs = [
        np.quantile(scores[mask], level, weights=weights[mask], method="inverted_cdf")
        for mask in periods == np.unique(periods)[:, None]
    ]
    margin = stats.t.ppf(_DRIFT_LEVEL, len(needs) - 1) * math.sqrt(1 + 1 / len(needs))
    least = np.mean(needs) + margin * np.std(needs, ddof=1)
    # The whole forest has seen every period, so its outer quantiles are wide enough.
    return positions.clip(least, None).clip(None, len(_QUANTILES) // 2)


def conformal_quantile(scores: Array, weights: Array, level: float) -> float:
    """Return the score that a new row stays within with a chance of ``level``."""
    order = scores.argsort()
    # The new row weighs as much as a typical one, and may have any score.
    total = weights.sum() * (1 + 1 / _effective_rows(weights))
    rank = weights[order].cumsum().searchsorted(level * total * (1 - _ROUNDING))
    return scores[order[min(rank, len(order) - 1)]]


def _rows_needed(level: float) -> int:
    """Return the fewest calibration rows whose greatest score reaches a level."""
    return math.ceil(level / (1 - level) * (1 - _ROUNDING))


def _effective_rows(weights: Array) -> float:
    """Return how many rows of equal weight would tell as much (Kish, 1965)."""
    return weights.sum() ** 2 / (weights @ weights)


def interval_at(nested: Array, positions: Array) -> Array:
    """Return each row's interval at its position."""
    inner = np.minimum(positions.astype(int), nested.shape[1] - 2)
    narrow, wide = (nested[np.arange(len(nested)), inner + step] for step in (0, 1))
    return narrow + (positions - inner)[:, None] * (wide - narrow)


def natural_limits(y: Array) -> tuple[float, float]:
    """Return the least and the greatest target that is possible, perhaps infinite."""
    values, counts = np.unique(y, return_counts=True)
    low, high = UNLIMITED
    if values[0] >= 0:  # An amount, or a share.
        low, high = 0.0, 1.0 if values[-1] <= 1 else high
    is_piled = counts >= max(_MIN_SHARE * len(y), _MIN_ROWS)
    return (
        float(values[0]) if is_piled[0] else low,
        float(values[-1]) if is_piled[-1] else high,
    )


def held_out_predictions(
    wrapper: Wrapper, resampling: Resampling, y: Array
) -> tuple[Array, Any]:
    """Return a frozen model's own predictions, or those of copies and the last copy."""
    if needs_target(wrapper.estimator):
        try:
            return _cross_validate(wrapper, resampling)
        except CannotRefitError as error:
            raise ValueError(
                f"The errors of this {wrapper._name} must be cross-validated, but "
                f"{error} Or fit it yourself, wrap it in FrozenEstimator, and pass "
                "held-out rows."
            ) from None
    model, X = wrapper.estimator_, resampling.data.X
    own = wrapper._output(model, X).astype(float)
    wrapper._check_finite("prediction", own)
    if resampling.is_held_out:
        return own, None
    if (sign := sign_of_training(model, X, y, own, resampling.clusters)) is None:
        return own, None
    finding = f"This {wrapper._name} {sign}, so it seems to have been trained on them."
    try:
        crossed, last = _cross_validate(wrapper, resampling)
    except Exception as error:  # The user did not ask for copies.
        raise ValueError(
            f"{finding} Pass fit new rows, or held_out=True if these are. Copies could "
            f"not be cross-validated instead: {error}"
        ) from error
    rows = ~np.isnan(crossed)
    seen, unseen = (np.abs(y - predicted)[rows].mean() for predicted in (own, crossed))
    if unseen > _OPTIMISM * seen + 1e-9 * np.ptp(y):
        warnings.warn(
            f"{finding} Its mean error there is {seen:.3g}, and {unseen:.3g} in "
            "cross-validated copies, from which its uncertainty is therefore learnt. "
            "Pass fit new rows to do without them.",
            UserWarning,
            stacklevel=4,
        )
    return crossed, last


def _cross_validate(wrapper: Wrapper, resampling: Resampling) -> tuple[Array, Any]:
    template = template_of(wrapper.estimator_, resampling.data.names)
    predicted, last = resampling.predict_held_out(template, wrapper._output)
    wrapper._check_finite(
        "cross-validated prediction", predicted[resampling.folds >= 0]
    )
    return predicted, last
