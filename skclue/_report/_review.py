"""How many rows a person should look at."""

from typing import Any

import numpy as np

from .._models import errors_by_uncertainty
from .._task import Classification
from ..explain import Details
from ._held_out import HeldOut

_SHARES, _MOST_ADVISED = (0.05, 0.1, 0.2, 0.3, 0.5), 0.3
# More rows are worth it while they hold this many times their share of the errors.
_LEAST_YIELD = 1.5
_N_POINTS = 101


def review(details: Details, rows: HeldOut) -> dict[str, Any] | None:
    """Return the curve, a few choices along it, and the one that is advised, if any."""
    if rows.truth is None:
        return None
    curve = errors_by_uncertainty(
        details.task, rows.amounts, rows.decisions, rows.truth
    )
    shares = curve["share_reviewed"].to_numpy()
    places = np.unique(np.abs(shares - np.array(_SHARES)[:, None]).argmin(axis=1))
    choices = curve.iloc[places].query("0 < share_reviewed < 1")
    if choices.empty or curve["errors_caught"].isna().all():
        return None

    lines = choices.to_dict("records")
    for line in lines:
        is_reviewed = rows.amounts >= line["threshold"]
        line["n_rows"] = int(is_reviewed.sum())
        line["band"] = _band(details, rows, is_reviewed)
    surplus = choices["errors_caught"] - _LEAST_YIELD * choices["share_reviewed"]
    surplus = surplus.where(choices["share_reviewed"].round(1) <= _MOST_ADVISED, 0)
    grid = np.linspace(0, 1, _N_POINTS)
    return {
        "points": [
            *zip(grid, np.interp(grid, shares, curve["errors_caught"]), strict=True)
        ],
        "error": curve["error"].iloc[0],
        "choices": lines,
        "advised": lines[surplus.argmax()] if surplus.max() > 0 else None,
    }


def _band(
    details: Details, rows: HeldOut, is_reviewed: Any
) -> tuple[float, float] | None:
    """Return the range of the positive class's probability in the reviewed rows."""
    task = details.task
    if not isinstance(task, Classification) or len(task.classes) != 2:
        return None
    chances = rows.predictions.output[is_reviewed, task.rule.positive]
    # The other kinds do not follow from the probability.
    return (chances.min(), chances.max()) if details.kind == "total" else None
