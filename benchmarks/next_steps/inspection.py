"""Measure `skclue.inspection`, each function beside its baselines."""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
from joblib import Memory

from benchmarks.common.artificial_tables import fit_explainer
from benchmarks.common.options import parse_options
from benchmarks.common.timing import seconds
from benchmarks.next_steps._attribution import (
    against_enumeration,
    against_shap,
    planted_cause,
)
from benchmarks.next_steps._drift import corruptions
from benchmarks.next_steps._labelling import labelling
from benchmarks.next_steps._measuring import buying, gate
from skclue import CLUEExplainer, inspection
from skclue.datasets import make_uncertain_regression

#: Each function's smaller number of rows.
SIZES = {
    "attribute": 100,
    "value_of_measuring": 500,
    "select_for_labelling": 10_000,
    "compare": 10_000,
    "review_curve": 10_000,
}


def time_and_memory(explainer, name, n_rows):
    """Return the seconds of one call, and this process's peak memory in GB."""
    X, y, _ = make_uncertain_regression(2 * n_rows, 9, mixed=True, random_state=1)
    rows = X[:n_rows]
    arguments = {
        "value_of_measuring": [
            rows.mask(np.random.default_rng(0).random(rows.shape) < 0.3)
        ],
        "select_for_labelling": [rows, 200],
        "compare": [rows, X[n_rows:]],
        "review_curve": [rows, y[:n_rows]],
    }
    taken = seconds(getattr(inspection, name), explainer, *arguments.get(name, [rows]))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return taken, peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def scale(fit, options):
    """Yield what each function costs, and by how much more for ten times the rows."""
    X, y, _ = make_uncertain_regression(5000, 9, mixed=True, random_state=0)
    explainer = CLUEExplainer(random_state=0).fit(X, y)
    for name, n_rows in SIZES.items():
        costs = []
        for size in (n_rows, 10 * n_rows):
            # A new process, because a peak cannot be reset.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                costs.append(
                    pool.submit(time_and_memory, explainer, name, size).result()
                )
        (few, _), (many, peak) = costs
        figures = {"rows": size, "seconds": many, "over a tenth's": many / few}
        yield name, figures | {"peak GB": peak}


CHECKS = {
    "enumeration": against_enumeration,
    "planted": planted_cause,
    "shap": against_shap,
    "buying": buying,
    "gate": gate,
    "labelling": labelling,
    "compare": corruptions,
    "scale": scale,
}


def main():
    """Print each check's means over the seeds, and their standard errors."""
    options = parse_options(__doc__, list(CHECKS), seeds=range(5))
    cache = Memory(options.cache, verbose=0).cache
    fit = partial(fit_explainer, cache, options.data)
    for name in options.sets:
        labels, lines = zip(*CHECKS[name](fit, options), strict=True)
        groups = pd.DataFrame(lines, labels).groupby(level=0, sort=False)
        means, errors = (t.map("{:.4g}".format) for t in (groups.mean(), groups.sem()))
        table = (means + " ± " + errors).replace(" ± nan", "", regex=True)
        print(f"\n{name}\n{table.to_string()}", flush=True)
