"""Compare the imputers with scikit-learn's IterativeImputer."""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from benchmarks.common.data import load
from benchmarks.common.sources import FOLDER
from skclue import VAEACImputer, VAEImputer

N_ROWS = 5000
# Of 99 draws, the 5th and the 95th leave out a tenth of what they were drawn from.
N_DRAWS, ENDS, N_DRAWN_ROWS = 99, [4, 94], 1000


def make_imputers(categorical, n_steps):
    """Return the contestants. The peers do not round, so skclue's do not either."""
    ours = {
        "categorical_features": categorical,
        "integer_features": None,
        "n_steps": n_steps,
        "device": "cpu",
        "random_state": 0,
    }
    trees = ExtraTreesRegressor(30, random_state=0)
    return {
        "Bayesian ridge": IterativeImputer(random_state=0),
        "extra trees": IterativeImputer(trees, max_iter=5, random_state=0),
        "VAEImputer": VAEImputer(**ours),
        "VAEACImputer": VAEACImputer(**ours),
    }


def evaluate(imputer, X, hidden, numeric):
    """Fit on the incomplete table, and score the hidden numbers."""
    incomplete = np.where(hidden, np.nan, X)
    start = time.perf_counter()
    filled = imputer.fit_transform(incomplete)
    seconds = time.perf_counter() - start
    errors = np.sqrt(np.mean((filled - X) ** 2, axis=0, where=hidden)) / X.std(axis=0)
    scores = {"NRMSE": errors[numeric].mean(), "seconds": seconds}
    if hasattr(imputer, "sample_imputations"):
        rows = slice(N_DRAWN_ROWS)
        draws = imputer.sample_imputations(incomplete[rows], N_DRAWS, random_state=0)
        low, high = np.sort(draws, axis=0)[ENDS]
        covered = (low <= X[rows]) & (X[rows] <= high)
        scores["90% cover"] = 100 * covered[hidden[rows] & numeric].mean()
    return scores


def main():
    """Print a table for each data set and share of hidden cells."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=FOLDER, help="the folder of data")
    parser.add_argument("--quick", action="store_true", help="500 rows, 200 steps")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)  # The peers'.

    n_rows, n_steps = (500, 200) if options.quick else (N_ROWS, "auto")
    for name in ("wine_white", "credit"):
        table = load(options.data, name)[0][:n_rows]
        X, numeric = table.to_numpy(float), (table.dtypes != "category").to_numpy()
        for share in (0.2, 0.5):
            hidden = np.random.default_rng(0).random(X.shape) < share
            results = {
                label: evaluate(imputer, X, hidden, numeric)
                for label, imputer in make_imputers(~numeric, n_steps).items()
            }
            print(f"\n{name}, {share:.0%} hidden")
            print(pd.DataFrame(results).T.round(4).to_string(na_rep=""), flush=True)
