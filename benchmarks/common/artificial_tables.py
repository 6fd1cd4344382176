"""Artificial look-alikes of the real data sets, with models fitted on them."""

from typing import Any, NamedTuple

import pandas as pd
from sklearn.frozen import FrozenEstimator

from benchmarks.common.data import CLASSIFICATIONS, MAX_R_ROWS, is_classification, split
from skclue import (
    BayesianMLPClassifier,
    BayesianMLPRegressor,
    CLUEExplainer,
    GroundTruth,
    VAEACImputer,
    VAEImputer,
)

#: The sizes of the thesis's training sets. Other tables have at most 8,000 rows.
THESIS_ROWS = {"boston": 455, "wine_white": 4408, "credit": 27_000}


class World(NamedTuple):
    """A ground truth, its artificial training rows, and frozen models of those."""

    truth: GroundTruth
    X: pd.DataFrame
    y: Any
    network: FrozenEstimator
    vaeac: FrozenEstimator


def make_network(name, **params):
    """Return the Bayesian neural network for a data set's task."""
    kind = BayesianMLPClassifier if name in CLASSIFICATIONS else BayesianMLPRegressor
    return kind(**params)


def fit_network(folder, name, k, seed):
    """Return a frozen network of a split's training rows."""
    data, network = split(folder, name, k), make_network(name, random_state=seed)
    return FrozenEstimator(network.fit(data.X_train, data.y_train))


def fit_generator(folder, name, k, seed):
    """Return the default generator of the same rows, frozen."""
    X = split(folder, name, k).X_train
    return FrozenEstimator(VAEImputer(random_state=seed).fit(X))


def as_labels(X):
    """Join LSAT's dummies into two categories, as Antorán et al. (2021) model them."""
    if "female" not in X:
        return X
    groups = {"race": X.loc[:, "amerind":"white"], "sex": X[["female", "male"]]}
    labels = {name: pd.Categorical(g.idxmax(axis=1)) for name, g in groups.items()}
    return X[["UGPA", "LSAT"]].assign(**labels)


def make_world(folder, name, seed, n_steps):
    """Follow section 5.3.3 of the thesis, which does not round whole numbers."""
    real = split(folder, name, seed)
    common = {"integer_features": None, "n_steps": n_steps, "random_state": seed}
    has_classes = is_classification(real.y_train)
    task = "classification" if has_classes else "regression"
    truth = GroundTruth(task=task, **common).fit(as_labels(real.X_train), real.y_train)
    n_rows = THESIS_ROWS.get(name, min(len(real.y_train), MAX_R_ROWS))
    X, y = truth.sample(n_rows, random_state=seed)
    network = BayesianMLPClassifier if has_classes else BayesianMLPRegressor
    models = network(**common), VAEACImputer(**common)
    return World(truth, X, y, *(FrozenEstimator(model.fit(X, y)) for model in models))


def fit_explainer(cache, folder, name, k, seed):
    """Return the default explainer of a split, and that split; ``cache`` keeps fits."""
    models = (cache(f)(folder, name, k, seed) for f in (fit_network, fit_generator))
    data = split(folder, name, k)
    return CLUEExplainer(*models).fit(data.X_train), data
