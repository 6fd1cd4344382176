"""How many errors a person would catch by checking the most uncertain rows."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._parameters import check_option
from .._table import CategoricalColumn, Target, listing, read_target
from .._typing import Array, TableLike
from .._uncertainty import KINDS
from ..explain import CLUEExplainer, check_kind
from ._rows import Rows, parts_of


def review_curve(
    explainer: CLUEExplainer, X: TableLike, y: Any, *, of: str = "total"
) -> pd.DataFrame:
    """Say what is caught, and what is left, if the most uncertain rows are checked.

    Parameters
    ----------
    explainer : CLUEExplainer
        A fitted explainer. Its ``n_jobs``, ``device`` and ``verbose`` apply.
    X : array or DataFrame of shape (n_samples, n_features)
        Rows that the model was not trained on.
    y : array-like of shape (n_samples,)
        Their true targets.
    of : {"total", "aleatoric", "epistemic"}, default="total"
        The kind of uncertainty by which rows are picked.

    Returns
    -------
    pandas.DataFrame
        A line for reviewing nothing, and one for each distinct uncertainty:

        - ``share_reviewed``, from 0 to 1;
        - ``threshold``: the rows at or above this uncertainty are reviewed;
        - ``errors_caught``: their share of the wrong classes, or of the squared error.
          It is NaN if the model makes none;
        - ``error``: the error rate, or the RMSE, of the other rows. It is NaN on the
          last line, where none is left.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skclue import CLUEExplainer, inspection
    >>> X, y = load_iris(return_X_y=True)
    >>> explainer = CLUEExplainer(LogisticRegression(max_iter=500), random_state=0)
    >>> curve = inspection.review_curve(explainer.fit(X[::2], y[::2]), X[1::2], y[1::2])
    >>> float(curve.query("share_reviewed <= 0.3")["errors_caught"].max())
    1.0
    """
    rows = Rows.read(parts_of(explainer), X)
    check_option("of", of, KINDS)
    check_kind("of", of, rows.model)
    target, classes = read_target(y, rows.table, "review_curve"), rows.model.classes
    amounts, predictions = rows.predict(partial(_uncertainty_and_prediction, of)).T
    truth = true_values(target, classes)
    return curve_of(amounts, predictions, truth, is_regression=classes is None)


def curve_of(
    amounts: Array, predictions: Array, truth: Array, *, is_regression: bool
) -> pd.DataFrame:
    """Return `review_curve`, given numbers or else the places of classes."""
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


def _uncertainty_and_prediction(kind: str, rows: Rows) -> Array:
    # A model's own class may not be its likeliest, as with a tuned threshold.
    outcome, classes = rows.model.predict(rows.table), rows.model.classes
    prediction = outcome.prediction
    if classes is not None:
        prediction = pd.Index(classes).get_indexer(prediction)
    return np.column_stack([getattr(outcome.uncertainty, kind), prediction])
