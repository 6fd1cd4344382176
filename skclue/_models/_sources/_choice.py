"""Find the source that suits a model."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.compose import TransformedTargetRegressor

from ..._task import Entropy, StandardDeviation, Task
from ..._typing import TableLike
from ...bnn import BayesianMLP
from .._steps import flatten, last_step
from ._boosting import (
    has_virtual_members,
    predicts_variance_too,
    read_catboost,
    read_ngboost,
)
from ._ensembles import is_ensemble, is_plain_forest, read_ensemble
from ._gaussian import read_gaussian, takes_return_std
from ._intervals import read_width, states_interval
from ._own import read_network, read_own, read_wrapper
from ._parts import Parts
from ._target import in_target_units

#: Takes a fitted model, the rows that it gets, and the task.
Source = Callable[[Any, TableLike, Task], Parts]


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
        return read_network
    if hasattr(model, "_uncertainty_parts"):
        return partial(read_wrapper, split=split)
    is_usual_measure = isinstance(task.measure, Entropy | StandardDeviation)
    if is_usual_measure and hasattr(model, "predict_uncertainty"):
        return read_own
    if is_ensemble(model) and (needs_members or is_plain_forest(model)):
        return partial(read_ensemble, split=needs_members, rough=rough)
    if takes_return_std(model):
        return read_gaussian
    if hasattr(model, "pred_dist") and not hasattr(model, "predict_proba"):
        return read_ngboost
    if predicts_variance_too(model) or (needs_members and has_virtual_members(model)):
        return read_catboost
    return read_width if is_regression and states_interval(model) else None


def gives_output(model: Any) -> bool:
    """Tell whether a model's source finds its output too, and leaves the rows alone."""
    return is_plain_forest(model) or hasattr(model, "_uncertainty_parts")


def read_parts(estimator: Any, X: TableLike, task: Task) -> Parts:
    """Return all that a fitted model, or a pipeline that ends in one, can tell."""
    model, X = last_step(estimator, X)
    source = find_source(model, task)
    return Parts() if source is None else source(model, X, task)


def _read_transformed(model: Any, X: TableLike, task: Task) -> Parts:
    return in_target_units(model, X, read_parts(model.regressor_, X, task))
