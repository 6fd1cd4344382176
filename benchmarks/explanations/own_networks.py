"""Measure the sparse search on real tables, and on a planted cause."""

import pandas as pd
from joblib import Memory

from benchmarks.common.options import parse_options
from benchmarks.common.real_tables import (
    NAMES,
    make_setting,
    most_uncertain,
    remoteness,
)
from skclue import BayesianMLPRegressor, CLUEExplainer, VAEImputer
from skclue.datasets import make_uncertain_regression

MAX_ROWS = 500


def on_real_table(setting):
    """Measure the defaults, and compare the two methods on aleatoric uncertainty."""

    def explain(method, kind):
        explainer = CLUEExplainer(
            setting.network, setting.generators[method], method=method, uncertainty=kind
        )
        rows = most_uncertain(setting.network, setting.held_out, kind, MAX_ROWS)
        return explainer.fit(setting.X).explain(rows)

    default = explain("sparse", "total")
    explained = default[default.status == "explained"]
    before, after = (
        remoteness(setting.X, setting.held_out, X).mean()
        for X in (explained.original, explained.counterfactuals)
    )
    figures = {
        "columns changed": explained.changed.sum(axis=1).mean(),
        "rows explained": len(explained) / len(default),
        "5-NN ratio": after / before,
    }
    for method in ("sparse", "dense"):
        e = explain(method, "aleatoric")
        before, after = (
            setting.judge(X).mean() for X in (e.original, e.counterfactuals)
        )
        figures[f"{method} drop"] = 1 - after / before
        figures[f"{method} distance"] = e.distance.mean()
    return figures


def on_planted_cause(seed, n_steps):
    """Return how often the planted column leads, and the fall in the true noise."""
    X, y, truth = make_uncertain_regression(2000, random_state=seed)
    models = BayesianMLPRegressor(n_steps=n_steps), VAEImputer(n_steps=n_steps)
    explainer = CLUEExplainer(*models, random_state=seed).fit(X[:1000], y[:1000])
    e = explainer.explain(
        most_uncertain(explainer.estimator_, X[1000:], "total", MAX_ROWS)
    )
    leaders = e.to_frame().sort_values("share").groupby("row")["feature"].last()
    before, after = (
        truth.predict_uncertainty(X).total.mean()
        for X in (e.original, e.counterfactuals)
    )
    return {
        "it has the largest share": leaders.isin(truth.aleatoric_causes).sum() / len(e),
        "the true noise falls by": 1 - after / before,
    }


def main():
    """Print means over the seeds."""
    options = parse_options(__doc__, [*NAMES, "planted"])
    make = Memory(options.cache, verbose=0).cache(make_setting)
    for name in options.sets:
        lines = [
            on_planted_cause(seed, options.n_steps)
            if name == "planted"
            else on_real_table(make(options.data, name, seed, options.n_steps))
            for seed in options.seeds
        ]
        mean = pd.DataFrame(lines).mean()
        if name != "planted":
            mean["drop, sparse / dense"] = ratio = (
                mean["sparse drop"] / mean["dense drop"]
            )
            mean["drop per distance, sparse / dense"] = (
                ratio * mean["dense distance"] / mean["sparse distance"]
            )
        print(f"\n{name}\n{mean.round(3).to_string()}", flush=True)
