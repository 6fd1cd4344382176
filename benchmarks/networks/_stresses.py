"""Dirty cells, far rows, a narrow peak and hidden columns.

Each stress takes the data's folder and a split, and returns a table of figures.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.model_selection import train_test_split

from benchmarks.common.data import Split, split
from benchmarks.common.timing import seconds
from skclue import BayesianMLPClassifier, BayesianMLPRegressor

#: The column that matters most to each table.
DIRTIED = {"concrete": "age", "insurance": "age"}
HIDDEN = [
    ("insurance", ["smoker"]),
    ("concrete", ["age"]),
    ("california", ["MedInc"]),
    ("california", ["Latitude", "Longitude"]),
]
MAX_ROWS = 5000


def fit(X, y, seed, kind=BayesianMLPRegressor):
    """Fit a default network."""
    return kind(random_state=seed, device="cpu").fit(X, y)


def dirt(folder, k):
    """Return the R² that is lost to wild training cells."""
    lost = {}
    for name, column in DIRTIED.items():
        X, X_test, y, y_test = split(folder, name, k)
        order = np.random.default_rng(k).permutation(len(X))
        cases = {
            "one cell of 999999": (
                X.assign(**{column: X[column].mask(order < 1, 999999)}),
                y,
            ),
            "-999 in 2.5%": (
                X.assign(**{column: X[column].mask(order < 0.025 * len(X), -999)}),
                y,
            ),
            "one target of 9999999": (X, np.where(order < 1, 9999999, y)),
        }
        clean = fit(X, y, k).score(X_test, y_test)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*slips or codes")
            lost[name] = {
                label: clean - fit(*case, k).score(X_test, y_test)
                for label, case in cases.items()
            }
    return pd.DataFrame(lost)


def share_noticed(model, X):
    """Return how many rows, multiplied by 100, are in the top 5% of epistemic."""
    far = X.assign(**X.select_dtypes("number").mul(100))
    usual, found = (model.predict_uncertainty(rows).epistemic for rows in (X, far))
    return np.mean(found > np.quantile(usual, 0.95))


def far_rows(folder, k):
    """Return `share_noticed` for tables that are not otherwise measured."""
    cancer = load_breast_cancer(return_X_y=True, as_frame=True)
    tables = {
        "cancer": Split(*train_test_split(*cancer, test_size=0.2, random_state=k)),
        **{name: split(folder, name, k) for name in ("compas", "lsat", "wine_white")},
    }
    shares = {}
    for name, data in tables.items():
        is_binary = len(np.unique(data.y_train)) == 2
        kind = BayesianMLPClassifier if is_binary else BayesianMLPRegressor
        model = fit(data.X_train, data.y_train, k, kind)
        shares[name] = 100 * share_noticed(model, data.X_test[:2000])
    return pd.DataFrame({"noticed %": shares})


def peak(folder, k):
    """Return the R² on sinc(10 x - 5), from 60 points with noise of 0.03."""
    rng = np.random.default_rng(k)
    X, grid = rng.uniform(0, 1, (60, 1)), np.linspace(0, 1, 500)[:, None]
    y = np.sinc(10 * X[:, 0] - 5) + rng.normal(0, 0.03, len(X))
    process = GaussianProcessRegressor(RBF(0.1) + WhiteKernel(0.01), normalize_y=True)
    models = {"skclue": fit(X, y, k), "Gaussian process": process.fit(X, y)}
    truth = np.sinc(10 * grid[:, 0] - 5)
    return pd.DataFrame({"R²": {n: m.score(grid, truth) for n, m in models.items()}})


def gaps(folder, k):
    """Compare hiding columns from a model with fitting one without them."""
    lines, models = {}, {}
    for name, columns in HIDDEN:
        X, X_test, y, y_test = (part[:MAX_ROWS] for part in split(folder, name, k))
        if name not in models:
            models[name] = fit(X, y, k)
        hidden = X_test.assign(**dict.fromkeys(columns, np.nan))
        cases = {
            "hidden": (models[name], hidden),
            "refitted": (
                fit(X.drop(columns=columns), y, k),
                X_test.drop(columns=columns),
            ),
        }
        line = {}
        for label, (model, rows) in cases.items():
            low, high = model.predict_interval(rows).T
            line[f"90% cover, {label}"] = 100 * np.mean(
                (low <= y_test) & (y_test <= high)
            )
            line[f"log-likelihood, {label}"] = model.log_likelihood(rows, y_test).mean()
        slow, quick = (seconds(models[name].predict, rows) for rows in (hidden, X_test))
        lines[f"{name}: {', '.join(columns)}"] = line | {"cost in rows": slow / quick}
    return pd.DataFrame(lines)


STRESSES = {"dirt": dirt, "far": far_rows, "peak": peak, "gaps": gaps}
