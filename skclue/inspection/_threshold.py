"""The uncertainty below which rows need no review, with a finite-sample guarantee."""

import math
import warnings
from typing import Any

import numpy as np
from scipy import stats

from .._parameters import check_real
from .._table import read_target
from .._task import Classification
from .._typing import Array, TableLike
from ._inspected import Inspected

#: Where sequences of tests start, in multiples of the fewest rows that could pass, and
#: their shares of the risk. One that starts at very few rows often stops at once.
_STARTS = {2: 0.15, 4: 0.7, 8: 0.15}
_GROWTH = 1.02


def review_threshold(
    explainer: Any,
    X: TableLike,
    y: Any,
    *,
    max_error: float,
    confidence: float = 0.95,
    tolerance: float | None = None,
) -> float:
    """Find the uncertainty below which predictions can go through without a person.

    With probability ``confidence``, over the draw of these rows, new rows whose total
    uncertainty is below the result have an error rate of at most ``max_error``. The
    model need not be calibrated, but the rows must be independent, new to it, and like
    those to come.

    Parameters
    ----------
    explainer : explainer, wrapper or model
        A fitted explainer, an `UncertaintyClassifier` or `UncertaintyRegressor`, or a
        fitted classifier. A plain classifier's uncertainty is that of
        ``UncertaintyClassifier(FrozenEstimator(model))``.
    X : array or DataFrame of shape (n_samples, n_features)
        Rows that the model was not trained on.
    y : array-like of shape (n_samples,)
        Their targets.
    max_error : float
        The share of wrong classes, or of errors above the ``tolerance``, in (0, 1).
    confidence : float, default=0.95
        The probability with which the promise holds.
    tolerance : float, default=None
        For a regressor, the greatest absolute error that still counts as right.

    Returns
    -------
    float
        A total uncertainty, as in ``predict_uncertainty``. It is infinite if every row
        may pass, and 0, with a warning, if none may.

    References
    ----------
    Angelopoulos, Bates, Candès, Jordan and Lei (2021). Learn then Test: Calibrating
    Predictive Algorithms to Achieve Risk Control.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skclue import UncertaintyClassifier, inspection
    >>> X, y = make_classification(4000, n_clusters_per_class=1, random_state=0)
    >>> model = UncertaintyClassifier(LogisticRegression()).fit(X[:2000], y[:2000])
    >>> limit = inspection.review_threshold(model, X[2000:], y[2000:], max_error=0.03)
    >>> needs_review = model.predict_uncertainty(X).total >= limit
    >>> bool(0 < needs_review.mean() < 0.6)
    True
    """
    max_error = check_real("max_error", max_error, below=1)
    confidence = check_real("confidence", confidence, below=1)
    inspected = Inspected.of(explainer, X)
    model, table, task = inspected.model, inspected.table(X), inspected.model.task
    if isinstance(task, Classification) != (tolerance is None):
        raise ValueError(
            "A regressor needs a tolerance, the greatest error that counts as right, "
            f"and a classifier takes none; got {tolerance!r} for {task.name}."
        )
    tolerance = check_real("tolerance", tolerance or 0, allow_zero=True)
    truth = task.read_truth(read_target(y, table, "review_threshold"))
    found = inspected.workers.predict(model, table)
    is_wrong = ~(abs(task.to_decisions(found.prediction) - truth) <= tolerance)
    limit = certified_threshold(
        found.uncertainty.total, is_wrong, max_error, confidence
    )
    if not limit:
        warnings.warn(
            f"These {len(truth):,} rows show no uncertainty below which the error is "
            f"at most {max_error:g}, so every row needs review. Even with no error, "
            f"that takes {_fewest_rows(max_error, confidence):,} rows. Label more, or "
            "raise max_error.",
            UserWarning,
            stacklevel=2,
        )
    return limit


def certified_threshold(
    uncertainty: Array, is_wrong: Array, max_error: float, confidence: float
) -> float:
    """Test ever higher thresholds by the fallback procedure of Wiens (2003).

    A test that passes hands its share of the risk on to the next.
    """
    order, fewest = np.argsort(uncertainty), _fewest_rows(max_error, confidence)
    ranked, n_errors = uncertainty[order], np.append(0, is_wrong[order].cumsum())
    starts = {
        k * fewest: share
        for k, share in _STARTS.items()
        if 2 * k * fewest <= len(order)
    }
    starts = starts or {fewest: 1.0}
    steps = fewest * _GROWTH ** np.arange(math.log(len(order) / fewest, _GROWTH))
    best = risk = 0.0
    for size in np.unique([*starts, *steps.astype(int), len(order)]):
        risk += (1 - confidence) * starts.get(size, 0) / sum(starts.values())
        threshold = ranked[size] if size < len(order) else np.inf
        n_passed = ranked.searchsorted(threshold)
        if risk and stats.binom.cdf(n_errors[n_passed], n_passed, max_error) <= risk:
            best = float(threshold)
        elif n_passed >= fewest:  # With fewer, as under ties, no test was possible.
            risk = 0.0
    return best


def _fewest_rows(max_error: float, confidence: float) -> int:
    return math.ceil(math.log1p(-confidence) / math.log1p(-max_error))
