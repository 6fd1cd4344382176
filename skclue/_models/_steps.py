"""See an estimator as the steps that a row passes through."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

from .._typing import TableLike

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
    can_be_refitted = hasattr(estimator, "fit") and hasattr(estimator, "get_params")
    return isinstance(estimator, FrozenEstimator) or not can_be_refitted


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
        yield Step(name, estimator, frozen)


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


def detach(estimator: Any) -> Any:
    """Return a cheap copy that a later fit of the estimator leaves alone."""
    if isinstance(estimator, FrozenEstimator):
        return FrozenEstimator(detach(estimator.estimator))
    # A fit binds new attributes, except that a pipeline fits its steps in place.
    twin = copy.copy(estimator)
    if isinstance(twin, Pipeline):
        twin.steps = [(name, detach(step)) for name, step in twin.steps]
    elif isinstance(twin, THRESHOLD_CLASSIFIERS):
        twin.estimator_ = detach(inside(twin))
    return twin


def fresh_copy(item: Any) -> Any:
    """`clone`, also what it refuses for copying its parameters, as CatBoost does."""
    try:
        return clone(item, safe=False)
    except RuntimeError:
        if isinstance(item, list | tuple):
            return type(item)(map(fresh_copy, item))
        params = item.get_params(deep=False)
        return type(item)(**{name: fresh_copy(params[name]) for name in params})
