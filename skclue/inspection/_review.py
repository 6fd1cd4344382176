"""How many errors a person would catch by checking the most uncertain rows."""

from typing import Any

import pandas as pd

from .._models import check_kind, errors_by_uncertainty
from .._parameters import check_option
from .._typing import TableLike
from .._uncertainty import KINDS
from ._inspected import Inspected


def review_curve(
    explainer: Any,
    X: TableLike,
    y: Any,
    *,
    of: str = "total",
    groups: Any = None,
    held_out: bool | str = "auto",
) -> pd.DataFrame:
    """Say what is caught, and what is left, if the most uncertain rows are checked.

    Parameters
    ----------
    explainer : explainer, wrapper or model
        A fitted explainer, whose ``n_jobs``, ``device`` and ``verbose`` apply, an
        `UncertaintyClassifier` or `UncertaintyRegressor`, or a fitted model.
    X : array or DataFrame of shape (n_samples, n_features)
        Rows that the model was not trained on.
    y : array-like of shape (n_samples,)
        Their true targets.
    of : {"total", "aleatoric", "epistemic"}, default="total"
        The kind of uncertainty by which rows are picked.
    groups : array-like of shape (n_samples,), default=None
        The patient, shop or other group of each row, as for `review_threshold`.
    held_out : "auto" or True, default="auto"
        ``"auto"`` refuses rows that the model seems to have been trained on. True is
        your word that they are new.

    Returns
    -------
    pandas.DataFrame
        A line for reviewing nothing, and one for each distinct uncertainty:

        - ``share_reviewed``, from 0 to 1;
        - ``threshold``: the rows at or above this uncertainty are reviewed;
        - ``errors_caught``: their share of the wrong classes, of the cost of the
          decisions if there are costs, or of the squared error. It is NaN if the model
          makes no error;
        - ``error``: the error rate, mean cost or RMSE of the other rows. It is NaN on
          the last line, where none is left.

        ``attrs["loss"]`` is ``"errors"``, ``"cost"`` or ``"squared error"``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skclue import inspection
    >>> X, y = load_iris(return_X_y=True)
    >>> model = LogisticRegression(max_iter=500).fit(X[::2], y[::2])
    >>> curve = inspection.review_curve(model, X[1::2], y[1::2])
    >>> float(curve.query("share_reviewed <= 0.3")["errors_caught"].max())
    1.0
    """
    inspected = Inspected.of(explainer, X)
    check_option("of", of, KINDS)
    check_kind("of", of, inspected.model)
    rows = inspected.held_out(X, y, groups, held_out)
    task, found = inspected.model.task, rows.predictions
    decisions = task.to_decisions(found.prediction)
    return errors_by_uncertainty(
        task, getattr(found.uncertainty, of), decisions, rows.known_truth
    )
