"""Artificial look-alikes of the real data sets, with models fitted on them."""

from typing import Any, NamedTuple

import pandas as pd
from data import split
from sklearn.frozen import FrozenEstimator

from skclue import (
    BayesianMLPClassifier,
    BayesianMLPRegressor,
    GroundTruth,
    VAEACImputer,
    VAEImputer,
)

NAMES = ["boston", "wine_red", "credit"]


class World(NamedTuple):
    """A ground truth, its artificial training rows, and frozen models of those."""

    truth: GroundTruth
    X: pd.DataFrame
    y: Any
    network: FrozenEstimator
    vae: FrozenEstimator
    vaeac: FrozenEstimator


def make_network(name, **params):
    """Return the Bayesian network for a data set's task."""
    kind = BayesianMLPClassifier if name == "credit" else BayesianMLPRegressor
    return kind(**params)


def make_world(folder, name, seed, n_steps):
    """Follow section 5.3.3 of the thesis, which does not round whole numbers."""
    real = split(folder, name, seed)
    common = {"integer_features": None, "n_steps": n_steps, "random_state": seed}
    task = "classification" if name == "credit" else "regression"
    truth = GroundTruth(task=task, **common).fit(real.X_train, real.y_train)
    X, y = truth.sample(len(real.y_train), random_state=seed)
    models = [
        make_network(name, **common),
        VAEImputer(latent_dim=4, decoder_variance="unit", **common),
        VAEACImputer(**common),
    ]
    return World(truth, X, y, *(FrozenEstimator(model.fit(X, y)) for model in models))
