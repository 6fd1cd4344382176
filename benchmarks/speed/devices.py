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

#: The columns of each table, and the settings of its network.
SIZES = {"default": (23, {}), "large": (200, {"hidden_layer_sizes": (1000, 1000)})}


def timed(function, *arguments):
    """Return the seconds that a call takes. Results are on the host when it returns."""
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def measure(device, size, n_rows, n_steps):
    """Return the seconds of each task on a device, and what the results are worth."""
    n_columns, settings = SIZES[size]
    X, y = make_classification(
        n_rows + n_rows // 27, n_columns, n_informative=8, flip_y=0.1, random_state=0
    )
    X_train, y_train, X_test, y_test = X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]
    common = {"device": device, "random_state": 0}
    model = BayesianMLPClassifier(n_steps=n_steps, **settings, **common)
    vae = VAEImputer(n_steps=n_steps, **common)
    seconds = {
        "fit the network": timed(model.fit, X_train, y_train),
        "fit the VAE": timed(vae.fit, X_train),
        f"predict {n_rows:,} rows": timed(model.predict_uncertainty, X_train),
    }
    quality = {"test log-likelihood": model.log_likelihood(X_test, y_test).mean()}
    if size == "large":
        return seconds, quality
    for method in ["sparse", "dense"]:
        parts = FrozenEstimator(model), FrozenEstimator(vae)
        explainer = CLUEExplainer(*parts, method=method, **common).fit(X_train, y_train)
        seconds[f"{method}: explain {len(X_test):,} rows"] = timed(
            explainer.explain, X_test
        )
        seconds[f"{method}: explain 1 row"] = np.median(
            [timed(explainer.explain, row[None]) for row in X_test[:9]]
        )
        quality[f"{method}: score"] = explainer.score(X_test)
    return seconds, quality


def main():
    """Print the comparison."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="default")
    parser.add_argument("--rows", type=int, default=27_000)
    parser.add_argument("--steps", type=int)
    options = parser.parse_args()

    warnings.simplefilter("ignore", ConvergenceWarning)
    devices = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    seconds, quality = {}, {}
    for device in devices:
        measure(device, "default", 200, 100)  # Libraries load on first use.
        seconds[device], quality[device] = measure(
            device, options.size, options.rows, options.steps or "auto"
        )

    table = pd.DataFrame(seconds)
    print(f"torch {torch.__version__}, {torch.get_num_threads()} CPU threads")
    if "cuda" in devices:
        print(torch.cuda.get_device_name())
        table["cpu / cuda"] = table["cpu"] / table["cuda"]
    print(f"\nSeconds\n{table.round(3)}\n\n{pd.DataFrame(quality).round(3)}")
