"""Turn off each part of the search, its helpers and the networks, one at a time.

The parts are private, so this script patches them and must follow the code.
"""

import copy
import time
import warnings
from contextlib import ExitStack
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from benchmarks.common.boosters import booster_for
from benchmarks.common.data import split
from benchmarks.common.options import parse_options
from benchmarks.common.strangeness import Judge
from benchmarks.explanations._planted import plant
from benchmarks.explanations.reasons import CASES, figures
from benchmarks.networks.rivals import network_for
from skclue import CLUEExplainer, UncertaintyRegressor
from skclue._search._selection import _Attempt
from skclue.bnn import _gaps, _prior

NETWORK_TABLES = ["insurance", "concrete", "energy", "telco", "mlc_churn", "weather"]
NETWORK_TABLES += ["credit_data", "Computers"]
N_ROWS = 100


def replaced(target, new):
    """Replace an attribute of one of skclue's modules or classes."""
    return lambda: [patch(f"skclue.{target}", new)]


def without_copies():
    """Propose nothing from a training row."""
    propose = _Attempt.propose_copy

    def nothing(attempt):
        found = propose(attempt)
        return found._replace(gains=np.full(found.gains.shape, -np.inf))

    return [patch.object(_Attempt, "propose_copy", nothing)]


#: For each variant, its patches, and any parameters of the explainer.
SEARCH = {
    "as it is": (list, {}),
    "confirm=False": (list, {"confirm": False}),
    "witnesses need not agree": (replaced("_search._witnesses._MIN_Z", 0), {}),
    "no copied cells": (without_copies, {}),
    "two changes at most": (replaced("_search._selection._MAX_LEADS", 2), {}),
    "no limit on remoteness": (
        replaced("_search._candidates._MAX_DISTANCE_RATIO", 1e9),
        {},
    ),
    "no clashes": (replaced("_search._examples.Clashes.resolve", lambda *a: a[2]), {}),
    "no ties": (list, {"ties": None}),
}
FITTING = {
    "another seed": (list, {"random_state": 100}),
    "no test of columns": (replaced("_search._boosting._FALSE_DISCOVERY_RATE", 1), {}),
    "one family for the mean": (
        replaced("_search._witnesses.residuals", lambda *a: a[2] - a[3]),
        {},
    ),
}
NETWORK = {
    "as it is": (list, {}),
    "another seed": (list, {"random_state": 100}),
    "no early stop": (
        replaced("bnn._inference._base.Plan.given", lambda plan, *_: plan),
        {},
    ),
    "no ramps": (replaced("bnn._features._RAMPS_PER_COLUMN", 0), {}),
    "no jumps": (replaced("bnn._features._MAX_STEPS", 0), {}),
    "fixed priors": (lambda: [patch.object(_prior.Prior, "resample")], {}),
    "no gains": (replaced("bnn._base.BayesianMLP._has_gains", False), {}),
    "no sharpening": (replaced("bnn._likelihoods._components._MAX_SCORE_RATIO", 0), {}),
    "no copula": (
        lambda: [patch.object(_gaps.NormalScores, "_interpolate", lambda *a: a[1])],
        {},
    ),
    "no mixture": (list, {"likelihood": "gaussian"}),
    "one chain": (list, {"n_chains": 1}),
}


def run(variant, work, estimator, *arguments):
    """Call ``work`` on the estimator as a variant changes it."""
    patches, parameters = variant
    if not parameters.keys() <= estimator.get_params().keys():
        return {}
    with ExitStack() as stack:
        for each in patches():
            stack.enter_context(each)
        return work(copy.copy(estimator).set_params(**parameters), *arguments)


def ablate_explainer(folder, table, family, seed):
    """Yield each variant's name and figures, for LightGBM on a planted truth."""
    case = plant(folder, table, family, seed)
    model, judge = booster_for(case.y), Judge(case.X, case.X_test)
    if case.y.dtype.kind == "f":
        model = UncertaintyRegressor(model, random_state=0)
    plain = CLUEExplainer(FrozenEstimator(model.fit(case.X, case.y)), random_state=0)
    fitted = copy.copy(plain).fit(case.X, case.y)

    def explain(explainer, y=case.y):
        if not hasattr(explainer, "estimator_"):
            explainer.fit(case.X, y)
        e = explainer.explain(case.X_test, top=min(N_ROWS, len(case.X_test) // 5))
        answer = {"rows": e.original, "found": e.counterfactuals, "follows": e.follows}
        answer |= {"named": e.changed & ~e.follows, "ties": fitted.ties_["columns"]}
        return figures(table, family, case, judge, answer)

    for label, variant in (SEARCH | FITTING).items():
        yield label, run(variant, explain, fitted if label in SEARCH else plain)
    yield "without y", explain(copy.copy(plain), None)


def fit_network(network, data):
    """Return the test rows' negative log-likelihood, and the time of the fit."""
    start = time.process_time()
    network.fit(data.X_train, data.y_train)
    seconds = time.process_time() - start
    return {
        "loss": -network.log_likelihood(data.X_test, data.y_test).mean(),
        "seconds": seconds,
    }


def main():
    """Print the explainer's means over the tables, and the networks' losses."""
    options = parse_options(
        __doc__.splitlines()[0], ["explainer", "network"], seeds=[0]
    )
    warnings.simplefilter("ignore")
    if "explainer" in options.sets:
        cases = [case for case in CASES["tuning"] if case[1] != "gap"]
        lines = [
            {"variant": label} | found
            for case, k in product([*cases, ("weather", "trees")], options.seeds)
            for label, found in ablate_explainer(options.data, *case, k)
        ]
        means = pd.DataFrame(lines).groupby("variant", sort=False).mean()
        worst = pd.DataFrame(lines).groupby("variant")[["decoy", "strange"]].max()
        print(means.join(worst, rsuffix=", worst").round(3).to_string(), flush=True)
    if "network" in options.sets:
        lines = []
        for name, k in product(NETWORK_TABLES, options.seeds):
            data = split(options.data, name, k)
            network = network_for(data.y_train, 0)
            lines += [
                {"variant": label, "table": name}
                | run(variant, fit_network, network, data)
                for label, variant in NETWORK.items()
            ]
        frame = pd.DataFrame(lines)
        losses = frame.pivot_table("loss", "variant", "table", sort=False)
        losses["seconds"] = frame.groupby("variant")["seconds"].mean()
        print(losses.round(3).to_string(na_rep=""))
