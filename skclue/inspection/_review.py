"""Which rows need a person: the errors caught, and a threshold with a guarantee."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from .._models import HeldOutRows, check_kind, errors_by_uncertainty
from .._parameters import check_option, check_real
from .._task import Classification
from .._typing import Array, TableLike
from .._uncertainty import KINDS
from ._inspected import Inspected

# The share of the risk that is kept for a very low threshold, in case the errors begin
# soon after it.
_EARLY_SHARE = 0.1
# However few rows could pass, errors among fewer than this show little.
_FEW_ROWS = 40
_GROWTH = 1.02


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


def review_threshold(
    explainer: Any,
    X: TableLike,
    y: Any,
    *,
    max_error: float,
    confidence: float = 0.95,
    tolerance: float | None = None,
    groups: Any = None,
    held_out: bool | str = "auto",
) -> float:
    """Find the uncertainty below which predictions can go through without a person.

    With probability ``confidence``, over the draw of these rows, new rows whose total
    uncertainty is below the result have an error rate of at most ``max_error``. The
    model need not be calibrated, but the rows must be new to it, and like those to
    come.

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
    groups : array-like of shape (n_samples,), default=None
        The patient, shop or other group of each row. A group is one piece of evidence,
        as the copies of a row always are.
    held_out : "auto" or True, default="auto"
        ``"auto"`` refuses rows that the model seems to have been trained on. True is
        your word that they are new, which overrides all but certain knowledge.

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
    task = inspected.model.task
    if isinstance(task, Classification) != (tolerance is None):
        raise ValueError(
            "A regressor needs a tolerance, the greatest error that counts as right, "
            f"and a classifier takes none; got {tolerance!r} for {task.name}."
        )
    tolerance = check_real("tolerance", tolerance or 0, allow_zero=True)
    rows = inspected.held_out(X, y, groups, held_out)
    decisions = task.to_decisions(rows.predictions.prediction)
    is_wrong = ~(abs(decisions - rows.known_truth) <= tolerance)
    limit = threshold_for(rows, is_wrong, max_error, confidence)
    if not limit:
        warnings.warn(
            f"These {len(is_wrong):,} rows show no uncertainty below which the error "
            f"is at most {max_error:g}, so every row needs review. Even with no error, "
            f"that takes {_fewest_rows(max_error, confidence):,} rows or groups. Label "
            "more, or raise max_error.",
            UserWarning,
            stacklevel=2,
        )
    return limit


def threshold_for(
    rows: HeldOutRows, is_wrong: Array, max_error: float, confidence: float
) -> float:
    """Return the `certified_threshold` of the rows that count, in their clusters."""
    kept = np.flatnonzero(rows.counts)
    return certified_threshold(
        rows.predictions.uncertainty.total[kept],
        is_wrong[kept],
        max_error,
        confidence,
        lambda some, values: rows.clusters.effective_size(kept[some], values),
    )


def certified_threshold(
    uncertainty: Array,
    is_wrong: Array,
    max_error: float,
    confidence: float,
    effective_size: Callable[[Array, Array], float] = lambda rows, _: len(rows),
) -> float:
    """Test ever higher thresholds by the fallback procedure of Wiens (2003).

    A test that passes hands its share of the risk on to the next. Each is binomial, in
    as many trials as the rows that would pass count for. Most of the risk enters at the
    geometric mean of all rows and the fewest that could pass: a test of fewer fails by
    chance, and a test of more may be past the answer.
    """
    order, fewest = np.argsort(uncertainty), _fewest_rows(max_error, confidence)
    steps = fewest * _GROWTH ** np.arange(math.log(len(order) / fewest, _GROWTH))
    sizes = np.unique(steps.astype(int))
    thresholds = np.append(uncertainty[order[sizes[sizes < len(order)]]], np.inf)
    passed = [order[:n] for n in uncertainty[order].searchsorted(thresholds)]
    # The plan of the tests must not depend on the errors.
    planned = np.array([effective_size(rows, 0.0 * rows) for rows in passed])
    main = min(math.sqrt(max(fewest, _FEW_ROWS) * planned[-1]), planned[-1])
    shares = np.zeros(len(planned))
    shares[np.argmax(planned >= min(2 * fewest, main))] += _EARLY_SHARE
    shares[np.argmax(planned >= main)] += 1 - _EARLY_SHARE
    best, risk = 0.0, 0.0
    for threshold, rows, share in zip(thresholds, passed, shares, strict=True):
        risk += share * (1 - confidence)
        if not (risk and len(rows)):
            continue
        n_trials = effective_size(rows, is_wrong[rows])
        n_errors = n_trials * is_wrong[rows].mean()
        if special.betainc(n_trials - n_errors, n_errors + 1, 1 - max_error) <= risk:
            best = float(threshold)
        else:
            risk = 0.0
    return best


def _fewest_rows(max_error: float, confidence: float) -> int:
    return math.ceil(math.log1p(-confidence) / math.log1p(-max_error))
