"""Compare the Bayesian neural networks with their peers, on the standard splits."""

import argparse
import time
import warnings
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
from joblib import Memory, Parallel, delayed

from benchmarks.common.data import N_SPLITS, split
from benchmarks.common.sources import FOLDER
from benchmarks.networks._peers import CLASSIFIERS, OTHER_METHODS, REGRESSORS

# The slowest peers run on the first few splits, where all models are compared again.
N_FIRST_SPLITS = 4
# The thesis compares the other inference methods on these, in ten runs.
THESIS_DATA, N_THESIS_SPLITS = ["boston", "wine_red", "credit"], 10


def evaluate(folder, name, model, k):
    """Fit one model on one split, and return its scores."""
    fit = (CLASSIFIERS if name == "credit" else REGRESSORS)[model]
    data = split(folder, name, k)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        start = time.perf_counter()
        score = fit(data, k)
        seconds = time.perf_counter() - start
    warned = any(w.category.__name__ == "ConvergenceWarning" for w in caught)
    case = {"data": name, "model": model, "split": k}
    return case | score() | {"seconds": seconds, "warned": warned}


def count_splits(name, model):
    """Return on how many splits of a data set a model is run."""
    if model not in (CLASSIFIERS if name == "credit" else REGRESSORS):
        return 0
    if model == "bde":
        return N_FIRST_SPLITS if name == "boston" else 0
    if model == "gp" and name in ("wine_red", "concrete", "energy"):
        return N_FIRST_SPLITS
    if model in OTHER_METHODS:
        return min(N_SPLITS[name], N_THESIS_SPLITS) if name in THESIS_DATA else 0
    return N_SPLITS[name]


def summarise(results):
    """Return a line of means per model, with the log-likelihood's standard error."""
    groups = results.drop(columns=["data", "split"]).groupby("model", sort=False)
    table = groups.mean().dropna(axis=1, how="all")
    table.insert(1, "±", groups["log-likelihood"].sem())
    table = table.assign(warned=groups["warned"].sum(), splits=groups.size())
    return table.round(3).to_string()


def main():
    """Print a table for each data set."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=FOLDER, help="the folder of data")
    parser.add_argument("--quick", action="store_true", help="one split of each")
    parser.add_argument("--sets", nargs="+", choices=N_SPLITS, default=N_SPLITS)
    parser.add_argument("--models", nargs="+", choices=REGRESSORS, default=REGRESSORS)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--cache", help="a folder from which to resume a run")
    options = parser.parse_args()

    absent = [m for m in ("ngboost", "bde") if m in options.models and not find_spec(m)]
    if absent:
        print(f"Leaving out {' and '.join(absent)}: install the bench extra.")
    run = delayed(Memory(options.cache, verbose=0).cache(evaluate))
    for name in options.sets:
        jobs = [
            run(options.data, name, model, k)
            for model in options.models
            for k in range(count_splits(name, model))[: 1 if options.quick else None]
            if model not in absent
        ]
        if not jobs:
            continue
        results = pd.DataFrame(Parallel(options.jobs)(jobs))
        print(f"\n{name}\n{summarise(results)}", flush=True)
        if results.groupby("model").size().min() == N_FIRST_SPLITS:
            first = results[results["split"] < N_FIRST_SPLITS]
            print(f"\n{name}, splits 0-{N_FIRST_SPLITS - 1}\n{summarise(first)}")
