"""Regressors that take ``return_std``: Gaussian processes, Bayesian linear models."""

import inspect
from typing import Any

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import ARDRegression, BayesianRidge

from ..._task import Task
from ..._typing import Array, TableLike
from ._parts import Parts

_BLOCK = 128


def read_gaussian(model: Any, X: TableLike, task: Task) -> Parts | None:
    """Read the standard deviation, and split it where the noise is known."""
    if "return_std" not in inspect.signature(model.predict).parameters:
        return None
    variance = np.ravel(model.predict(X, return_std=True)[1]).astype(float) ** 2
    noise: Array | float
    if isinstance(model, GaussianProcessRegressor):
        # return_std includes a WhiteKernel's noise, but not that of alpha.
        unit = _target_scale(model) ** 2
        variance += unit * np.mean(model.alpha)
        noise = unit * (_white_noise(model.kernel_, X) + np.mean(model.alpha))
    elif isinstance(model, BayesianRidge | ARDRegression):
        noise = 1 / model.alpha_
    else:
        return Parts(np.sqrt(variance))
    return Parts(np.sqrt(variance), np.sqrt((variance - noise).clip(min=0)))


def _white_noise(kernel: Any, X: TableLike) -> Array:
    """Return the variance that a row does not share with a copy of itself."""
    rows = np.asarray(X, dtype=float)
    blocks = np.split(rows, range(_BLOCK, len(rows), _BLOCK))
    return kernel.diag(rows) - np.concatenate([np.diag(kernel(b, b)) for b in blocks])


def _target_scale(process: GaussianProcessRegressor) -> float:
    """Return what ``normalize_y`` divided by, which has no public name."""
    return float(np.ravel(vars(process)["_y_train_std"])[0])
