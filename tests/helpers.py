"""Small data sets and quick models."""

import copy

import numpy as np
import pandas as pd

from skclue import (
    BayesianMLPClassifier,
    BayesianMLPRegressor,
    CLUEExplainer,
    GroundTruth,
    SensitivityExplainer,
    UFIDOExplainer,
    VAEACImputer,
    VAEImputer,
)

KINDS = ["total", "aleatoric", "epistemic"]
HOSTILE = r"<script>alert(1)</script>$\x^$"
INFERENCE_METHODS = ["sghmc", "psgld", "sgvi", "mc_dropout"]
QUICK = {
    "hidden_layer_sizes": (16,),
    "n_steps": 100,
    "n_posterior_samples": 12,
    "random_state": 0,
}
QUICK_GENERATOR = {"n_steps": 30, "width": 16, "random_state": 0}
DENSE = {"method": "dense", "lambda_0": 0.5, "max_steps": 16}


def quick_regressor(**params):
    return BayesianMLPRegressor(**QUICK | params)


def quick_classifier(**params):
    return BayesianMLPClassifier(**QUICK | params)


def quick_imputer(**params):
    return VAEImputer(**QUICK_GENERATOR | params)


def quick_vaeac(**params):
    return VAEACImputer(**QUICK_GENERATOR | params)


def quick_truth(**params):
    return GroundTruth(**QUICK_GENERATOR | params)


def quick_sensitivity(estimator=None, *, n_steps=60, **params):
    return SensitivityExplainer(
        quick_regressor(n_steps=n_steps) if estimator is None else estimator,
        **{"random_state": 0} | params,
    )


def quick_ufido(estimator=None, generator=None, *, n_steps=60, **params):
    return UFIDOExplainer(
        quick_regressor(n_steps=n_steps) if estimator is None else estimator,
        quick_vaeac(n_steps=n_steps // 2) if generator is None else generator,
        **{"lambda_0": 0.05, "max_steps": 4, "n_draws": 4, "random_state": 0} | params,
    )


def quick_explainer(estimator=None, generator=None, *, n_steps=60, **params):
    """CLUE with the search that users get."""
    return CLUEExplainer(
        quick_regressor(n_steps=n_steps) if estimator is None else estimator,
        quick_imputer(n_steps=n_steps // 2) if generator is None else generator,
        **{"random_state": 0} | params,
    )


def quick_dense(estimator=None, generator=None, **params):
    return quick_explainer(estimator, generator, **DENSE | params)


def with_params(explainer, **params):
    """Change the settings of a fitted explainer that other tests share."""
    return copy.copy(explainer).set_params(**params)


def customers(n_rows=120, seed=0):
    """Mixed, related columns, and a target that is noisy where debt is high."""
    rng = np.random.default_rng(seed)
    strain = rng.uniform(0, 1, n_rows)
    X = pd.DataFrame(
        {
            "income": rng.normal(65_000 - 30_000 * strain, 4_000),
            "debt": rng.normal(0.3 + strain, 0.05),
            "age": rng.integers(18, 40, n_rows) + (40 * strain).astype(int),
            "plan": rng.choice(["Basic", "Plus", "Pro"], n_rows),
            "owner": rng.random(n_rows) < 0.4,
        }
    )
    signal = X["income"] / 9_000 + (X["plan"] == "Pro")
    return X, signal + rng.normal(0, 0.1 + 2 * strain**2)


def new_customers(n_rows=40):
    """Other rows, with some gaps."""
    X = customers(n_rows, seed=1)[0]
    X.loc[::5, "income"] = np.nan
    X.loc[::7, "plan"] = None
    return X


def hostile_customers():
    """Markup and mathematics in every name, category, class and index label."""
    X, y = customers()
    X["plan"] += HOSTILE
    labels = np.where(y > 6, "high" + HOSTILE, "low" + HOSTILE)
    return X.add_suffix(HOSTILE).add_suffix(HOSTILE, axis=0), labels


def numbers(n_rows=120, seed=0):
    X, y = customers(n_rows, seed)
    return X[["income", "debt", "age"]].to_numpy(copy=True), y.to_numpy()
