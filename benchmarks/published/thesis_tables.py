"""Check the ground truth, and judge the explainers by it (thesis 5.3.3 and 5.3.4)."""

import time

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from scipy import stats

from benchmarks.common.artificial_tables import NAMES, make_network, make_world
from benchmarks.common.data import split
from benchmarks.common.options import parse_options
from skclue import CLUEExplainer, GroundTruth, SensitivityExplainer, UFIDOExplainer
from skclue.datasets import make_uncertain_regression
from skclue.metrics import ground_truth_report

KINDS = ["aleatoric", "epistemic"]
MEASURES = ["model_uncertainty", "true_uncertainty", "error", "log_likelihood"]


def recovery(seed, n_steps):
    """Return how well a ground truth's noise level correlates with a planted one."""
    X, y, exact = make_uncertain_regression(2000, random_state=seed)
    truth = GroundTruth(n_steps=n_steps, random_state=seed).fit(X[:1000], y[:1000])
    levels = [model.predict_uncertainty(X[1000:]).total for model in (truth, exact)]
    return np.corrcoef(levels)[0, 1]


def check_truth(world, real, name, seed, n_steps):
    """Measure a truth's calibration, and what its rows teach about the real ones."""
    X, y = world.truth.sample(3000, random_state=100 + seed)
    if name == "credit":
        proba = world.truth.predict_proba(X)
        checks = {
            "log loss / entropy": -np.log(proba[np.arange(len(y)), y]).mean()
            / stats.entropy(proba, axis=1).mean()
        }
    else:
        scores = (y - world.truth.predict(X)) / world.truth.predict_uncertainty(X).total
        checks = {"90% cover": 100 * np.mean(np.abs(scores) < stats.norm.ppf(0.95))}
    on_real = make_network(name, n_steps=n_steps, random_state=seed)
    on_real.fit(real.X_train, real.y_train)
    for label, model in [("real", on_real), ("artificial", world.network)]:
        log_likelihoods = model.log_likelihood(real.X_test, real.y_test)
        checks[f"log-likelihood, trained on {label}"] = log_likelihoods.mean()
        checks[f"score, trained on {label}"] = model.score(real.X_test, real.y_test)
    return checks


def in_standard_units(report, world):
    """Express a report as the thesis does, for standardised columns and target."""
    report = report.copy()
    if world.truth.task_ == "regression":
        report[report.index.str.contains("uncertainty|error|drop|merit")] /= (
            world.y.std()
        )
    log_scales = np.log(world.X.select_dtypes("number").std()).sum()
    report[report.index.str.contains("likelihood")] += log_scales
    return report


def compare_explainers(world, n_rows, seed):
    """Return a line for each kind and method, with the published settings."""
    X, _ = world.truth.sample(n_rows, random_state=200 + seed)
    explainers = {
        "sensitivity": SensitivityExplainer(world.network),
        "U-FIDO": UFIDOExplainer(world.network, world.vaeac, random_state=seed),
        "CLUE": CLUEExplainer(world.network, world.vae, method="dense"),
    }
    lines = {}
    for method, explainer in explainers.items():
        explainer.fit(world.X)
        for kind in KINDS:
            start = time.perf_counter()
            explanation = explainer.set_params(uncertainty=kind).explain(X)
            milliseconds = 1000 * (time.perf_counter() - start) / n_rows
            report = in_standard_units(
                ground_truth_report(world.truth, explanation), world
            )
            lines[kind, "test set"] = {m: report[f"{m}_before"] for m in MEASURES}
            lines[kind, method] = {
                **{m: report[f"{m}_after"] for m in MEASURES},
                **report[["distance", "figure_of_merit", "score"]],
                "ms per row": milliseconds,
            }
    return pd.DataFrame(lines)


def experiment(options, name, seed):
    """Run everything for one data set and seed."""
    n_steps = options.n_steps
    make = Memory(options.cache, verbose=0).cache(make_world)
    world = make(options.data, name, seed, n_steps)
    real = split(options.data, name, seed)
    return (
        check_truth(world, real, name, seed, n_steps),
        compare_explainers(world, 50 if options.quick else options.rows, seed),
    )


def main():
    """Print the checks and the tables, as means over the seeds."""
    options = parse_options(
        __doc__,
        NAMES,
        rows={"type": int, "default": 500, "help": "artificial test rows"},
        jobs={"type": int, "default": 1},
    )
    seeds, parallel = options.seeds, Parallel(options.jobs)

    for name in options.sets:
        jobs = (delayed(experiment)(options, name, seed) for seed in seeds)
        checks, tables = zip(*parallel(jobs), strict=True)
        print(f"\n{name}\n{pd.DataFrame(checks).mean().round(3).to_string()}")
        mean = sum(tables) / len(tables)
        for kind in KINDS:
            table = mean[kind].round(4).to_string(na_rep="")
            print(f"\n{name}, {kind}\n{table}", flush=True)

    correlations = parallel(delayed(recovery)(seed, options.n_steps) for seed in seeds)
    print(f"\nCorrelation with a planted noise level: {np.round(correlations, 3)}")
