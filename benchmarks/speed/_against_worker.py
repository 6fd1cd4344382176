"""What ``against_commit`` runs with each side's code, by the public interface."""

import pickle
import sys
import time
import warnings

import numpy as np
from sklearn.frozen import FrozenEstimator
from threadpoolctl import threadpool_limits

from skclue import BayesianMLPClassifier, CLUEExplainer, VAEImputer, inspection

N_SINGLE, N_ATTRIBUTED, N_CHECKED, MANY_ORDERS = 20, 20, 4, 12

warnings.simplefilter("ignore")
threadpool_limits(1)
booster, pipeline, X, y, X_test, seed = pickle.load(sys.stdin.buffer)
times, figures = {}, {}


def timed(label, function, *arguments, n_repeats=1):
    """Return a call's result, and note its least time."""
    for _ in range(n_repeats):
        start = time.process_time()
        result = function(*arguments)
        times[label] = min(times.get(label, np.inf), time.process_time() - start)
    return result


def explainer_of(model, generator=None):
    """Return an explainer with the defaults."""
    return CLUEExplainer(
        FrozenEstimator(model), generator, device="cpu", random_state=seed
    )


def explain_each(explainer, rows):
    """Return the changes when each row has a call of its own."""
    return np.vstack(
        [explainer.explain(rows[i : i + 1]).delta for i in range(len(rows))]
    )


def sampling_error(explainer, rows):
    """Return the error of the default attributions, relative to their size."""
    found = inspection.attribute(explainer, rows).values
    better = inspection.attribute(explainer, rows, n_orders=MANY_ORDERS).values
    return np.linalg.norm(found - better) / np.linalg.norm(better)


VAEImputer(n_steps=5).fit(X[:30])  # Loads modules.
network = BayesianMLPClassifier(device="cpu", random_state=seed)
timed("fit the network", network.fit, X, y)
boosted = timed("fit the explainer", explainer_of(booster).fit, X)
generator = FrozenEstimator(boosted.generator_)
explainers = {
    "LightGBM": boosted,
    "Pipeline": explainer_of(pipeline, generator).fit(X),
    "network": explainer_of(network, generator).fit(X),
}
for name, explainer in explainers.items():
    order = np.argsort(-explainer.predict_uncertainty(X_test).total, kind="stable")
    rows = X_test.iloc[order[:1000]]
    batch = timed(f"1,000 rows, {name}", explainer.explain, rows, n_repeats=2)
    some = slice(None, None, len(rows) // N_SINGLE)
    label = f"{N_SINGLE} single rows, {name}"
    alone = timed(label, explain_each, explainer, rows[some], n_repeats=2)
    is_same = np.isclose(alone, batch.delta[some], atol=1e-4).all(axis=1)
    figures[f"the same alone, {name}"] = is_same.mean()
    if name == "LightGBM":
        fifth = batch[: len(X_test) // 5]
    if name != "Pipeline":
        label = f"attribute {N_ATTRIBUTED} rows, {name}"
        timed(label, inspection.attribute, explainer, rows[some])
        figures[f"sampling error, {name}"] = sampling_error(
            explainer, rows[some][:: N_ATTRIBUTED // N_CHECKED]
        )
pickle.dump((times, figures, fifth.original, fifth.counterfactuals), sys.stdout.buffer)
