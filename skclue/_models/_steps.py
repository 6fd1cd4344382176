"""See an estimator as the steps that a row passes through."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from types import MethodType
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from skorch import NeuralNet

from .._typing import Array, TableLike
from ._native import Adapter, adapt
from ._objectives import is_native

THRESHOLD_CLASSIFIERS = FixedThresholdClassifier, TunedThresholdClassifierCV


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
