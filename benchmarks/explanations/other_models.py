"""Explain other people's models, with a Bayesian neural network as the judge."""

import argparse
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import stats
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.common.data import split
from benchmarks.common.greedy import copy_greedily, encode
from benchmarks.common.real_tables import remoteness
from benchmarks.common.sources import FOLDER
from skclue import BayesianMLPClassifier, CLUEExplainer, VAEImputer
from skclue.datasets import make_uncertain_regression

TABLES = ["credit", "telco", "adult"]
MAX_ROWS = 300
#: The share of the training rows that each baseline counts as confident.
BASELINES = {"greedy (fifth)": 0.2, "greedy (half)": 0.5}


def make_models(seed):
    """Return the classifiers, at their defaults."""

    def prepared(model):
        columns = make_column_transformer(
            (
                OneHotEncoder(handle_unknown="ignore", sparse_output=False),
                make_column_selector(dtype_include="category"),
            ),
            remainder=make_pipeline(SimpleImputer(), StandardScaler()),
        )
        return make_pipeline(columns, model)

    return {
        "LightGBM": LGBMClassifier(n_jobs=1, verbose=-1, random_state=seed),
        "forest": prepared(RandomForestClassifier(random_state=seed)),
        "logistic": prepared(LogisticRegression(max_iter=1000)),
    }


def fit_models(folder, name, k):
    """Return a split with its frozen classifiers, generator and judge."""
    data = split(folder, name, k)
    X, y = data.X_train, data.y_train
    models = {n: FrozenEstimator(m.fit(X, y)) for n, m in make_models(k).items()}
    generator = FrozenEstimator(VAEImputer(random_state=k).fit(X))
    return data, models, generator, BayesianMLPClassifier(random_state=k).fit(X, y)


def uncertain_fifth(uncertainty, X):
    """Return the most uncertain fifth of the rows, thinned evenly if need be."""
    order = np.argsort(-uncertainty(X), kind="stable")[: len(X) // 5]
    n_kept = min(MAX_ROWS, len(order))
    return X.iloc[order[np.arange(n_kept) * len(order) // n_kept]]


def judged(judge, X, rows, found):
    """Return the judge's drop, and that over the distance in standard deviations."""
    old, new = (judge.predict_uncertainty(r).total.mean() for r in (rows, found))
    distance = np.abs(encode(found, X) - encode(rows, X)).sum(axis=1).mean()
    return 1 - new / old, (1 - new / old) / distance


def on_table(data, model, generator, judge, seed):
    """Measure the defaults and the greedy baseline, on one model."""
    X = data.X_train
    explainer = CLUEExplainer(model, generator, random_state=seed).fit(X)

    def uncertainty(rows):
        return stats.entropy(model.predict_proba(rows), axis=1)

    rows = uncertain_fifth(uncertainty, data.X_test)
    e = explainer.explain(rows)
    explained = e[e.status == "explained"]
    old, new = (
        remoteness(X, data.X_test, table)
        for table in (explained.original, explained.counterfactuals)
    )
    figures = {
        "rows explained": len(explained) / len(e),
        "columns changed": explained.changed.sum(axis=1).mean(),
        "without followers": (explained.changed & ~explained.follows)
        .sum(axis=1)
        .mean(),
        "remoteness, after / before": new.mean() / old.mean(),
    }
    answers = {"": e.counterfactuals} | {
        f", {name}": copy_greedily(uncertainty, X, rows, share)
        for name, share in BASELINES.items()
    }
    for label, found in answers.items():
        drop, merit = judged(judge, X, rows, found)
        left = uncertainty(found).mean() / uncertainty(rows).mean()
        figures |= {
            f"model's drop{label}": 1 - left,
            f"judge's drop{label}": drop,
            f"per distance{label}": merit,
        }
    parts = e.uncertainty_before
    if not np.isnan(parts.epistemic).any():
        figures["mainly epistemic"] = np.mean(parts.epistemic > parts.aleatoric)
    return figures


def on_planted_cause(model, seed):
    """Return how often the planted column leads, and how right the deviation is."""
    X, y, truth = make_uncertain_regression(3000, random_state=seed)
    explainer = CLUEExplainer(model, random_state=seed).fit(X[:2000], y[:2000])
    e = explainer.explain(X[2000:], top=0.2)
    leaders = e.to_frame().sort_values("share").groupby("row")["feature"].last()

    def ratio(rows):
        found, true = (m.predict_uncertainty(rows).total for m in (explainer, truth))
        return found.mean() / true.mean()

    return {
        "the main change": leaders.isin(truth.aleatoric_causes).sum() / len(e),
        "std / true std": ratio(e.original),
        "std / true std, all rows": ratio(X[2000:]),
    }


def show(title, results):
    """Print a column of means for each entry."""
    table = pd.DataFrame({key: pd.DataFrame(r).mean() for key, r in results.items()})
    if "judge's drop" in table.index:
        for figure, name in product(["judge's drop", "per distance"], BASELINES):
            theirs = table.loc[f"{figure}, {name}"]
            table.loc[f"{figure} / {name}"] = table.loc[figure] / theirs
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)


def main():
    """Print means over the splits."""
    names = [*TABLES, "planted"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=FOLDER, help="the folder of data")
    parser.add_argument("--sets", nargs="+", choices=names, default=names)
    parser.add_argument("--splits", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--cache", help="a folder in which to keep the fitted models")
    options = parser.parse_args()
    fit = Memory(options.cache, verbose=0).cache(fit_models)

    for name in options.sets:
        results = defaultdict(list)
        if name == "planted":
            for k in options.splits:
                boosted = LGBMRegressor(n_jobs=1, verbose=-1)
                results["LightGBM"].append(on_planted_cause(boosted, k))
                results["forest"].append(on_planted_cause(RandomForestRegressor(), k))
        else:
            for k in options.splits:
                data, models, generator, judge = fit(options.data, name, k)
                for label, model in models.items():
                    results[label].append(on_table(data, model, generator, judge, k))
        show(name, results)
