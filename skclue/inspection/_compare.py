"""Which columns have moved between two tables, and what that does to the model."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._models import check_kind
from .._parameters import check_option, check_real
from .._table import quietly
from .._task import Predictions
from .._training import threads_for
from .._typing import Array, TableLike
from .._uncertainty import KINDS
from ._drift import Cells, Finding, find_drift
from ._inspected import Inspected
from ._misfit import find_misfits
from ._pairs import Pairs
from ._rows import Rows

# Each column of each pair costs two predictions, so a wide table has fewer pairs.
_MIN_PAIRS, _MAX_PAIRS, _MAX_PLAYERS = 100, 2000, 40_000
_PAIRS_PER_SHARD = 500


def compare(
    explainer: Any,
    X_old: TableLike,
    X_new: TableLike,
    *,
    of: str = "total",
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Find the columns that have moved, and what each adds to the uncertainty.

    It sees changes in a column's values, in its gaps, in its categories, and in how
    well its cells fit the rest of their rows. No target is needed.

    Parameters
    ----------
    explainer : explainer, wrapper or model
        A fitted explainer, whose ``n_jobs``, ``device`` and ``verbose`` apply, an
        `UncertaintyClassifier` or `UncertaintyRegressor`, or a fitted model.
    X_old, X_new : array or DataFrame of shape (n_samples, n_features)
        The earlier and the later rows, of any two lengths.
    of : {"total", "aleatoric", "epistemic"}, default="total"
        The kind of uncertainty whose change is shared out.
    alpha : float, default=0.05
        At most this chance that any column is flagged if nothing has changed, and the
        rows are independent.

    Returns
    -------
    pandas.DataFrame
        A line for each column, the most suspect first:

        - ``flagged``: whether it has changed by more than chance explains;
        - ``shift``: how much, from 0 to 1. This is the greatest change in the share of
          cells that are missing, of a level, above a value, or a poor fit;
        - ``missing_old``, ``missing_new``: the shares of missing cells;
        - ``contribution``: its Shapley value in the change of the mean uncertainty,
          to which these add up. They are NaN if the model refuses either table.

        ``attrs["findings"]`` says in words what has changed in each flagged column.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skclue import CLUEExplainer, inspection
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> explainer = CLUEExplainer(LogisticRegression(max_iter=500), random_state=0)
    >>> in_mm = X[1::2] * [1, 10, 1, 1]
    >>> inspection.compare(explainer.fit(X, y), X[::2], in_mm).query("flagged").index[0]
    'sepal width (cm)'
    """
    inspected = Inspected.of(explainer, X_old)
    with quietly():  # New categories are a finding.
        old, new = inspected.rows(X_old, X_new)
    check_option("of", of, KINDS)
    check_kind("of", of, old.model)
    # Half for the columns' own cells, and half for their fit.
    log_level = np.log(check_real("alpha", alpha, below=1) / 2 / old.table.n_columns)

    with threads_for():
        findings = _findings(old, new, log_level)
    log_ps, shifts, sentences = map(np.array, zip(*findings, strict=True))
    names, is_flagged = new.table.names or new.schema.names, log_ps < log_level
    frame = pd.DataFrame(
        {
            "flagged": is_flagged,
            "shift": shifts,
            "missing_old": old.table.missing().mean(axis=0),
            "missing_new": new.table.missing().mean(axis=0),
            "contribution": _contributions(old, new, of),
        },
        pd.Index(names),
    )
    order = np.lexsort([-shifts, log_ps])
    frame = frame.iloc[order]
    frame.attrs["findings"] = {
        names[j]: str(sentences[j]) for j in order if is_flagged[j]
    }
    return frame


def _findings(old: Rows, new: Rows, log_level: float) -> list[Finding]:
    def cells(rows: Rows, j: int) -> Cells:
        raw = rows.table.cells(j)
        return Cells(raw, rows.values[:, j], pd.isna(raw))

    findings = [
        find_drift(column, cells(old, j), cells(new, j))
        for j, column in enumerate(old.schema.columns)
    ]
    # A column that has moved would make all its relatives look out of place.
    suspects = np.array([finding.log_p >= log_level for finding in findings])
    arguments = old.values, new.values, old.schema.categorical, suspects, log_level
    for j, finding in find_misfits(*arguments):
        # Only some rows are judged, so the shift of a chance misfit would be too large.
        if finding.log_p < log_level:
            findings[j] = finding
    return findings


def _contributions(old: Rows, new: Rows, kind: str) -> Array:
    """Turn old rows into new ones, a column at a time."""
    try:
        predictions = old.predict(), new.predict()
        before, after = (getattr(side.uncertainty, kind) for side in predictions)
        n_pairs = min(
            max(_MAX_PLAYERS // old.table.n_columns, _MIN_PAIRS),
            _MAX_PAIRS,
            max(len(old), len(new)),
        )
        # Even strata of uncertainty, so that the pairs' means are nearly the tables'.
        strata = (np.arange(n_pairs) + 0.5) / n_pairs
        olds, news = (
            amounts.argsort()[(strata * len(amounts)).astype(int)]
            for amounts in (before, after)
        )
        rng = np.random.default_rng(0)
        others = old.values[rng.permutation(olds)]
        per_row = predictions[1][news], others, rng.random(others.shape)
        work = partial(_solve_pairs, kind)
        shards = new.take(news).map(work, _PAIRS_PER_SHARD, "Comparing", *per_row)
    except ValueError as error:
        warnings.warn(
            f"The contributions are NaN, since the model refuses some rows: {error}",
            UserWarning,
            stacklevel=3,
        )
        return np.full(old.table.n_columns, np.nan)
    means = np.concatenate(shards).mean(axis=0)
    rest = after.mean() - before.mean() - means.sum()
    return means + rest * np.abs(means) / (np.abs(means).sum() or 1)


def _solve_pairs(
    kind: str, rows: Rows, own: Predictions, others: Array, ranks: Array
) -> Array:
    pairs = Pairs(rows, own, kind, np.arange(len(rows)), others)
    return pairs.solve(ranks, exact=False).values
