"""Time fitting, predicting and explaining on the CPU and on a GPU, in one run."""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator

from skclue import BayesianMLPClassifier, CLUEExplainer, VAEImputer


def timed(function, *arguments):
    """Return the seconds that a call takes. Results are on the host when it returns."""
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def measure(device, n_rows, n_steps="auto"):
    """Return the seconds of each task on a device, and what the results are worth."""
    X, y = make_classification(
        n_rows + n_rows // 9, n_features=23, n_informative=8, flip_y=0.1, random_state=0
    )
    X_train, y_train, X_test, y_test = X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]
    common = {"device": device, "random_state": 0}
    model = BayesianMLPClassifier(n_steps=n_steps, **common)
    vae = VAEImputer(n_steps=n_steps, **common)
    explainer = CLUEExplainer(FrozenEstimator(model), FrozenEstimator(vae), **common)
    seconds = {
        "fit the network": timed(model.fit, X_train, y_train),
        "fit the VAE": timed(vae.fit, X_train),
        f"predict {n_rows:,} rows": timed(model.predict_uncertainty, X_train),
        f"explain {len(X_test):,} rows": timed(explainer.fit(X_train).explain, X_test),
        "explain 1 row": np.median(
            [timed(explainer.explain, X_test[[i]]) for i in range(9)]
        ),
    }
    quality = {
        "test log-likelihood": model.log_likelihood(X_test, y_test).mean(),
        "explainer's score": explainer.score(X_test),
    }
    return seconds, quality


def main():
    """Print the comparison."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=27_000)
    n_rows = parser.parse_args().rows

    devices = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    seconds, quality = {}, {}
    for device in devices:
        # Libraries load on first use.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            measure(device, 200, n_steps=100)
        seconds[device], quality[device] = measure(device, n_rows)

    table = pd.DataFrame(seconds)
    print(f"torch {torch.__version__}, {torch.get_num_threads()} CPU threads")
    if "cuda" in devices:
        print(torch.cuda.get_device_name())
        table["cpu / cuda"] = table["cpu"] / table["cuda"]
    print(f"\nSeconds\n{table.round(3)}\n\n{pd.DataFrame(quality).round(3)}")
