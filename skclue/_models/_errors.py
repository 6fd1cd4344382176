"""How much of a model's error lies in its most uncertain rows."""

import numpy as np
import pandas as pd

from .._task import Task
from .._typing import Array


def errors_by_uncertainty(
    task: Task, uncertainty: Array, decisions: Array, truth: Array
) -> pd.DataFrame:
    """Return the frame of `inspection.review_curve`."""
    # Rows that are equally uncertain are reviewed together, or not at all.
    thresholds, groups = np.unique(uncertainty, return_inverse=True)
    n_left, loss_left = (
        np.append(0, np.bincount(groups, weights).cumsum())[::-1]
        for weights in (None, task.losses(truth, decisions))
    )
    with np.errstate(invalid="ignore"):
        caught, mean_loss = 1 - loss_left / loss_left[0], loss_left / n_left
    curve = pd.DataFrame(
        {
            "share_reviewed": (len(truth) - n_left) / len(truth),
            "threshold": np.append(np.inf, thresholds[::-1]),
            "errors_caught": caught,
            "error": mean_loss ** (1 / task.measure.power),
        }
    )
    curve.attrs["loss"] = task.loss_name
    return curve
