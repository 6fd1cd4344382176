"""What each kind of model can tell of its own uncertainty.

A source takes a fitted estimator, the rows that it gets, and the task. It returns a
`StatedUncertainty`, and `find_source` says which suits an estimator. Other libraries'
models are known by what they offer, so none of those is imported.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse, special, stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import ARDRegression, BayesianRidge

from .._task import Entropy, Regression, StandardDeviation, Task
from .._typing import Array, TableLike
from .._uncertainty import StatedUncertainty
from ..bnn import BayesianMLP, FittedNetwork
from ._ensembles import is_ensemble, is_plain_forest, read_ensemble
from ._estimators import flatten, last_step
from ._libraries import (
    CATBOOST_LOG_LINK,
    is_one_against_all,
    objective_of,
    predicts_variance_too,
    unadapted,
)

#: Takes a fitted model, the rows that it gets, and the task.
Source = Callable[[Any, TableLike, Task], StatedUncertainty]

# Gauss-Hermite quadrature for a standard normal.
_POINTS, _WEIGHTS = np.polynomial.hermite_e.hermegauss(9)

_ROWS_PER_BLOCK = 128

#: What is shown, and what an interval is taken to be if it does not say.
_USUAL_LEVEL = 0.9

_N_VIRTUAL_MEMBERS = 10


def find_source(
    model: Any, task: Task, *, split: bool = True, rough: bool = True
) -> Source | None:
    """Return what reads a pipeline's last step, if that states any uncertainty.

    Without ``split``, only the total is wanted. Without ``rough``, no stand-in is.
    """
    is_regression = task.classes is None
    # A regressor's total is at least its members' disagreement.
    needs_members = split or is_regression
    if isinstance(model, TransformedTargetRegressor):
        *_, last = flatten(model.regressor_)
        return _read_transformed if find_source(last.estimator, task) else None
    if isinstance(model, BayesianMLP) and not is_regression:
        return _read_network
    if hasattr(model, "_uncertainty_parts"):
        return partial(_read_wrapper, split=split)
    is_usual_measure = isinstance(task.measure, Entropy | StandardDeviation)
    if is_usual_measure and hasattr(model, "predict_uncertainty"):
        return _read_own
    if is_ensemble(model) and (needs_members or is_plain_forest(model)):
        return partial(read_ensemble, split=needs_members, rough=rough)
    if takes_return_std(model):
        return _read_gaussian
    if hasattr(model, "pred_dist") and not hasattr(model, "predict_proba"):
        return _read_ngboost
    if predicts_variance_too(model) or (needs_members and _has_virtual_members(model)):
        return _read_catboost
    return _read_width if is_regression and _states_interval(model) else None


def gives_output(model: Any) -> bool:
    """Tell whether a model's source finds its output too, and leaves the rows alone."""
    return is_plain_forest(model) or hasattr(model, "_uncertainty_parts")


def read_parts(estimator: Any, X: TableLike, task: Task) -> StatedUncertainty:
    """Return all that a fitted model, or a pipeline that ends in one, can tell."""
    model, X = last_step(estimator, X)
    source = find_source(model, task)
    return StatedUncertainty() if source is None else source(model, X, task)


def _read_transformed(model: Any, X: TableLike, task: Task) -> StatedUncertainty:
    return _in_target_units(model, X, read_parts(model.regressor_, X, task))


def _read_network(model: Any, X: TableLike, task: Task) -> StatedUncertainty:
    """Ask one of skclue's classifiers, which can use any measure."""
    return StatedUncertainty(**vars(FittedNetwork(model).predict(X, task).uncertainty))


def _read_wrapper(
    model: Any, X: TableLike, task: Task, *, split: bool
) -> StatedUncertainty:
    """Ask one of skclue's wrappers, which can too."""
    return model._uncertainty_parts(X, task, split=split)


def _read_own(model: Any, X: TableLike, task: Task) -> StatedUncertainty:
    """Take anything with the attributes of an `Uncertainty`, or else just the total."""
    answer = model.predict_uncertainty(X)
    if not hasattr(answer, "total"):
        return StatedUncertainty(np.asarray(answer, dtype=float))

    def part(kind: str) -> Array | None:
        values = np.asarray(getattr(answer, kind, np.nan), dtype=float)
        return None if np.isnan(values).all() else values

    total = np.asarray(answer.total, dtype=float)
    return StatedUncertainty(total, part("epistemic"), part("aleatoric"))


def _in_target_units(
    model: Any, X: TableLike, inner: StatedUncertainty
) -> StatedUncertainty:
    """Take each part as normal on the transformed scale, and return the target's."""
    if inner.total is None:
        return StatedUncertainty()
    epistemic = 0 * inner.total if inner.epistemic is None else inner.epistemic
    noise = np.sqrt((inner.total**2 - epistemic**2).clip(min=0))
    # (epistemic points, noise points, rows)
    grid = (
        np.ravel(model.regressor_.predict(X))
        + _POINTS[:, None, None] * epistemic
        + _POINTS[:, None] * noise
    )
    # The far points may lie where the inverse is undefined, and then do not count.
    with np.errstate(all="ignore"):
        flat = model.transformer_.inverse_transform(grid.reshape(-1, 1))
    targets = np.ma.masked_invalid(np.reshape(np.asarray(flat), grid.shape))
    means = _average(targets.swapaxes(0, 1))
    between = _average((means - _average(means)) ** 2)
    within = _average(_average((targets - means[:, None]) ** 2))
    total, spread = (np.sqrt(v.filled(np.nan)) for v in (between + within, between))
    return inner._replace(
        total=total,
        epistemic=None if inner.epistemic is None else spread,
        aleatoric=None,
        members=None,
        output=None,
    )


def _average(values: Array) -> Any:
    return np.ma.average(values, axis=0, weights=_WEIGHTS)


def takes_return_std(model: Any) -> bool:
    """Tell whether a model's ``predict`` can give a standard deviation."""
    return "return_std" in inspect.signature(model.predict).parameters


def _read_gaussian(model: Any, X: TableLike, task: Task) -> StatedUncertainty:
    """Read the standard deviation, and split it where the noise is known."""
    if isinstance(model, BayesianRidge | ARDRegression):
        epistemic = _variance_of_mean(model, X)
        return StatedUncertainty(
            np.sqrt(epistemic + 1 / model.alpha_), np.sqrt(epistemic)
        )
    std = np.ravel(model.predict(X, return_std=True)[1]).astype(float)
    if not isinstance(model, GaussianProcessRegressor):
        # Some, such as DummyRegressor, take the argument and always answer 0.
        return StatedUncertainty(
            std, is_rough=not std.any(), is_understated=not std.any()
        )
    # return_std includes a WhiteKernel's noise, but not that of alpha.
    unit = _target_scale(model) ** 2
    variance = std**2 + unit * np.mean(model.alpha)
    noise = unit * (_white_noise(model.kernel_, X) + np.mean(model.alpha))
    return StatedUncertainty(np.sqrt(variance), np.sqrt((variance - noise).clip(min=0)))


def _variance_of_mean(model: BayesianRidge | ARDRegression, X: TableLike) -> Array:
    """Centre the rows, which ``return_std`` does only from scikit-learn 1.9."""
    rows = np.asarray(X.toarray() if sparse.issparse(X) else X, float) - model.X_offset_
    if isinstance(model, ARDRegression):
        rows = rows[:, model.lambda_ < model.threshold_lambda]
    return np.sum(rows @ model.sigma_ * rows, axis=1).clip(min=0)


def _white_noise(kernel: Any, X: TableLike) -> Array:
    """Return the variance that a row does not share with a copy of itself."""
    rows = np.asarray(X, dtype=float)
    blocks = np.split(rows, range(_ROWS_PER_BLOCK, len(rows), _ROWS_PER_BLOCK))
    return kernel.diag(rows) - np.concatenate([np.diag(kernel(b, b)) for b in blocks])


def _target_scale(process: GaussianProcessRegressor) -> float:
    """Return what ``normalize_y`` divided by, which has no public name."""
    return float(np.ravel(vars(process)["_y_train_std"])[0])


def _states_interval(model: Any) -> bool:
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
    return _states_interval(model) or takes_return_std(model)


def read_interval(estimator: Any, X: TableLike, level: float) -> Array | None:
    """Return a model's own central intervals as (rows, 2), if it has any."""
    model, X = last_step(estimator, X)
    if isinstance(model, TransformedTargetRegressor):
        if (inner := read_interval(model.regressor_, X, level)) is None:
            return None
        ends = model.transformer_.inverse_transform(inner.reshape(-1, 1))
        return np.sort(np.reshape(np.asarray(ends), (-1, 2)))
    if _states_interval(model):
        return _stated_interval(model, X, level)
    parts = (
        _read_gaussian(model, X, Regression())
        if has_intervals(model)
        else StatedUncertainty()
    )
    if parts.total is None or parts.is_rough:
        return None
    return normal_interval(np.ravel(model.predict(X)), parts.total, level)


def _read_width(model: Any, X: TableLike, task: Task) -> StatedUncertainty:
    """Return the standard deviation of a normal distribution with the same interval."""
    level = nearest_level(interval_levels(model))
    ends = _stated_interval(model, X, level)
    return StatedUncertainty(np.ptp(ends, axis=1) / np.ptp(stats.norm.interval(level)))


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
    return None if _level_parameter(model) else [_USUAL_LEVEL]


def nearest_level(levels: Sequence[float] | None) -> float:
    """Return the one of `interval_levels` that is nearest to the usual."""
    return min(levels or [_USUAL_LEVEL], key=lambda level: abs(level - _USUAL_LEVEL))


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


def _read_ngboost(model: Any, X: TableLike, task: Task) -> StatedUncertainty:
    """Read a regressor's predicted distribution."""
    std = np.asarray(model.pred_dist(X).std(), dtype=float)
    # Some tails are too heavy for a standard deviation.
    return (
        StatedUncertainty(std)
        if np.isfinite(std).any()
        else _read_width(model, X, task)
    )


def _has_virtual_members(model: Any) -> bool:
    """Tell whether it is a CatBoost whose early rounds are posterior samples."""
    return (
        hasattr(model, "virtual_ensembles_predict")
        # Without it, the members differ only in how far training had got.
        and bool(model.get_all_params().get("posterior_sampling"))
        and model.tree_count_ > 2 * _N_VIRTUAL_MEMBERS
    )


def _read_catboost(model: Any, X: TableLike, task: Task) -> StatedUncertainty:
    """Read ``RMSEWithUncertainty``, and the members of ``posterior_sampling``."""
    epistemic, members = None, None
    if _has_virtual_members(model):
        epistemic = task.disagreement(members := _virtual_members(model, X))
    if not predicts_variance_too(model):
        return StatedUncertainty(epistemic=epistemic, members=members)
    noise = np.sqrt(model.predict(X)[:, 1])
    total = noise if epistemic is None else np.hypot(noise, epistemic)
    return StatedUncertainty(total, epistemic, members=members)


def _virtual_members(model: Any, X: TableLike) -> Array:
    raw = model.virtual_ensembles_predict(X, "VirtEnsembles", 0, _N_VIRTUAL_MEMBERS)
    raw = raw.swapaxes(0, 1)
    if not hasattr(model, "predict_proba"):
        is_log = objective_of(unadapted(model)) in CATBOOST_LOG_LINK
        return np.exp(raw[..., 0]) if is_log else raw[..., 0]
    if is_one_against_all(model):
        raw = special.log_expit(raw)
    is_binary = raw.shape[-1] == 1
    return special.softmax(np.dstack([0 * raw, raw]) if is_binary else raw, axis=-1)
