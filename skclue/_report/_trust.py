"""How good a model is, and whether its confidence means what it says."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from .._models import Model, nearest_level
from .._task import Classification, ExpectedCost
from .._typing import Array
from ._held_out import HeldOut

_LEVELS = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95)
_MAX_ROWS_COVERED = 2000
_ROWS_PER_BIN, _MAX_BINS = 40, 10
# A claim is off if it misses by this much, and by so many standard errors.
_TOLERANCE, _STANDARD_ERRORS = 0.03, 2
# Or if its odds are off by this factor, with this p-value.
_ODDS_RATIO, _CHANCE = 1.5, 0.0025


def trust(model: Model, rows: HeldOut) -> dict[str, Any] | None:
    """Return the model's accuracy, and the points of its calibration curve."""
    if rows.truth is None:
        return None
    if not isinstance(task := model.task, Classification):
        return _of_regressor(model, rows, rows.truth)
    truth = rows.truth
    return _calibration(rows, truth) | {
        "score": np.mean(rows.decisions == truth),
        "baseline": pd.Series(truth).value_counts().iloc[0] / len(truth),
        "costs": _costs(task, rows.decisions, truth),
        "cases": None if rows.positive is None else _cases(rows, rows.positive),
    }


def _costs(
    task: Classification, decisions: Array, truth: Array
) -> dict[str, float] | None:
    """Return the mean cost, and that of the best decision for all the rows."""
    if not isinstance(task.measure, ExpectedCost):
        return None
    fixed = [
        task.losses(truth, np.full_like(decisions, k)) for k in range(len(task.classes))
    ]
    cost = task.losses(truth, decisions).mean()
    return {"mean": cost, "baseline": np.mean(fixed, axis=1).min()}


def _cases(rows: HeldOut, positive: int) -> dict[str, Any]:
    """Count who is flagged, and give the real range of the scores."""
    is_positive, is_flagged = rows.truth == positive, rows.decisions == positive
    scores = rows.predictions.output[:, positive]
    return {
        "n_positive": np.sum(is_positive),
        "n_caught": np.sum(is_flagged & is_positive),
        "n_false_alarms": np.sum(is_flagged & ~is_positive),
        "scores": (scores.min(), scores.max()),
    }


def _calibration(rows: HeldOut, truth: Array) -> dict[str, Any]:
    proba, positive = rows.predictions.output, rows.positive
    confidence, is_right = proba.max(axis=1), proba.argmax(axis=1) == truth
    claims, events = confidence, is_right
    if positive is not None:
        claims, events = proba[:, positive], truth == positive
    share = rows.independent_share(events - claims)
    n_rows = max(round(share * len(truth)), 1)
    n_bins = int(np.clip(n_rows // _ROWS_PER_BIN, 1, _MAX_BINS))
    bins = pd.qcut(pd.Series(claims).rank(), n_bins, labels=False, duplicates="drop")
    frame = pd.DataFrame({"claim": claims, "event": events}, dtype=float)
    groups = frame.groupby(bins.fillna(0))
    points, sizes = groups.mean(), (share * groups.size()).round().clip(lower=1)
    result = _verdict(confidence.mean(), is_right.mean(), n_rows)
    # Misses in both directions cancel in the mean, and those of a rare class are small.
    is_off = _is_off(points["claim"], points["event"], sizes)
    chance = np.sqrt(points["claim"] * (1 - points["claim"]) / sizes).mean()
    chance *= 1 + 1 / np.sqrt(len(points))  # The mean of a few misses varies much.
    miss = (points["claim"] - points["event"]).abs().mean()
    if result["verdict"] in {"fair", "unknown"} and (
        miss > _TOLERANCE + chance or is_off.any()
    ):
        result["verdict"] = "uneven"
    worst = (points["claim"] - points["event"]).abs().idxmax()
    result |= {
        "points": points.to_numpy().tolist(),
        "worst": points.loc[worst].tolist(),
    }

    means = proba.mean(axis=0)
    rates = np.mean(truth[:, None] == np.arange(len(means)), axis=0)
    if len(shifted := np.flatnonzero(_is_off(means, rates, n_rows))):
        k = (
            positive
            if positive in shifted
            else shifted[abs(means - rates)[shifted].argmax()]
        )
        result |= {"verdict": "shifted", "shift": (k, means[k], rates[k])}
    return result


def _is_off(claimed: Array, observed: Array, n_rows: Array | int) -> Array:
    """Mark the rates whose odds are far from those claimed, and not by chance."""
    counts = np.round(observed * n_rows)
    below, above = (
        stats.binom.cdf(counts, n_rows, claimed),
        stats.binom.sf(counts - 1, n_rows, claimed),
    )
    with np.errstate(invalid="ignore"):
        ratios = abs(special.logit(claimed) - special.logit(observed))
    return (np.minimum(below, above) < _CHANCE) & (ratios > np.log(_ODDS_RATIO))


def _of_regressor(model: Model, rows: HeldOut, truth: Array) -> dict[str, Any]:
    some = np.arange(len(truth))[:: -(-len(truth) // _MAX_ROWS_COVERED)]
    table, coverage = rows.table.take(some), {}
    for level in sorted(model.interval_levels or _LEVELS):
        low, high = model.intervals(table, level).T
        coverage[level] = np.mean((low <= truth[some]) & (truth[some] <= high))
    share = rows.independent_share(abs(rows.decisions - truth))
    n_rows = min(len(some), max(round(share * len(truth)), 1))
    shown = nearest_level(model.interval_levels)
    return {
        "score": np.mean(np.abs(rows.predictions.prediction - truth)),
        "baseline": np.mean(np.abs(np.median(truth) - truth)),
        "points": list(coverage.items()),
    } | _verdict(shown, coverage[shown], n_rows)


def _verdict(claimed: float, observed: float, n_rows: int) -> dict[str, Any]:
    chance = _STANDARD_ERRORS * np.sqrt(claimed * (1 - claimed) / n_rows)
    verdict = "bold" if observed < claimed else "modest"
    if abs(observed - claimed) <= max(_TOLERANCE, chance):
        verdict = "fair" if chance <= 2 * _TOLERANCE else "unknown"
    return {"claimed": claimed, "observed": observed, "verdict": verdict}
