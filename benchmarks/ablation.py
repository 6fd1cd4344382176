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
from joblib import Memory
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from benchmarks.common.boosters import booster_for
from benchmarks.common.data import split
from benchmarks.common.options import parse_options
from benchmarks.common.real_tables import remoteness
from benchmarks.common.strangeness import Judge
from benchmarks.networks.rivals import network_for
from skclue import CLUEExplainer
from skclue._models import _distillation
from skclue._search._sparse import _settings
from skclue.bnn import _copula, _prior
from skclue.explain import _clue

TABLES = ["telco", "credit", "lending_club", "storms"]
TABLES += ["credit_data", "Computers", "SaratogaHouses", "k401ksubs"]
NETWORK_TABLES = ["insurance", "concrete", "energy", "telco", "mlc_churn", "weather"]
NETWORK_TABLES += ["credit_data", "Computers"]
N_ROWS = 300


def search(**values):
    """Change settings of the sparse search."""
    settings = _settings.TABLE_SETTINGS, _settings.WIDER_SETTINGS
    return lambda: [patch.dict(vars(each), values) for each in settings]


def among(namespace, **values):
    """Change entries of a dict."""
    return lambda: [patch.dict(namespace, values)]


def replaced(target, new):
    """Replace an attribute of one of skclue's modules or classes."""
    return lambda: [patch(f"skclue.{target}", new)]


NO_ENERGY = {"less_likely_price": 0, "more_likely_reward": 0}
#: For each variant, its patches, and any parameters of the explainer.
SEARCH = {
    "as it is": (list, {}),
    "one start": (among(vars(_settings.TABLE_SETTINGS), neighbour_pulls=(2.0,)), {}),
    "slopes at the start": (search(slope_position=1.0), {}),
    "no price per change": (search(change_price=0), {}),
    "no price on remoteness": (search(further_price=0, nearer_reward=0), {}),
    "no limit on remoteness": (search(max_distance_ratio=np.inf), {}),
    "no pruning": (search(least_share=-np.inf), {}),
    "no reserves": (search(n_reserves=0), {}),
    "no second attempt": (
        replaced("_search._sparse._changes.Cells.wider", lambda _: None),
        {},
    ),
    "no VAE energy": (search(**NO_ENERGY), {}),
}
SURROGATE = vars(_distillation.SETTINGS)
FITTING = {
    "another seed": (list, {"random_state": 100}),
    "no ties": (list, {"ties": None}),
    "no ties, no VAE energy": (search(**NO_ENERGY), {"ties": None}),
    "full-size VAE": (among(_clue._QUICK_VAE, n_steps="auto", width="auto"), {}),
    "VAE of 100 steps": (among(_clue._QUICK_VAE, n_steps=100), {}),
    "surrogate of 1,500 steps": (among(SURROGATE, max_steps=1500), {}),
    "surrogate without swaps": (among(SURROGATE, max_swapped=0), {}),
}
NETWORK = {
    "as it is": (list, {}),
    "another seed": (list, {"random_state": 100}),
    "no early stop": (replaced("bnn._plan.Plan.given", lambda plan, *_: plan), {}),
    "no ramps": (replaced("bnn._ramps._RAMPS_PER_COLUMN", 0), {}),
    "no jumps": (replaced("bnn._ramps._MAX_STEPS", 0), {}),
    "fixed priors": (lambda: [patch.object(_prior.Prior, "resample")], {}),
    "no sharpening": (replaced("bnn._likelihoods._sharpening._MAX_SCORE_RATIO", 0), {}),
    "no copula": (
        lambda: [patch.object(_copula.NormalScores, "_interpolate", lambda *a: a[1])],
        {},
    ),
    "no mixture": (list, {"likelihood": "gaussian"}),
    "one chain": (list, {"n_chains": 1}),
}


def prepare(folder, name, k):
    """Return a split, LightGBM, a network, a judge of the drop and one of the rows."""
    data = split(folder, name, k)
    models = [
        booster_for(data.y_train),
        *(network_for(data.y_train, s) for s in (0, 1)),
    ]
    fitted = [model.fit(data.X_train, data.y_train) for model in models]
    return data, *fitted, Judge(data.X_train, data.X_test)


def run(variant, work, estimator, *arguments):
    """Call ``work`` on the estimator as a variant changes it."""
    patches, parameters = variant
    if not parameters.keys() <= estimator.get_params().keys():
        return {}
    with ExitStack() as stack:
        for each in patches():
            stack.enter_context(each)
        return work(copy.copy(estimator).set_params(**parameters), *arguments)


def explain(explainer, data, rows, judge, inspector):
    """Fit the explainer, and return the figures of its answers."""
    start = time.process_time()
    if not (was_fitted := hasattr(explainer, "estimator_")):
        explainer.fit(data.X_train, data.y_train)
    fitted = time.process_time()
    e = explainer.explain(rows)
    seconds, found = time.process_time() - fitted, e.counterfactuals
    before, after = (judge.predict_uncertainty(r).total.sum() for r in (rows, found))
    strange = inspector.strange_cells(found) & ~inspector.strange_cells(rows)
    is_explained = e.status == "explained"
    old, new = (remoteness(data.X_train, data.X_test, r).mean() for r in (rows, found))
    return {
        "drop %": 100 * (1 - after / before),
        "explained %": 100 * is_explained.mean(),
        "strange %": 100 * strange.any(axis=1).mean(),
        "changes": (e.changed & ~e.follows)[is_explained].sum(axis=1).mean(),
        "remoteness": new / old,
        "ms per row": 1000 * seconds / len(rows),
        "seconds to fit": np.nan if was_fitted else fitted - start,
    }


def ablate_explainer(data, booster, network, judge, inspector):
    """Yield each variant's name and figures, for LightGBM and for the network."""
    for model in (booster, network):
        plain = CLUEExplainer(FrozenEstimator(model), device="cpu", random_state=0)
        fitted = clone(plain).fit(data.X_train, data.y_train)
        order = np.argsort(-fitted.predict_uncertainty(data.X_test).total)
        rows = data.X_test.iloc[order[: min(N_ROWS, len(order) // 5)]]
        for label, variant in (SEARCH | FITTING).items():
            explainer = fitted if label in SEARCH else plain
            yield label, run(variant, explain, explainer, data, rows, judge, inspector)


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
    prepared = Memory(options.cache, verbose=0).cache(prepare)
    if "explainer" in options.sets:
        lines = [
            {"variant": label} | figures
            for name, k in product(TABLES, options.seeds)
            for label, figures in ablate_explainer(*prepared(options.data, name, k))
        ]
        means = pd.DataFrame(lines).groupby("variant", sort=False).mean()
        print(means.round(2).to_string(), flush=True)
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
