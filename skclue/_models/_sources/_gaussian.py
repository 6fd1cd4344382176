"""Regressors that take ``return_std``: Gaussian processes, Bayesian linear models."""

import inspect
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import ARDRegression, BayesianRidge

from ..._task import Task
from ..._typing import Array, TableLike
from ._parts import Parts

_BLOCK = 128


def takes_return_std(model: Any) -> bool:
    """Tell whether a model's ``predict`` can give a standard deviation."""
    return "return_std" in inspect.signature(model.predict).parameters


def read_gaussian(model: Any, X: TableLike, task: Task) -> Parts:
    """Read the standard deviation, and split it where the noise is known."""
    if isinstance(model, BayesianRidge | ARDRegression):
        epistemic = _variance_of_mean(model, X)
        return Parts(np.sqrt(epistemic + 1 / model.alpha_), np.sqrt(epistemic))
    std = np.ravel(model.predict(X, return_std=True)[1]).astype(float)
    if not isinstance(model, GaussianProcessRegressor):
        # Some, such as DummyRegressor, take the argument and always answer 0.
        return Parts(std, is_rough=not std.any(), is_understated=not std.any())
    # return_std includes a WhiteKernel's noise, but not that of alpha.
    unit = _target_scale(model) ** 2
    variance = std**2 + unit * np.mean(model.alpha)
    noise = unit * (_white_noise(model.kernel_, X) + np.mean(model.alpha))
    return Parts(np.sqrt(variance), np.sqrt((variance - noise).clip(min=0)))


def _variance_of_mean(model: BayesianRidge | ARDRegression, X: TableLike) -> Array:
    """Centre the rows, which ``return_std`` does only from scikit-learn 1.9."""
    rows = np.asarray(X.toarray() if sparse.issparse(X) else X, float) - model.X_offset_
    if isinstance(model, ARDRegression):
        rows = rows[:, model.lambda_ < model.threshold_lambda]
    return np.sum(rows @ model.sigma_ * rows, axis=1).clip(min=0)


def _white_noise(kernel: Any, X: TableLike) -> Array:
    """Return the variance that a row does not share with a copy of itself."""
    rows = np.asarray(X, dtype=float)
    blocks = np.split(rows, range(_BLOCK, len(rows), _BLOCK))
    return kernel.diag(rows) - np.concatenate([np.diag(kernel(b, b)) for b in blocks])


def _target_scale(process: GaussianProcessRegressor) -> float:
    """Return what ``normalize_y`` divided by, which has no public name."""
    return float(np.ravel(vars(process)["_y_train_std"])[0])
