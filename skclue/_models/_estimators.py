"""Look into a user's estimator: its steps, its task, and whether it is fitted."""

import copy
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from types import MethodType
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted
from skorch import NeuralNet

from .._table import Table, Target, as_table, quietly
from .._typing import Array, TableLike
from ._libraries import (
    Adapter,
    adapt,
    categorical_inputs,
    check_objective,
    is_function,
    is_native,
    unadapted,
)

THRESHOLD_CLASSIFIERS = FixedThresholdClassifier, TunedThresholdClassifierCV

_N_ROWS_PROBED, _MOST_CLASSES = 200, 20

_MAX_ROWS = 10_000


def unfreeze(estimator: Any) -> Any:
    """Return what a ``FrozenEstimator`` holds, or the estimator itself."""
    while isinstance(estimator, FrozenEstimator):
        estimator = estimator.estimator
    return estimator


def is_frozen(estimator: Any) -> bool:
    """Tell whether a model is used as it is: by request, or for want of a clone."""
    if isinstance(estimator, FixedThresholdClassifier):  # It learns nothing itself.
        return is_frozen(estimator.estimator)
    return isinstance(estimator, FrozenEstimator) or not can_be_refitted(estimator)


def can_be_refitted(item: Any) -> bool:
    """Tell whether something is an estimator that can be cloned and fitted."""
    is_estimator = hasattr(item, "fit") and hasattr(item, "get_params")
    return is_estimator and not (isinstance(item, type) or is_native(item))


@dataclass(frozen=True)
class Step:
    """An estimator within a pipeline, however deeply nested."""

    name: str
    estimator: Any
    is_frozen: bool

    def __str__(self) -> str:
        return f"{self.name!r} ({type(self.estimator).__name__})"


def outer_steps(estimator: Any, name: str = "", frozen: bool = False) -> Iterator[Step]:
    """Yield the steps of any pipelines and searches, down to the one that decides."""
    if estimator is None or isinstance(estimator, str):  # "passthrough"
        return
    frozen = frozen or is_frozen(estimator)
    estimator = unfreeze(estimator)
    if isinstance(estimator, Pipeline):
        for inner, step in estimator.steps:
            yield from outer_steps(step, f"{name}__{inner}" if name else inner, frozen)
    elif hasattr(estimator, "best_estimator_"):
        yield from outer_steps(estimator.best_estimator_, name, frozen)
    elif not hasattr(estimator, "fit_resample"):  # A sampler acts only in training.
        yield Step(name, adapt(estimator), frozen)


def flatten(estimator: Any, name: str = "", frozen: bool = False) -> Iterator[Step]:
    """Yield the steps that a row passes through, also those inside a threshold."""
    for step in outer_steps(estimator, name, frozen):
        if isinstance(step.estimator, THRESHOLD_CLASSIFIERS):
            yield from flatten(inside(step.estimator), step.name, step.is_frozen)
        else:
            yield step


def inside(threshold_classifier: Any) -> Any:
    """Return the model that a threshold is put on, which may have come fitted."""
    return getattr(threshold_classifier, "estimator_", threshold_classifier.estimator)


def parts_within(model: Any) -> list[Any]:
    """List the fitted models to which a meta-estimator hands its rows as they are."""
    if isinstance(model, CalibratedClassifierCV):
        return [each.estimator for each in model.calibrated_classifiers_]
    if isinstance(model, TransformedTargetRegressor):
        return [model.regressor_]
    if hasattr(model, "named_estimators_") or isinstance(model, OneVsRestClassifier):
        return list(model.estimators_)
    if is_wrapper(model):
        return [model.estimator_, *getattr(model, "refits_", [])]
    return []


def model_inputs(estimator: Any, X: TableLike) -> Iterator[tuple[Any, TableLike]]:
    """Yield each model within a fitted estimator, with what it gets for ``X``."""
    model, X = last_step(estimator, copy_rows(X))
    parts = parts_within(model)
    if not parts or getattr(model, "passthrough", False):
        yield model, X
    for part in parts:
        yield from model_inputs(part, X)


def is_wrapper(model: Any) -> bool:
    """Tell whether it is an ``UncertaintyClassifier`` or ``UncertaintyRegressor``."""
    return hasattr(model, "n_refits") and hasattr(model, "estimator")


def transform(steps: list[Step], X: TableLike) -> TableLike:
    """Pass rows through some transformers."""
    for step in steps:
        try:
            X = step.estimator.transform(X)
        except Exception as error:
            error.add_note(f"Raised by the explained pipeline's step {step}.")
            raise
    return X


def last_step(estimator: Any, X: TableLike) -> tuple[Any, TableLike]:
    """Return the estimator that predicts in the end, and what it gets for ``X``."""
    *steps, last = flatten(estimator)
    return last.estimator, transform(steps, X)


def copy_rows(X: TableLike) -> TableLike:
    """Return rows that a model may overwrite."""
    if type(X) is np.ndarray:
        return X.copy(order="K")
    return X.copy() if type(X) is pd.DataFrame else copy.deepcopy(X)


def ask(model: Any, method: str, X: TableLike) -> Array:
    """Call a model on a copy of the rows, since a transformer may work in place."""
    return np.asarray(getattr(adapt(unfreeze(model)), method)(copy_rows(X)))


def detach(estimator: Any) -> Any:
    """Return a cheap copy that a later fit of the estimator leaves alone."""
    if isinstance(estimator, FrozenEstimator):
        return FrozenEstimator(detach(estimator.estimator))
    if isinstance(estimator, MethodType) and can_be_refitted(estimator.__self__):
        return MethodType(estimator.__func__, detach(estimator.__self__))
    if isinstance(adapt(estimator), Adapter):
        return estimator
    if isinstance(estimator, NeuralNet):
        # copy would pickle the module, whose class may have no importable name.
        net = object.__new__(type(estimator))
        vars(net).update(vars(estimator), module_=copy.deepcopy(estimator.module_))
        return net
    # A fit binds new attributes, except that a pipeline fits its steps in place.
    twin = copy.copy(estimator)
    if isinstance(twin, Pipeline):
        twin.steps = [(name, detach(step)) for name, step in twin.steps]
    elif isinstance(twin, THRESHOLD_CLASSIFIERS):
        twin.estimator_ = detach(inside(twin))
    return twin


def fresh_copy(item: Any) -> Any:
    """`clone`, also what it refuses for copying its parameters, as CatBoost does."""
    if can_be_refitted(item) and prefit_parameters(item):
        return copy.deepcopy(item)  # A clone would lose the fitted parts.
    try:
        return clone(item, safe=False)
    except RuntimeError:
        if isinstance(item, list | tuple):
            return type(item)(map(fresh_copy, item))
        params = item.get_params(deep=False)
        return type(item)(**{name: fresh_copy(params[name]) for name in params})


def prefit_parameters(estimator: Any) -> list[str]:
    """Name the ``cv`` of each stack or calibrator within, whose parts come fitted."""
    params = estimator.get_params().items()
    return [name for name, cv in params if isinstance(cv, str) and cv == "prefit"]


def choose_task(estimator: Any, task: str, table: Table, target: Target | None) -> str:
    """Resolve the parameter ``task``. A function's answers may have to tell."""
    if is_function(unfreeze(estimator)):
        return _task_of_function(estimator, table, target) if task == "auto" else task
    if task not in {"auto", own := task_of(estimator)}:
        raise ValueError(
            f"task={task!r} contradicts the estimator, which is for {own}. Leave "
            "task='auto'."
        )
    return own


def _task_of_function(function: Any, table: Table, target: Target | None) -> str:
    with quietly():
        output = ask(function, "predict", table.thin(_N_ROWS_PROBED))
    if output.ndim == 2:
        return "classification"
    is_share, is_whole = np.all((output >= 0) & (output <= 1)), np.all(output % 1 == 0)
    if target is None:
        if not is_share:
            return "regression"
    elif target.is_labels or (n_values := len(np.unique(target.values))) <= 2:
        if is_share and not is_whole:
            return "classification"
    elif n_values > _MOST_CLASSES or not is_whole:
        return "regression"
    raise ValueError(
        "The function gives one number for each row, and it is not clear what that is. "
        "Give the explainer task='classification' if it is the probability of the "
        "second of two classes, or task='regression' if it predicts y. To inspect it, "
        "pass a fitted UncertaintyClassifier or UncertaintyRegressor of it. Labels "
        "will not do: for a classifier, use predict_proba."
    )


def task_of(estimator: Any) -> str:
    """Return ``"classification"`` or ``"regression"``."""
    steps = list(flatten(estimator))
    model = steps[-1].estimator if steps else None
    _check_objectives(estimator)
    declared = None
    if hasattr(model, "__sklearn_tags__") and not isinstance(model, type):
        declared = get_tags(model).estimator_type
    # A stack shows the methods of its default last step only once it is fitted.
    offers = type(model) if getattr(model, "final_estimator", 0) is None else model
    is_predictor = hasattr(offers, "predict") and not isinstance(model, type)
    if not is_predictor or declared not in {None, "classifier", "regressor"}:
        raise TypeError(
            "estimator must be a classifier with predict_proba, a regressor, or a "
            f"Pipeline that ends in one; got {estimator!r}."
        )
    # skorch's regressors have a predict_proba too.
    if declared != "regressor" and hasattr(offers, "predict_proba"):
        return "classification"
    if declared == "classifier":
        raise TypeError(
            f"This {type(model).__name__} has no predict_proba, and so no uncertainty. "
            "Wrap it in sklearn.calibration.CalibratedClassifierCV."
        )
    return "regression"


def _check_objectives(estimator: Any) -> None:
    """Check each booster whose predictions come out as they are, or as an average."""
    for step in list(flatten(estimator))[-1:]:
        check_objective(model := unadapted(step.estimator))
        parts: Any = []
        if isinstance(model, TransformedTargetRegressor):
            parts = [getattr(model, "regressor_", model.regressor)]
        elif isinstance(model, VotingClassifier | VotingRegressor):
            parts = getattr(model, "estimators_", dict(model.estimators).values())
        elif is_wrapper(model) or hasattr(model, "refit"):  # Or a search, yet to run.
            parts = [getattr(model, "estimator", None)]
        for part in parts:
            _check_objectives(part)


def needs_target(estimator: Any) -> bool:
    """Tell whether the model at the estimator's end has yet to be trained."""
    steps = list(outer_steps(estimator))
    if not steps or steps[-1].is_frozen:
        return not steps
    last = steps[-1].estimator
    return not is_wrapper(last) or last.n_refits != 0 or needs_target(last.estimator)


def warn_of_retraining(estimator: Any) -> None:
    """Warn if a model that is about to be cloned has been fitted already."""
    *_, last = outer_steps(estimator)
    model = last.estimator
    if last.is_frozen or not needs_target(model):
        return
    if _is_fitted(_learner(model)):
        warnings.warn(
            f"This {type(model).__name__} is already fitted, but fit trains a new copy "
            "of it. To use it as it is, wrap it in sklearn.frozen.FrozenEstimator.",
            UserWarning,
            stacklevel=3,
        )
    elif is_wrapper(model):
        warn_of_retraining(model.estimator)


def check_frozen(estimator: Any, X: Any) -> None:
    """Raise if a frozen model was never fitted, where scikit-learn can tell."""
    if _can_be_checked(model := _learner(estimator)) and not _is_fitted(model):
        try:
            # Some, such as NGBoost before 0.6, fail the check though they are fitted.
            model.predict(X)
        except Exception:
            check_is_fitted(model)


def _learner(estimator: Any) -> Any:
    """Look inside a fixed threshold, which needs no fit of its own."""
    model = unfreeze(estimator)
    return inside(model) if isinstance(model, FixedThresholdClassifier) else model


def _can_be_checked(model: Any) -> bool:
    return hasattr(model, "fit") and hasattr(model, "__sklearn_tags__")


def _is_fitted(model: Any) -> bool:
    # With skorch 1.1, any net passes scikit-learn's check.
    if hasattr(model, "initialized_"):
        return model.initialized_
    # A Gaussian process passes it even before its fit.
    if not _can_be_checked(model) or not get_tags(model).requires_fit:
        return any(name.endswith("_") for name in vars(model))
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def declared_codes(estimator: Any, table: Table) -> list[int]:
    """Return the positions of the numeric columns that reach a model as categories."""
    if not _has_categories(estimator):
        return []
    rows = as_table(table.thin(_MAX_ROWS))
    codes = [
        _numbers(inputs.cells(k))
        for model, X in model_inputs(estimator, rows.native)
        for inputs in [as_table(X.toarray() if sparse.issparse(X) else X)]
        for k in categorical_inputs(model, inputs.labels)
    ]

    def is_among_codes(cells: Array) -> bool:
        is_known = ~pd.isna(cells)  # An imputer may have filled the rest.
        own = _numbers(cells[is_known])
        return own.size > 0 and any(np.array_equal(own, c[is_known]) for c in codes)

    return [j for j in range(rows.n_columns) if is_among_codes(rows.cells(j))]


def _has_categories(estimator: Any) -> bool:
    *_, last = flatten(estimator)
    parts = parts_within(last.estimator)
    return bool(categorical_inputs(last.estimator, [])) or any(
        map(_has_categories, parts)
    )


def _numbers(cells: Array) -> Array:
    """Read codes that are written as text too; any other text is NaN."""
    return pd.to_numeric(pd.Series(cells).astype(str), errors="coerce").to_numpy(float)
