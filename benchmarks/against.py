"""Time the working tree against any commit, and check that it gives up nothing.

Each side runs in a process of its own, on one thread. Times are processor times.
"""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from boosters import booster_for
from data import split
from joblib import Memory
from options import parse_options
from release import run_at_release
from rivals import network_for
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from strangeness import Judge

TABLES = ["credit", "telco", "lending_club"]
PROGRAM = Path(__file__).with_name("against_worker.py").read_text()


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
        [*TABLES, "adult", "credit_data", "HMDA"],
        seeds=[0],
        commit={"default": "493a262", "help": "what to compare with"},
    )
    warnings.filterwarnings("ignore", "X has categories unseen")
    cached = Memory(options.cache, verbose=0).cache(measure)
    for name in options.sets:
        frames = [
            compare(
                cached(options.commit, options.data, name, k),
                measure(None, options.data, name, k),
                split(options.data, name, k),
                k,
            )
            for k in options.seeds
        ]
        mean = sum(frames) / np.size(options.seeds)
        print(f"{name}\n{mean.round(3).to_string(na_rep='')}\n", flush=True)


if __name__ == "__main__":
    main()
