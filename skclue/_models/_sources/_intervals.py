"""Regressors that predict intervals, quantiles or a whole distribution."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats
from sklearn.compose import TransformedTargetRegressor

from ..._task import Regression, Task
from ..._typing import Array, TableLike
from .._steps import flatten, last_step
from ._gaussian import read_gaussian, takes_return_std
from ._parts import Parts

#: What is shown, and what an interval is taken to be if it does not say.
USUAL_LEVEL = 0.9


def states_interval(model: Any) -> bool:
    """Tell whether a model predicts intervals, quantiles or a whole distribution."""
    methods = "predict_interval", "predict_quantiles", "pred_dist"
    return (
        any(hasattr(model, name) for name in methods)
        or "confidence_level" in inspect.signature(model.predict).parameters
    )


def has_intervals(model: Any) -> bool:
    """Tell whether `read_interval` may find any for a pipeline's last step."""
    if isinstance(model, TransformedTargetRegressor):
        *_, last = flatten(model.regressor_)
        return has_intervals(last.estimator)
    return states_interval(model) or takes_return_std(model)


def read_interval(estimator: Any, X: TableLike, level: float) -> Array | None:
    """Return a model's own central intervals as (rows, 2), if it has any."""
    model, X = last_step(estimator, X)
    if isinstance(model, TransformedTargetRegressor):
        if (inner := read_interval(model.regressor_, X, level)) is None:
            return None
        ends = model.transformer_.inverse_transform(inner.reshape(-1, 1))
        return np.sort(np.reshape(np.asarray(ends), (-1, 2)))
    if states_interval(model):
        return _stated_interval(model, X, level)
    parts = read_gaussian(model, X, Regression()) if has_intervals(model) else Parts()
    if parts.total is None or parts.is_rough:
        return None
    return normal_interval(np.ravel(model.predict(X)), parts.total, level)


def read_width(model: Any, X: TableLike, task: Task) -> Parts:
    """Return the standard deviation of a normal distribution with the same interval."""
    level = nearest_level(interval_levels(model))
    ends = _stated_interval(model, X, level)
    return Parts(np.ptp(ends, axis=1) / np.ptp(stats.norm.interval(level)))


def interval_levels(estimator: Any) -> Sequence[float] | None:
    """Return the only levels at which a model has intervals, or None if any will do."""
    *_, last = flatten(estimator)
    model = last.estimator
    if isinstance(model, TransformedTargetRegressor):
        return interval_levels(model.regressor_)
    if hasattr(model, "_interval_levels"):  # One of skclue's wrappers.
        return model._interval_levels
    if not hasattr(model, "predict_interval"):
        return None
    if _is_mapie(model):
        # It has no public name for the levels that it was made with.
        (name,) = vars(model).keys() & {"_alphas", "_alpha", "alpha"}
        return np.round(1 - np.ravel(vars(model)[name]), 9).tolist()
    return None if _level_parameter(model) else [USUAL_LEVEL]


def nearest_level(levels: Sequence[float] | None) -> float:
    """Return the one of `interval_levels` that is nearest to the usual."""
    return min(levels or [USUAL_LEVEL], key=lambda level: abs(level - USUAL_LEVEL))


def normal_interval(mean: Array, std: Array, level: float) -> Array:
    """Return the central intervals of normal distributions."""
    return mean[:, None] + np.outer(std, stats.norm.interval(level))


def _stated_interval(model: Any, X: TableLike, level: float) -> Array:
    tails = [(1 - level) / 2, (1 + level) / 2]
    if hasattr(model, "predict_interval"):
        ends = _predict_interval(model, X, level)
    elif hasattr(model, "predict_quantiles"):
        ends = model.predict_quantiles(X, tails)
    elif hasattr(model, "pred_dist"):
        ends = tuple(map(model.pred_dist(X).ppf, tails))
    else:
        ends = model.predict(X, confidence_level=level)[1][..., 0]  # MAPIE's, in time.
    ends = np.asarray(np.column_stack(ends) if isinstance(ends, tuple) else ends, float)
    if ends.shape[1:] != (2,):
        raise ValueError(
            f"{type(model).__name__}'s intervals have the shape {ends.shape}, but must "
            "have a lower and an upper end for each row."
        )
    return np.sort(ends)  # Quantiles that were fitted apart may cross.


def _predict_interval(model: Any, X: TableLike, level: float) -> Any:
    levels = interval_levels(model)
    if levels is not None and round(level, 9) not in levels:
        raise ValueError(
            f"This {type(model).__name__} has intervals only for confidence_level="
            f"{' or '.join(map(str, levels))}; got {level}. Ask for that, or make the "
            "model with the level that you need."
        )
    if levels is not None and _is_mapie(model):
        return model.predict_interval(X)[1][..., levels.index(round(level, 9))]
    if (name := _level_parameter(model)) is None:
        return model.predict_interval(X)
    is_miss_rate = name in {"alpha", "significance"}
    return model.predict_interval(X, **{name: 1 - level if is_miss_rate else level})


def _level_parameter(model: Any) -> str | None:
    """Name the parameter of ``predict_interval`` that follows the rows."""
    _, *others = inspect.signature(model.predict_interval).parameters.values()
    return next((p.name for p in others if p.kind != p.VAR_KEYWORD), None)


def _is_mapie(model: Any) -> bool:
    return hasattr(model, "conformalize") or hasattr(model, "fit_conformalize")
