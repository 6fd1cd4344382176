"""Notice, without fitting it again, that a regressor is handed its training rows."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import KFold

from ..._typing import Array, TableLike
from .._sources import leaf_means
from .._steps import flatten
from ._inputs import encode, infer_schema

# In standard errors. New rows pass either about once in 250 samples.
_MAX_MEAN_ERROR, _MAX_CORRELATION = 0.005, -3.0
_N_FOLDS, _MIN_ROWS = 5, 50


def signs_of_training_rows(
    model: Any, X: TableLike, y: Array, predicted: Array, rng: np.random.Generator
) -> str | None:
    """Say what suggests that a model was trained on these rows, if anything does."""
    errors = y - predicted
    if not np.ptp(y):
        return None
    if _recalls(predicted[None], y):
        return "predicts these rows exactly"
    if (leaves := leaf_means(model, X)) is not None and _recalls(leaves, y):
        return "has these rows' targets in its leaves"
    if _n_training_rows(model) == len(y):
        return "was trained on just as many rows"
    if abs(errors.mean()) < _MAX_MEAN_ERROR * errors.std() / np.sqrt(len(y)):
        return "has errors that add up to zero on these rows"
    if len(y) >= _MIN_ROWS and _correlation(X, errors, rng) < _MAX_CORRELATION:
        return "has fitted the noise in these rows"
    return None


def _recalls(predictions: Array, y: Array) -> bool:
    """Tell whether most targets are hit exactly, counting each distinct value once."""
    is_hit = np.isclose(predictions, y, rtol=0, atol=1e-9 * np.ptp(y))
    return pd.Series(is_hit.mean(axis=0)).groupby(y).mean().mean() > 0.5


def _n_training_rows(model: Any) -> int | None:
    """Return what neighbours, kernel machines and forests remember of their number."""
    *_, last = flatten(model)
    for name in ("n_samples_fit_", "shape_fit_", "_n_samples"):
        if hasattr(last.estimator, name):
            return np.ravel(getattr(last.estimator, name))[0]
    return None


def _correlation(X: TableLike, errors: Array, rng: np.random.Generator) -> float:
    """Correlate each error with those of similar rows, in standard errors.

    Training makes the errors of similar rows cancel, so there the result is negative.
    On new rows they are independent, or share the model's bias.
    """
    inputs, seed = encode(infer_schema(X), X), int(rng.integers(2**31))
    errors = errors.clip(*np.quantile(errors, [0.01, 0.99]))
    errors, learnt = (
        (errors - errors.mean()) / (errors.std() or 1),
        np.empty(len(errors)),
    )
    trees = HistGradientBoostingRegressor(
        learning_rate=0.2,
        max_iter=30,
        max_leaf_nodes=15,
        min_samples_leaf=10,
        max_bins=63,
        early_stopping=False,
        random_state=seed,
    )
    for train, test in KFold(_N_FOLDS, shuffle=True, random_state=seed).split(inputs):
        # A column with no values cannot be binned.
        rows = inputs[:, ~np.isnan(inputs[train]).all(axis=0)]
        trees.fit(rows[train], errors[train])
        learnt[test] = trees.predict(rows[test]) - errors[train].mean()
    products = learnt * errors
    return products.sum() / (np.linalg.norm(products) or 1)
