"""Time two default processes side by side, against one that has a single thread."""

import argparse
import os
import subprocess
import sys

import pandas as pd

PROGRAM = """
import sys, time
from skclue import BayesianMLPRegressor, CLUEExplainer, VAEImputer
from skclue.datasets import make_uncertain_regression
from sklearn.frozen import FrozenEstimator
size = int(sys.argv[1])
X, y, _ = make_uncertain_regression(size, random_state=0)
def timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    print(time.process_time() - start)
    return result
network = timed(BayesianMLPRegressor(n_steps=size * 2 // 5, random_state=0).fit, X, y)
generator = timed(VAEImputer(n_steps=size // 10, random_state=0).fit, X)
timed(network.predict, X)
explainer = CLUEExplainer(FrozenEstimator(network), FrozenEstimator(generator)).fit(X)
timed(explainer.explain, X[: size // 5])
"""
TASKS = ["fit the network", "fit the VAE", "predict", "explain"]
SETTINGS = ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"]


def cpu_seconds(n_processes, n_rows, **settings):
    """Return each task's mean CPU time in so many processes at once."""
    usual = {name: value for name, value in os.environ.items() if name not in SETTINGS}
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", PROGRAM, str(n_rows)],
            env=usual | settings,
            stdout=subprocess.PIPE,
        )
        for _ in range(n_processes)
    ]
    times = [map(float, process.communicate()[0].split()) for process in processes]
    return pd.DataFrame(times, columns=TASKS).mean()


def main():
    """Print the times and their ratios."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5000)
    n_rows = parser.parse_args().rows
    alone = cpu_seconds(1, n_rows, **dict.fromkeys(SETTINGS, "1"))
    together = cpu_seconds(2, n_rows)
    table = {"one thread": alone, "two processes": together, "ratio": together / alone}
    print(pd.DataFrame(table).round(2))
