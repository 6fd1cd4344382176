"""How many errors a person would catch by checking the most uncertain rows."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._models import curve_of, predicted_values, true_values
from .._parameters import check_option
from .._table import read_target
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


def _uncertainty_and_prediction(kind: str, rows: Rows) -> Array:
    outcome = rows.model.predict(rows.table)
    prediction = predicted_values(outcome, rows.model.classes)
    return np.column_stack([getattr(outcome.uncertainty, kind), prediction])
