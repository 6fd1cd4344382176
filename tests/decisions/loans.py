"""An imbalanced table, and models that act at a threshold."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import special
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

from ..helpers import quick_classifier, quick_explainer

COSTS = {"bad": 9, "good": 1}


def loans(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        rng.normal(size=(n_rows, 3)),
        columns=["debt", "income", "age"],
        index=[f"L{i}" for i in range(n_rows)],
    )
    is_bad = rng.random(n_rows) < special.expit(1.5 * X["debt"] - X["income"] - 2)
    return X, pd.Series(np.where(is_bad, "bad", "good"), X.index, name="loan")


(X, Y), (NEW, NEW_Y) = loans(600), loans(300, seed=1)


def at_threshold(model, threshold=0.1):
    return FixedThresholdClassifier(model, threshold=threshold, pos_label="bad")


def expected_cost(p_bad, threshold=0.1):
    return np.minimum(threshold * (1 - p_bad), (1 - threshold) * p_bad)


@cache
def explainer_of(name, error_costs="auto"):
    """It is shared: change only a copy."""
    model = quick_classifier(n_steps=400) if name == "network" else LogisticRegression()
    frozen = FrozenEstimator(at_threshold(model).fit(X, Y))
    return quick_explainer(frozen, n_steps=200, error_costs=error_costs).fit(X, Y)
