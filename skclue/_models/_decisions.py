"""Choose a classifier's measure and decision rule, by ``error_costs`` and the model."""

import copy
import warnings
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np
from scipy import special

from .._table import listing
from .._task import (
    Classification,
    DecisionRule,
    Entropy,
    ExpectedCost,
    cost_matrix,
    has_explicit_costs,
)
from .._typing import Array, TableLike
from ._estimators import THRESHOLD_CLASSIFIERS, ask, last_step, outer_steps
from ._libraries import library_of, unadapted

_ROUNDING = 1e-6


def classification_task(
    model: Any, classes: Array, error_costs: Any, X: TableLike | None = None
) -> Classification:
    """Return the task of a fitted classifier, or of a pipeline or search around one.

    The rows show which probability a threshold on a ``decision_function`` stands for.
    """
    *_, last = outer_steps(model)
    own, name = (
        _own_task(model, classes, X),
        type(unadapted(last.estimator)).__name__,
    )
    has_threshold = _threshold_and_label(last.estimator) is not None
    if error_costs is None:
        return replace(own, measure=Entropy())
    if not has_explicit_costs(error_costs):
        if has_threshold and isinstance(own.measure, Entropy):
            _warn(
                f"This {name}'s threshold is not a probability between 0 and 1, so its "
                "uncertainty is the entropy, which peaks far from that threshold. Pass "
                "error_costs, or error_costs=None to keep the entropy."
            )
        return own
    rule = DecisionRule.of_costs(cost_matrix(error_costs, classes))
    task = Classification(classes, ExpectedCost(rule.costs or []), rule)
    if has_threshold if own.rule.costs is None else not own.rule.agrees_with(rule):
        _warn(
            f"This {name} decides {_describe(own)}, but error_costs decide "
            f"{_describe(task)}. Predictions now follow error_costs. To keep the "
            "model's own, leave error_costs='auto'."
        )
    if not task.max_uncertainty:
        _warn("By these error_costs one decision is always free, so no call is close.")
    return task


def _own_task(estimator: Any, classes: Array, X: TableLike | None) -> Classification:
    """Return what ``"auto"`` stands for."""
    *_, last = outer_steps(estimator)
    model = last.estimator
    if isinstance(task := getattr(model, "_task", None), Classification):
        return task  # One of skclue's own.
    if (found := _threshold_and_label(model)) is None:
        return Classification(classes)
    threshold, label = found
    positive = 1 if label is None else classes.tolist().index(label)
    if getattr(model, "response_method", "") == "decision_function":
        threshold = _probability_at(
            threshold, positive, *last_step(estimator, copy.deepcopy(X))
        )
        if np.isnan(threshold):
            return Classification(classes)
    rule = DecisionRule.of_threshold(threshold, positive)
    measure = ExpectedCost(rule.costs or []) if 0 < threshold < 1 else Entropy()
    return Classification(classes, measure, rule)


def _probability_at(score: float, positive: int, model: Any, X: TableLike) -> float:
    """Return the probability that goes with a score, or NaN if it does not follow."""
    # As in scikit-learn, the first class's score is minus the second's.
    scores = ask(model, "decision_function", X) * (2 * positive - 1)
    order = scores.argsort()
    proba = ask(model, "predict_proba", X)[order, positive].astype(float)
    if np.any(np.diff(proba) < -_ROUNDING):
        return np.nan
    log_odds = special.logit(proba.clip(_ROUNDING, 1 - _ROUNDING))
    return float(
        special.expit(np.interp(score, scores[order], log_odds, np.nan, np.nan))
    )


def _threshold_and_label(model: Any) -> tuple[float, Any] | None:
    """Return the threshold that a model was given, if any, and its positive class."""
    if library_of(unadapted(model)) == "catboost":
        # Its getter does not tell the default from a threshold that was set.
        threshold = model.get_metadata().get("binclass_probability_threshold")
        is_binary = len(model.classes_) <= 2
        return (float(threshold), None) if threshold and is_binary else None
    if not isinstance(model, THRESHOLD_CLASSIFIERS):
        return None
    if hasattr(model, "best_threshold_"):
        # The positive class is that of the scorer, which has no public name.
        label = attrgetter("_curve_scorer._get_pos_label")(model)()
        return float(model.best_threshold_), label
    return 0.5 if model.threshold == "auto" else float(model.threshold), model.pos_label


def _describe(task: Classification) -> str:
    if (threshold := task.rule.threshold) is None:
        return "in another way" if task.rule.costs is None else f"by {task.rule.costs}"
    label = listing(task.classes[[task.rule.positive]])
    return f"for {label} from a probability of {threshold:.3g}"


def _warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=5)
