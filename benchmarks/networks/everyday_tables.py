"""Measure the default networks on everyday tables, beside LightGBM and CatBoost.

The six standard tables are in ``standard_tables``.
"""

import argparse
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from sklearn.metrics import log_loss, mean_pinball_loss

from benchmarks.common.boosters import (
    catboost_quantiles,
    lightgbm_probabilities,
    lightgbm_quantiles,
)
from benchmarks.common.data import split
from benchmarks.common.sources import FOLDER
from benchmarks.networks._stresses import STRESSES, share_noticed
from skclue import BayesianMLPClassifier, BayesianMLPRegressor

REGRESSIONS = ["insurance", "california", "ames", "diamonds"]
REGRESSIONS += ["doctor_visits", "medical_costs"]
CLASSIFICATIONS = ["adult", "bank", "telco"]
QUANTILES = np.linspace(0.05, 0.95, 10)


def pinball(y, quantiles):
    """Return the mean pinball loss over `QUANTILES`."""
    pairs = zip(quantiles.T, QUANTILES, strict=True)
    return np.mean([mean_pinball_loss(y, q, alpha=level) for q, level in pairs])


def score_regressor(model, data):
    """Score the whole predictive distribution."""
    X, y = data.X_test, data.y_test
    q = model.predict_quantiles(X, QUANTILES)
    return {
        "likelihood": model.likelihood_,
        "pinball": pinball(y, q),
        "log-likelihood": model.log_likelihood(X, y).mean(),
        "50% cover": 100 * np.mean((q[:, 2] <= y) & (y <= q[:, 7])),
        "90% cover": 100 * np.mean((q[:, 0] <= y) & (y <= q[:, 9])),
        "ends below 0": np.sum(q[:, 0] < 0),
        "largest std / range": model.predict(X, True)[1].max() / np.ptp(data.y_train),
    }


def run_skclue(folder, name, k):
    """Fit and score the default network."""
    data, is_regression = split(folder, name, k), name in REGRESSIONS
    kind = BayesianMLPRegressor if is_regression else BayesianMLPClassifier
    model = kind(random_state=k, device="cpu")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        start = time.process_time()
        model.fit(data.X_train, data.y_train)
        seconds = time.process_time() - start
    warnings.filterwarnings("ignore", "X has categories unseen")
    if is_regression:
        scores = score_regressor(model, data)
    else:
        scores = {"log loss": -model.log_likelihood(data.X_test, data.y_test).mean()}
    return scores | {
        "far rows noticed %": 100 * share_noticed(model, data.X_test[:2000]),
        "warnings": len(caught),
        "seconds": seconds,
    }


def run_peers(folder, name, k):
    """Fit and score the boosted trees."""
    data = split(folder, name, k)
    if name in CLASSIFICATIONS:
        return {"LightGBM": log_loss(data.y_test, lightgbm_probabilities(data, k))}
    return {
        label: pinball(data.y_test, quantiles)
        for label, quantiles in [
            ("LightGBM", lightgbm_quantiles(data, k, QUANTILES)),
            ("CatBoost", catboost_quantiles(data, k, QUANTILES, log=False)),
            ("CatBoost, log1p", catboost_quantiles(data, k, QUANTILES, log=True)),
        ]
    }


def summarise(results):
    """Return the means over the splits; for the largest deviation, the maximum."""
    frame = pd.DataFrame(results)
    summary = frame.mean(numeric_only=True).map("{:.4g}".format)
    if "likelihood" in frame:
        summary["likelihood"] = "/".join(frame["likelihood"].unique())
        summary["largest std / range"] = f"{frame['largest std / range'].max():.2f}"
    return summary


def main():
    """Print a column for each table, and then the result of each stress."""
    names = [*REGRESSIONS, *CLASSIFICATIONS, *STRESSES]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=FOLDER, help="the folder of data")
    parser.add_argument("--sets", nargs="+", choices=names, default=names)
    parser.add_argument("--splits", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--cache", help="a folder in which to keep the peers' scores")
    parser.add_argument("--no-peers", action="store_true", help="run only skclue")
    options = parser.parse_args()

    peers = Memory(options.cache, verbose=0).cache(run_peers)
    table = {}
    for name in [name for name in options.sets if name not in STRESSES]:
        cases = [(options.data, name, k) for k in options.splits]
        ours = Parallel(options.jobs)(delayed(run_skclue)(*case) for case in cases)
        if not options.no_peers:
            theirs = Parallel(options.jobs)(delayed(peers)(*case) for case in cases)
            ours = [a | b for a, b in zip(ours, theirs, strict=True)]
        table[name] = summarise(ours)
        print(f"Finished {name}.", file=sys.stderr)
    for group in (REGRESSIONS, CLASSIFICATIONS):
        if columns := {name: table[name] for name in group if name in table}:
            print(pd.DataFrame(columns).to_string(), end="\n\n")
    for name in [name for name in options.sets if name in STRESSES]:
        frames = Parallel(options.jobs)(
            delayed(STRESSES[name])(options.data, k) for k in options.splits
        )
        mean = sum(frames) / len(frames)
        print(f"{name}\n{mean.round(3).to_string()}\n", flush=True)
