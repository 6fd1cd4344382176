"""Measure whether the networks prefer a simple explanation where it is the true one.

The truths are flat noise, a linear target and smooth curves.
"""

import warnings

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.linear_model import BayesianRidge

from benchmarks.common.data import split
from benchmarks.common.options import parse_options
from skclue import BayesianMLPRegressor

#: Real rows, on which a target is planted.
TABLES = ["concrete", "wine_red", "BudgetUK", "Sacramento", "Tobacco", "NMES1988"]
#: On [0, 1]: the curve, the number of points and the noise. Settings were chosen on
#: other draws of the first three.
CURVES = {
    "sinc": (lambda x: np.sinc(10 * x - 5), 20, 0.01),
    "damped sine": (lambda x: np.exp(-2 * x) * np.sin(15 * x), 30, 0.03),
    "saturating": (lambda x: np.tanh(6 * x - 2) + x**2, 40, 0.1),
    "Forrester": (lambda x: (6 * x - 2) ** 2 * np.sin(12 * x - 4), 25, 0.3),
    "bump": (lambda x: np.exp(-50 * (x - 0.4) ** 2) + x / 2, 50, 0.05),
    "sine": (lambda x: np.sin(2 * np.pi * x), 20, 0.1),
}


def fit(X, y, seed):
    """Return a default network, and whether it warned."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = BayesianMLPRegressor(random_state=seed, device="cpu").fit(X, y)
    return model, bool(caught)


def noise(folder, name, seed):
    """Return the aleatoric part's spread if noise is flat, and its error if not."""
    X, X_test, *_ = split(folder, name, seed)
    rng, rows = np.random.default_rng(seed), pd.concat([X, X_test])
    ranks = (rows.select_dtypes("number").rank(pct=True) - 0.5).fillna(0)
    a, b, c = (
        ranks.loc[:, ranks.nunique() > 3].sample(3, axis=1, random_state=seed).T.values
    )
    mean, draws = np.sin(5 * a) + 4 * a * b + 2 * b, rng.normal(size=len(rows))

    def aleatoric(std):
        model, _ = fit(X, (mean + std * draws)[: len(X)], seed)
        return model.predict_uncertainty(X_test).aleatoric

    low, high = np.quantile(aleatoric(0.5), [0.05, 0.95])
    changing = 0.5 * np.exp(1.2 * c)
    errors = np.log(aleatoric(changing) / changing[len(X) :])
    return {
        "rows": len(X),
        "flat: 95th over 5th percentile": high / low,
        "changing: RMSE of the log": np.sqrt(np.mean(errors**2)),
    }


def linear(folder, n_columns, seed, n_rows=300):
    """Return by how much the log-likelihood trails ``BayesianRidge``'s."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows + 2000, n_columns))
    y = X @ rng.normal(size=n_columns) + rng.normal(size=len(X))
    train, test = (X[:n_rows], y[:n_rows]), (X[n_rows:], y[n_rows:])
    peer = stats.norm(*BayesianRidge().fit(*train).predict(test[0], return_std=True))
    model, warned = fit(*train, seed)
    gap = np.mean(peer.logpdf(test[1]) - model.log_likelihood(*test))
    return {"behind BayesianRidge": gap, "warned": warned}


def curve(folder, name, seed):
    """Return the errors between the outermost points, and the cover of new targets."""
    (function, n_rows, std), rng = CURVES[name], np.random.default_rng(seed)
    X = rng.uniform(size=(n_rows, 1))
    grid = np.linspace(X.min(), X.max(), 500)[:, None]
    y, new = (rng.normal(function(at[:, 0]), std) for at in (X, grid))
    kernel = ConstantKernel() * RBF(0.1) + WhiteKernel(0.01)
    process = GaussianProcessRegressor(
        kernel, normalize_y=True, n_restarts_optimizer=2, random_state=seed
    )
    models = {"skclue": fit(X, y, seed)[0], "Gaussian process": process.fit(X, y)}
    low, high = models["skclue"].predict_interval(grid).T
    return {
        f"RMSE, {label}": np.sqrt(
            np.mean((m.predict(grid) - function(grid[:, 0])) ** 2)
        )
        for label, m in models.items()
    } | {"90% cover": np.mean((low <= new) & (new <= high))}


def main():
    """Print a table of means over the seeds for each truth."""
    parts = {noise: TABLES, linear: [3, 10, 30], curve: CURVES}
    options = parse_options(__doc__.splitlines()[0], [part.__name__ for part in parts])
    warnings.simplefilter("ignore")
    for part, cases in parts.items():
        if part.__name__ in options.sets:
            columns = {
                case: pd.DataFrame(
                    [part(options.data, case, seed) for seed in options.seeds]
                ).mean()
                for case in cases
            }
            print(pd.DataFrame(columns).round(3).to_string(), end="\n\n", flush=True)
