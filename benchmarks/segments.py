"""Measure whether segments and review thresholds hold up, and how long a search takes.

Labels are drawn from the model's own probabilities, so the truth is known.
"""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import stats
from sklearn.frozen import FrozenEstimator

from benchmarks.common.data import split
from benchmarks.common.options import parse_options
from benchmarks.common.timing import seconds
from skclue import UncertaintyClassifier, UncertaintyRegressor, inspection

TABLES = ["credit", "bank", "adult"]
#: Tables whose classes overlap much, with their max_error. Only thresholds use them.
OVERLAPPING = {"taxi": 0.07, "k401ksubs": 0.28, "flchain": 0.12}
N_ROWS, N_LABELLED, PLANTED_SHARE, FLIPPED = 3500, 2000, 0.09, 0.25
N_TRAINED, N_LARGE = 10_000, 100_000
MAX_ERRORS, CONFIDENCE = {"credit": 0.12, "bank": 0.05, "adult": 0.05}, 0.9


def fit(folder, name):
    """Return a wrapped LightGBM, and rows that it has not seen."""
    X, X_test, y, _ = split(folder, name, 0)
    model = LGBMClassifier(num_leaves=15, learning_rate=0.05, n_jobs=1, verbose=-1)
    model.fit(X[:N_TRAINED], y[:N_TRAINED] == np.unique(y)[1])
    rows = pd.concat([X[N_TRAINED:], X_test], ignore_index=True)
    return UncertaintyClassifier(FrozenEstimator(model)).fit(rows), rows


def plant(X, rng):
    """Return the mask of two random conditions that about 9% of the rows meet."""

    def condition(cells):
        if cells.dtype == "category":
            return cells == cells.iloc[rng.integers(len(cells))]
        return (cells > cells.quantile(rng.uniform(0.1, 0.9))) ^ (rng.random() < 0.5)

    while True:
        a, b = (condition(X[name]) for name in rng.choice(X.columns, 2, replace=False))
        both = (a & b).to_numpy()
        is_joint = both.mean() < 0.7 * min(a.mean(), b.mean())
        if is_joint and abs(both.mean() - PLANTED_SHARE) < 0.005:
            return both


def on_segments(model, rows, rng, n_draws):
    """Return how often any segment is returned, and a planted one comes first."""
    X = rows[:N_ROWS]
    chances, alarms, finds = model.predict_proba(X)[:, 1], [], []
    for k in range(n_draws):
        y = rng.random(N_ROWS) < chances
        alarms.append(len(inspection.find_segments(model, X, y, held_out=True)) > 0)
        if k % 2:
            continue
        planted = plant(X, rng)
        y ^= planted & (rng.random(N_ROWS) < FLIPPED)
        rules = inspection.find_segments(model, X, y, held_out=True)["rule"]
        first = X.eval(rules[0]).to_numpy() if len(rules) else ~planted
        finds.append(np.sum(first & planted) / np.sum(first | planted) >= 0.7)
    return {"any segment, by chance": np.mean(alarms), "planted, first": np.mean(finds)}


def passed_from_each_start(entropy, at, is_wrong, max_error):
    """Return how many rows pass if binomial tests go up from each labelled row."""
    order, sizes = entropy[at].argsort(), np.arange(1, len(at) + 1)
    chances = stats.binom.cdf(is_wrong[order].cumsum(), sizes, max_error)
    fails = np.append(np.flatnonzero(chances > 1 - CONFIDENCE), len(at))
    stops = fails[fails.searchsorted(sizes - 1)]
    counts = np.sort(entropy).searchsorted([*entropy[at][order], np.inf])
    return np.where(stops >= sizes, counts[stops], 0)


def on_thresholds(model, rows, rng, n_draws, max_error):
    """Return how often the promise is broken, and the rows passed over the most.

    The oracle spends all the risk on one sequence of tests, from the best start.
    """
    proba = model.predict_proba(rows)
    order = np.argsort(entropy := stats.entropy(proba, axis=1))
    risks = proba.min(axis=1)[order].cumsum() / np.arange(1, len(rows) + 1)
    passed, oracles = [], []
    for _ in range(n_draws):
        at = rng.choice(len(rows), N_LABELLED, replace=False)
        y = rng.random(N_LABELLED) < proba[at, 1]
        with warnings.catch_warnings(action="ignore"):
            limit = inspection.review_threshold(
                model,
                rows.iloc[at],
                y,
                max_error=max_error,
                confidence=CONFIDENCE,
                held_out=True,
            )
        passed.append(np.sum(entropy < limit))
        is_wrong = y != (proba[at, 1] > 0.5)
        oracles.append(passed_from_each_start(entropy, at, is_wrong, max_error))
    most = np.sum(risks <= max_error)
    return {
        "max_error": max_error,
        "the best threshold passes": most / len(rows),
        "promise broken": np.mean(np.greater(passed, most)),
        "passed, over the best": np.mean(passed) / most,
        "by the oracle": np.mean(oracles, axis=0).max() / most,
    }


def on_a_large_table(rng):
    """Time a search over LightGBM's prediction, and trace its memory."""
    X = pd.DataFrame(rng.normal(size=(2 * N_LARGE + N_TRAINED, 50))).add_prefix("c")
    y = X["c0"] + X["c1"] * X["c2"] + rng.normal(size=len(X))
    for booster, wrapper, target in [
        (LGBMClassifier, UncertaintyClassifier, y > 0),
        (LGBMRegressor, UncertaintyRegressor, y),
    ]:
        model = wrapper(booster(n_jobs=1, verbose=-1)).fit(
            X[-N_TRAINED:], target[-N_TRAINED:]
        )
        rows, peaks = (X[:N_LARGE], target[:N_LARGE]), []
        ratio = seconds(inspection.find_segments, model, *rows) / seconds(
            model.estimator_.predict, rows[0]
        )
        for n_rows in (N_LARGE // 2, N_LARGE, 2 * N_LARGE):
            tracemalloc.start()
            inspection.find_segments(model, X[:n_rows], target[:n_rows])
            peaks.append(round(tracemalloc.get_traced_memory()[1] / 1e6))
            tracemalloc.stop()
        print(f"{booster.__name__}: {ratio:.1f} times its prediction; MB: {peaks}")


def main():
    """Print a column for each table."""
    options = parse_options(__doc__, [*TABLES, *OVERLAPPING, "large"], seeds=[0])
    rng, columns = np.random.default_rng(options.seeds[0]), {}
    n_searches, n_thresholds = (20, 50) if options.quick else (200, 200)
    for name in filter(TABLES.count, options.sets):
        model, rows = fit(options.data, name)
        columns[name] = on_segments(model, rows, rng, n_searches)
        columns[name] |= on_thresholds(model, rows, rng, n_thresholds, MAX_ERRORS[name])
    for name in filter(OVERLAPPING.get, options.sets):
        model, rows = fit(options.data, name)
        columns[name] = on_thresholds(model, rows, rng, n_thresholds, OVERLAPPING[name])
    print(pd.DataFrame(columns).round(3).to_string(), flush=True)
    if "large" in options.sets:
        on_a_large_table(rng)
