"""Which rows a person should look at."""

from decimal import ROUND_FLOOR, Context
from typing import Any, NamedTuple

import numpy as np

from .._models import errors_by_uncertainty
from .._task import Classification
from .._typing import Array
from ..explain import Explanation, details_of
from ..inspection import _threshold_for
from ._held_out import HeldOut, positive_class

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
    #: How many of the explained rows are to be reviewed.
    n_explained: int


def review(
    e: Explanation, rows: HeldOut, max_error: float | None, tolerance: float | None
) -> dict[str, Any] | None:
    """Return the curve of errors caught, some promises, and the one that is advised."""
    if rows.truth is None:
        return None
    task = details_of(e).task
    curve = errors_by_uncertainty(task, rows.amounts, rows.decisions, rows.truth)
    shares, caught = curve["share_reviewed"].to_numpy(), curve["errors_caught"]
    places = np.unique(np.abs(shares - np.array(_SHARES)[:, None]).argmin(axis=1))
    choices = curve.iloc[places].query("0 < share_reviewed < 1")
    if choices.empty or caught.isna().all():
        return None

    total = rows.predictions.uncertainty.total
    if tolerance is None:
        # It rests on no target, which would spoil the guarantee.
        usual = float(f"{np.sqrt(np.mean(total**2)):.2g}")
        tolerance = 0.0 if isinstance(task, Classification) else usual
    is_wrong = ~(abs(rows.decisions - rows.truth) <= tolerance)
    limits = {limit for limit in _MAX_ERRORS if limit < is_wrong.mean()}
    promises = [
        _promise(e, rows, is_wrong, limit, threshold)
        for limit in sorted(limits | {max_error} if max_error else limits)
        if (threshold := _threshold_for(rows, is_wrong, limit, CONFIDENCE))
        > total.min()
        and (threshold < np.inf or limit == max_error)
    ]
    # A rate that the commonest class alone would achieve is no promise.
    blind = 1 - np.unique(rows.truth, return_counts=True)[1].max() / len(is_wrong)
    useful = [p for p in promises if p.passed >= _LEAST_PASSED and p.max_error < blind]
    if max_error is not None:
        useful = [p for p in promises if p.max_error == max_error]
    grid, half = np.linspace(0, 1, _N_POINTS), min(is_wrong.mean(), blind or 1) / 2
    return {
        "points": [*zip(grid, np.interp(grid, shares, caught), strict=True)],
        "choices": choices.to_dict("records"),
        "fifth": choices.iloc[abs(choices["share_reviewed"] - 0.2).argmin()].to_dict(),
        "tolerance": tolerance,
        "max_error": max_error,
        "guess": isinstance(task, Classification) and task.max_uncertainty,
        "confidence": CONFIDENCE,
        "error": is_wrong.mean(),
        "promises": promises,
        "advised": min(
            useful,
            key=lambda p: max(p.max_error, half) / (min(p.max_error, half) or 1),
            default=None,
        ),
    }


def _promise(
    e: Explanation, rows: HeldOut, is_wrong: Array, max_error: float, threshold: float
) -> Promise:
    assert rows.truth is not None
    task, total = details_of(e).task, rows.predictions.uncertainty.total
    passes, band = total < threshold, None
    if (shown := positive_class(task, None)) is not None and not passes.all():
        scores = rows.predictions.output[~passes, shown]
        band = scores.min(), scores.max()
    losses = task.losses(rows.truth, rows.decisions)
    explained = e.uncertainty_before.total
    return Promise(
        max_error,
        printable(threshold, np.append(total, explained)),
        passes.mean(),
        is_wrong[passes].mean(),
        losses[~passes].sum() / losses.sum(),
        band,
        int(np.sum(explained >= threshold)),
    )


def printable(threshold: float, amounts: Array) -> float:
    """Round a threshold down, to few digits that still pick the same amounts."""
    below = amounts[amounts < threshold].max(initial=-np.inf)
    floors = (
        float(Context(digits, ROUND_FLOOR).create_decimal_from_float(threshold))
        for digits in range(6, 16)
    )
    return next((floor for floor in floors if floor > below), threshold)
