"""The public function."""

from typing import Any

import numpy as np
import pandas as pd

from ..._base import fitted_schema
from ..._parameters import check_real
from ..._training import numpy_generator
from ..._typing import Seed, TableLike
from .._inspected import Inspected
from ._evidence import Evidence


def find_segments(
    explainer: Any,
    X: TableLike,
    y: Any = None,
    *,
    by: Any = None,
    alpha: float = 0.05,
    groups: Any = None,
    held_out: bool | str = "auto",
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Find the kinds of row where a model is most unsure, or errs more than it expects.

    A segment is one or two conditions on the columns: a level, a side of a decile, or
    being missing. Some of the rows suggest a few, and only those that the others
    confirm are returned.

    Parameters
    ----------
    explainer : explainer, wrapper or model
        A fitted explainer, an `UncertaintyClassifier` or `UncertaintyRegressor`, or a
        fitted classifier.
    X : array or DataFrame of shape (n_samples, n_features)
        Rows that the model was not trained on.
    y : array-like of shape (n_samples,), default=None
        Their targets. An error is then a wrong class, or a target outside its 90%
        interval. Without them, the segments are where the model is most unsure.
    by : column name, list of them, Series or DataFrame, default=None
        Give a line for each group of these columns, and do not search. A number's
        groups are its quartiles. Pass the columns themselves if the model lacks them.
    alpha : float, default=0.05
        The greatest chance that a calibrated model has any segment returned.
    groups : array-like of shape (n_samples,), default=None
        The patient, shop or other group of each row, as for `review_threshold`.
    held_out : "auto" or True, default="auto"
        ``"auto"`` refuses rows that the model seems to have been trained on. True is
        your word that they are new.
    random_state : int, RandomState, Generator or None, default=0
        How the rows are divided.

    Returns
    -------
    pandas.DataFrame
        A line per segment, the worst first, or none:

        - ``rule``, for ``X.query``. An array's columns are ``x0``, ``x1`` and so on. A
          name that pandas cannot quote, such as one with a line break, is written as
          ``@X[name]``;
        - ``n_rows``, and their ``share`` of ``X``;
        - ``uncertainty``, the mean total;
        - with ``y``, the rate of ``error``, the ``expected_error`` that the model's own
          probabilities imply, and a one-sided ``p_value``. That is adjusted for the
          number of tests and, after a search, rests on the confirming rows alone.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skclue import inspection
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"debt": rng.normal(size=2000)})
    >>> X["is_new"] = rng.random(2000) < 0.1
    >>> y = rng.logistic(np.where(X["is_new"], 0, 3 * X["debt"])) > 0
    >>> model = LogisticRegression().fit(X[:1000], y[:1000])
    >>> inspection.find_segments(model, X[1000:], y[1000:])["rule"].tolist()
    ['is_new == True']
    """
    alpha, inspected = check_real("alpha", alpha, below=1), Inspected.of(explainer, X)
    rows = inspected.held_out(X, y, groups, held_out)
    is_label = np.zeros(rows.table.n_columns, dtype=bool)
    if inspected.owner is not None:
        is_label = fitted_schema(inspected.owner).categorical
    evidence = Evidence.of(inspected.model, rows, is_label)
    if by is not None:
        return evidence.groups(by).drop(columns="words")
    return evidence.search(alpha, numpy_generator(random_state)).drop(columns="words")
