"""Which rows a person should look at."""

from decimal import ROUND_FLOOR, Context
from typing import Any, NamedTuple

import numpy as np

from .._models import errors_by_uncertainty
from .._task import Classification, Task
from .._typing import Array
from ..inspection import _certified_threshold
from ._held_out import HeldOut

CONFIDENCE = 0.95
_MAX_ERRORS = 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3
# The advice is to halve the error, if that lets this share of the rows through.
_LEAST_PASSED = 0.2
_SHARES, _N_POINTS = (0.05, 0.1, 0.2, 0.3, 0.5), 101


class Promise(NamedTuple):
    """A threshold of total uncertainty, what it guarantees, and what it does here."""

    max_error: float
    threshold: float
    passed: float
    #: The error rate of the rows that pass, and the others' share of the loss.
    error: float
    caught: float
    #: With two classes, the range of the positive one's score in the other rows.
    band: tuple[float, float] | None


def review(task: Task, rows: HeldOut) -> dict[str, Any] | None:
    """Return the curve of errors caught, some promises, and the one that is advised."""
    if rows.truth is None:
        return None
    curve = errors_by_uncertainty(task, rows.amounts, rows.decisions, rows.truth)
    shares, caught = curve["share_reviewed"].to_numpy(), curve["errors_caught"]
    places = np.unique(np.abs(shares - np.array(_SHARES)[:, None]).argmin(axis=1))
    choices = curve.iloc[places].query("0 < share_reviewed < 1")
    if choices.empty or caught.isna().all():
        return None

    total, tolerance = rows.predictions.uncertainty.total, 0.0
    if not isinstance(task, Classification):
        # It rests on no target, which would spoil the guarantee.
        tolerance = float(f"{np.sqrt(np.mean(total**2)):.2g}")
    is_wrong = ~(abs(rows.decisions - rows.truth) <= tolerance)
    promises = [
        _promise(task, rows, is_wrong, limit, threshold)
        for limit in _MAX_ERRORS
        if limit < is_wrong.mean()
        and total.min()
        < (threshold := _certified_threshold(total, is_wrong, limit, CONFIDENCE))
        < np.inf
    ]
    # A rate that the commonest class alone would achieve is no promise.
    blind = 1 - np.unique(rows.truth, return_counts=True)[1].max() / len(is_wrong)
    useful = [p for p in promises if p.passed >= _LEAST_PASSED and p.max_error < blind]
    grid, half = np.linspace(0, 1, _N_POINTS), min(is_wrong.mean(), blind or 1) / 2
    return {
        "points": [*zip(grid, np.interp(grid, shares, caught), strict=True)],
        "choices": choices.to_dict("records"),
        "fifth": choices.iloc[abs(choices["share_reviewed"] - 0.2).argmin()].to_dict(),
        "tolerance": tolerance,
        "confidence": CONFIDENCE,
        "error": is_wrong.mean(),
        "promises": promises,
        "advised": min(
            useful, key=lambda p: abs(np.log(p.max_error / half)), default=None
        ),
    }


def _promise(
    task: Task, rows: HeldOut, is_wrong: Array, max_error: float, threshold: float
) -> Promise:
    assert rows.truth is not None
    # It is shown as it is applied, and rounding up could let a whole leaf of rows in.
    threshold = float(Context(4, ROUND_FLOOR).create_decimal_from_float(threshold))
    passes, band = rows.predictions.uncertainty.total < threshold, None
    if rows.positive is not None:
        scores = rows.predictions.output[~passes, rows.positive]
        band = scores.min(), scores.max()
    losses = task.losses(rows.truth, rows.decisions)
    caught = losses[~passes].sum() / losses.sum()
    return Promise(
        max_error, threshold, passes.mean(), is_wrong[passes].mean(), caught, band
    )
