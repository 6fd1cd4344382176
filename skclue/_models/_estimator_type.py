"""Tell a classifier from a regressor, and refuse what is neither."""

from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.utils import get_tags

from .._table import Table, Target, quietly
from ._native import is_function, unadapted
from ._objectives import check_objective
from ._steps import ask, flatten, is_wrapper, unfreeze

_N_ROWS_PROBED, _MOST_CLASSES = 200, 20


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
