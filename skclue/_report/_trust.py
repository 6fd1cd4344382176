"""How good a model is, and whether its confidence means what it says."""

from typing import Any

import numpy as np
import pandas as pd

from .._task import Classification, ExpectedCost
from .._typing import Array
from ..explain import Details
from ._held_out import HeldOut

_LEVELS = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95)
_MAX_ROWS_COVERED = 2000
_ROWS_PER_BIN, _MAX_BINS = 40, 10
# A claim is off if it misses by this much, and by so many standard errors.
_TOLERANCE, _STANDARD_ERRORS = 0.03, 2


def trust(details: Details, rows: HeldOut) -> dict[str, Any] | None:
    """Return the model's accuracy, and the points of its calibration curve."""
    if rows.truth is None:
        return None
    if not isinstance(task := details.task, Classification):
        return _of_regressor(details, rows, rows.truth)
    arguments = rows.decisions, rows.truth
    found = _of_classifier(rows.predictions.output, task.rule.positive, *arguments)
    return found | {"decisions": _of_decisions(task, *arguments)}


def _of_decisions(
    task: Classification, decisions: Array, truth: Array
) -> dict[str, float] | None:
    """Return the mean cost, that of the best fixed decision, and who is flagged."""
    if not isinstance(task.measure, ExpectedCost):
        return None
    fixed = [
        task.losses(truth, np.full_like(decisions, k)) for k in range(len(task.classes))
    ]
    is_positive, is_flagged = (
        truth == task.rule.positive,
        decisions == task.rule.positive,
    )
    return {
        "cost": task.losses(truth, decisions).mean(),
        "baseline": np.mean(fixed, axis=1).min(),
        "n_positive": is_positive.sum(),
        "n_caught": np.sum(is_flagged & is_positive),
        "n_false_alarms": np.sum(is_flagged & ~is_positive),
    }


def _of_classifier(
    proba: Array, positive: int, prediction: Array, truth: Array
) -> dict[str, Any]:
    confidence, is_right = proba.max(axis=1), proba.argmax(axis=1) == truth
    n_bins = int(np.clip(len(truth) // _ROWS_PER_BIN, 1, _MAX_BINS))
    is_binary = proba.shape[1] == 2
    claims, events = (
        (proba[:, positive], truth == positive) if is_binary else (confidence, is_right)
    )
    bins = pd.qcut(pd.Series(claims).rank(), n_bins, labels=False, duplicates="drop")
    points = (
        pd.DataFrame([claims, events], dtype=float).T.groupby(bins.fillna(0)).mean()
    )
    result = _verdict(confidence.mean(), is_right.mean(), len(truth))
    # Misses in both directions cancel in the mean, as when the classes were reweighted.
    chance = np.sqrt(points[0] * (1 - points[0]) * n_bins / len(truth)).mean()
    miss = (points[0] - points[1]).abs().mean()
    if result["verdict"] in {"fair", "unknown"} and miss > _TOLERANCE + chance:
        result["verdict"] = "uneven"
    return result | {
        "score": np.mean(prediction == truth),
        "baseline": pd.Series(truth).value_counts().iloc[0] / len(truth),
        "points": points.to_numpy().tolist(),
    }


def _of_regressor(details: Details, rows: HeldOut, truth: Array) -> dict[str, Any]:
    some = np.arange(len(truth))[:: -(-len(truth) // _MAX_ROWS_COVERED)]
    table, coverage = rows.table.take(some), {}
    for level in sorted(details.model.interval_levels or _LEVELS):
        low, high = details.model.intervals(table, level).T
        coverage[level] = np.mean((low <= truth[some]) & (truth[some] <= high))
    return {
        "score": np.mean(np.abs(rows.predictions.prediction - truth)),
        "baseline": np.mean(np.abs(np.median(truth) - truth)),
        "points": list(coverage.items()),
    } | _verdict(details.interval_level, coverage[details.interval_level], len(some))


def _verdict(claimed: float, observed: float, n_rows: int) -> dict[str, Any]:
    chance = _STANDARD_ERRORS * np.sqrt(claimed * (1 - claimed) / n_rows)
    verdict = "bold" if observed < claimed else "modest"
    if abs(observed - claimed) <= max(_TOLERANCE, chance):
        verdict = "fair" if chance <= 2 * _TOLERANCE else "unknown"
    return {"claimed": claimed, "observed": observed, "verdict": verdict}
