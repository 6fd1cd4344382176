"""Choose a classifier's measure and decision rule, by ``error_costs`` and the model."""

import warnings
from dataclasses import replace
from operator import attrgetter
from typing import Any

from .._table import listing
from .._task import (
    Classification,
    DecisionRule,
    Entropy,
    ExpectedCost,
    cost_matrix,
    has_explicit_costs,
)
from .._typing import Array
from ._steps import THRESHOLD_CLASSIFIERS, outer_steps


def classification_task(model: Any, classes: Array, error_costs: Any) -> Classification:
    """Return the task of a fitted classifier, or of a pipeline or search around one."""
    *_, last = outer_steps(model)
    own, name = _own_task(last.estimator, classes), type(last.estimator).__name__
    has_threshold = isinstance(last.estimator, THRESHOLD_CLASSIFIERS)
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


def _own_task(model: Any, classes: Array) -> Classification:
    """Return what ``"auto"`` stands for."""
    if isinstance(task := getattr(model, "_task", None), Classification):
        return task  # One of skclue's own.
    if (
        not isinstance(model, THRESHOLD_CLASSIFIERS)
        or model.response_method == "decision_function"
    ):
        return Classification(classes)
    threshold, label = _threshold_and_label(model)
    positive = 1 if label is None else classes.tolist().index(label)
    rule = DecisionRule.of_threshold(threshold, positive)
    measure = ExpectedCost(rule.costs or []) if 0 < threshold < 1 else Entropy()
    return Classification(classes, measure, rule)


def _threshold_and_label(model: Any) -> tuple[float, Any]:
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
