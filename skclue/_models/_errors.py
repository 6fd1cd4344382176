"""Hold a model's predictions against the true targets."""

import warnings

import numpy as np
import pandas as pd

from .._table import CategoricalColumn, Target, listing
from .._typing import Array
from ._interface import Outcome


def curve_of(
    amounts: Array, predictions: Array, truth: Array, *, is_regression: bool
) -> pd.DataFrame:
    """Return `inspection.review_curve`, given numbers or else the places of classes."""
    losses = (predictions - truth) ** 2 if is_regression else predictions != truth
    # Rows that are equally uncertain are reviewed together, or not at all.
    thresholds, groups = np.unique(amounts, return_inverse=True)
    n_left, loss_left = (
        np.append(0, np.bincount(groups, weights).cumsum())[::-1]
        for weights in (None, losses)
    )
    with np.errstate(invalid="ignore"):
        caught, error = 1 - loss_left / loss_left[0], loss_left / n_left
    return pd.DataFrame(
        {
            "share_reviewed": (len(truth) - n_left) / len(truth),
            "threshold": np.append(np.inf, thresholds[::-1]),
            "errors_caught": caught,
            "error": np.sqrt(error) if is_regression else error,
        }
    )


def true_values(target: Target, classes: Array | None) -> Array:
    """Return the numbers, or each label's place among the classes; NaN if it is new."""
    if classes is None:
        return target.numbers()
    positions, unseen = CategoricalColumn("y", classes.tolist()).read(target.values)
    problem = (
        f"y holds {listing(unseen, 5)}, but the model's classes are {listing(classes)}."
    )
    if np.isnan(positions).mean() >= 0.5:
        raise ValueError(f"{problem} Write y as in training.")
    if unseen:
        warnings.warn(
            f"{problem} Those rows count as errors.", UserWarning, stacklevel=3
        )
    return positions


def predicted_values(outcome: Outcome, classes: Array | None) -> Array:
    """Return the predictions as `true_values` has the targets."""
    # A model's own class may not be its likeliest, as with a tuned threshold.
    prediction = outcome.prediction
    return prediction if classes is None else pd.Index(classes).get_indexer(prediction)
