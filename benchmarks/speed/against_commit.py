"""Time the working tree against any commit, and check that it gives up nothing.

Each side runs in a process of its own, on one thread. Times are processor times.
"""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory
from scipy import stats
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.common.boosters import booster_for
from benchmarks.common.data import N_SPLITS, split
from benchmarks.common.options import parse_options
from benchmarks.common.release import run_at_release
from benchmarks.common.strangeness import Judge
from benchmarks.networks.everyday_tables import CLASSIFICATIONS, REGRESSIONS
from benchmarks.networks.rivals import network_for

TABLES = ["credit", "telco", "lending_club", "HMDA"]
PROGRAM = Path(__file__).with_name("_against_worker.py").read_text()


NETWORK_TABLES = [*N_SPLITS, *REGRESSIONS, *CLASSIFICATIONS]
FIT_A_NETWORK = """
import pickle, sys, time, warnings, skclue
warnings.simplefilter("ignore")
kind, seed, X, X_test, y, y_test = pickle.load(sys.stdin.buffer)
skclue.BayesianMLPRegressor(n_steps=25).fit([[0], [1]], [0, 1])  # Loads modules.
start = time.process_time()
model = getattr(skclue, kind)(random_state=seed, device="cpu").fit(X, y)
print(time.process_time() - start, -model.log_likelihood(X_test, y_test).mean())
"""


def fit_network(commit, folder, name, k):
    """Return the seconds of a default fit, and its negative log-likelihood."""
    data = split(folder, name, k)
    kind = type(network_for(data.y_train, k)).__name__
    return [*map(float, run_at_release(commit, FIT_A_NETWORK, kind, k, *data).split())]


def compare_networks(options, cache):
    """Print the times and losses on the manual's tables."""
    lines = {
        name: np.mean(
            [
                cache(fit_network)(options.commit, options.data, name, k)
                + fit_network(None, options.data, name, k)
                for k in options.seeds
            ],
            axis=0,
        )
        for name in NETWORK_TABLES
    }
    frame = pd.DataFrame(
        lines, ["seconds then", "loss then", "seconds now", "loss now"]
    ).T
    frame["faster"] = frame["seconds then"] / frame["seconds now"]
    print(frame.round(3).to_string())
    print(f"Geometric mean: {stats.gmean(frame['faster']):.2f}\n", flush=True)


def pipeline_for(y):
    """Return LightGBM behind the usual preparation."""
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer(
        (encoder, make_column_selector(dtype_include="category")),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    return make_pipeline(columns, booster_for(y))


def measure(commit, folder, name, k):
    """Return the worker's times, further figures and counterfactuals."""
    X, X_test, y, _ = split(folder, name, k)
    models = booster_for(y).fit(X, y), pipeline_for(y).fit(X, y)
    return pickle.loads(run_at_release(commit, PROGRAM, *models, X, y, X_test, k))


def compare(old, new, data, k):
    """Return a line for each figure, with its value then and now."""
    network = network_for(data.y_train, k + 1).fit(data.X_train, data.y_train)
    judge, sides = Judge(data.X_train, data.X_test), {}
    for side, (times, figures, rows, found) in {"then": old, "now": new}.items():
        before, after = (network.predict_uncertainty(r).total for r in (rows, found))
        is_strange = judge.strange_cells(found) & ~judge.strange_cells(rows)
        sides[side] = times | figures
        sides[side]["judge's drop"] = 1 - after.sum() / before.sum()
        sides[side]["strange rows"] = is_strange.any(axis=1).mean()
    frame = pd.DataFrame(sides)
    return frame.assign(faster=(frame["then"] / frame["now"])[[*old[0]]])


def main():
    """Print means over the splits, for each table."""
    options = parse_options(
        __doc__.splitlines()[0],
        [*TABLES, "networks"],
        seeds=[0],
        commit={"help": "what to compare with; by default, the working tree again"},
    )
    warnings.filterwarnings("ignore", "X has categories unseen")
    cache = Memory(options.cache, verbose=0).cache
    if "networks" in options.sets:
        compare_networks(options, cache)
    for name in [name for name in TABLES if name in options.sets]:
        frames = [
            compare(
                cache(measure)(options.commit, options.data, name, k),
                measure(None, options.data, name, k),
                split(options.data, name, k),
                k,
            )
            for k in options.seeds
        ]
        mean = sum(frames) / np.size(options.seeds)
        print(f"{name}\n{mean.round(3).to_string(na_rep='')}\n", flush=True)
