"""Rows with a known truth."""

import numpy as np
import pandas as pd
from scipy import special

QUIET = {"n_jobs": 1, "verbose": -1}


def signal(X):
    return (X["a"] + X["b"] * (X["c"] > 0)).to_numpy()


def amounts(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 5)), columns=list("abcde"))
    return X, rng.normal(signal(X))


def classes(n_rows, seed=0):
    X, _ = amounts(n_rows, seed)
    chances = special.expit(1.5 * signal(X))
    return X, (np.random.default_rng(seed + 99).random(n_rows) < chances).astype(int)


def repeated(X, y, seed=0):
    """Hold each row 2 to 10 times, in no order."""
    rng = np.random.default_rng(seed)
    rows = rng.permutation(np.arange(len(y)).repeat(rng.integers(2, 11, len(y))))
    return X.iloc[rows].reset_index(drop=True), y[rows]


def cover(model, X, y, weights=None, level=0.9):
    low, high = model.predict_interval(X, level).T
    return np.average((low <= y) & (y <= high), weights=weights)
