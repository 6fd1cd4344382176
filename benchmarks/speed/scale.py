"""Time each task on ever larger tables, and measure the peak memory (Linux, macOS)."""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from skclue import BayesianMLPRegressor, CLUEExplainer, VAEACImputer, VAEImputer
from skclue.datasets import make_uncertain_regression

# Rows, real-valued columns (three more are mixed), and rows to explain.
SIZES = [(10_000, 9, 10_000), (100_000, 9, 100_000), (5000, 47, 500), (5000, 497, 500)]


def measure(n_rows, n_columns, n_explained, n_steps):
    """Return the CPU seconds of each task, and this process's peak memory."""
    X, y, _ = make_uncertain_regression(n_rows, n_columns, mixed=True, random_state=0)
    gappy = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)
    common = {"n_steps": n_steps, "random_state": 0}
    model, vae, vaeac = (
        cls(**common) for cls in (BayesianMLPRegressor, VAEImputer, VAEACImputer)
    )
    explainer = CLUEExplainer(FrozenEstimator(model), FrozenEstimator(vae))
    tasks = {
        "fit the network": lambda: model.fit(X, y),
        "fit the VAE": lambda: vae.fit(X),
        "fit the VAEAC": lambda: vaeac.fit(gappy),
        "impute": lambda: vaeac.transform(gappy),
        "predict": lambda: model.predict_uncertainty(X),
        "fit the explainer": lambda: explainer.fit(X),
        "explain": lambda: explainer.explain(X[:n_explained]),
    }
    figures = {}
    for name, task in tasks.items():
        start = time.process_time()
        task()
        figures[name] = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return figures | {
        "peak GB": peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    }


def main():
    """Print a column for each size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a hundredth of the rows")
    divisor, n_steps = (100, 100) if parser.parse_args().quick else (1, "auto")
    results = {}
    for n_rows, n_columns, n_explained in SIZES:
        # A new process, because a peak cannot be reset.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            size = n_rows // divisor, n_columns, n_explained // divisor
            results[f"{size[0]:,} x {n_columns + 3}"] = pool.submit(
                measure, *size, n_steps
            ).result()
    print(pd.DataFrame(results).round(2))
