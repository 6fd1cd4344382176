"""Real tables with models fitted on them, and a judge that no search ever sees."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold, cross_val_predict, train_test_split
from sklearn.neighbors import NearestNeighbors

from benchmarks.common.artificial_tables import make_network
from benchmarks.common.data import load
from skclue import VAEImputer
from skclue.explain._clue import _DECODER_VARIANCE

NAMES = ["boston", "wine_red", "wine_white", "credit"]
N_NEIGHBOURS = 5


class Judge:
    """Boosted trees' entropy, or their estimate of the noise's standard deviation."""

    def __init__(self, X, y, *, is_classification, seed):
        if is_classification:
            self.trees = HistGradientBoostingClassifier(random_state=seed).fit(X, y)
        else:
            trees = HistGradientBoostingRegressor(random_state=seed)
            folds = KFold(shuffle=True, random_state=seed)
            squares = (y - cross_val_predict(trees, X, y, cv=folds)) ** 2
            self.trees = trees.fit(X, squares)

    def __call__(self, X):
        """Return the uncertainty of each row."""
        if hasattr(self.trees, "predict_proba"):
            return stats.entropy(self.trees.predict_proba(X), axis=1)
        return np.sqrt(self.trees.predict(X).clip(min=0))


class Setting(NamedTuple):
    """Training rows, held-out rows, and frozen models of the former."""

    X: pd.DataFrame
    held_out: pd.DataFrame
    network: FrozenEstimator
    #: The default generator of each method.
    generators: dict[str, FrozenEstimator]
    judge: Any


def remoteness(X, held_out, rows):
    """Return the mean distance to the nearest held-out rows, but each one's own.

    Columns are standardised, and categories one-hot.
    """
    numbers = X.select_dtypes("number")

    def encode(table):
        scaled = (table[numbers.columns] - numbers.mean()) / numbers.std()
        return pd.get_dummies(table.assign(**scaled), dtype=float).fillna(0).to_numpy()

    others = held_out.drop_duplicates()
    index = NearestNeighbors(n_neighbors=N_NEIGHBOURS + 1).fit(encode(others))
    distances, found = index.kneighbors(encode(rows))
    own = encode(held_out.loc[rows.index])
    is_own = np.all(encode(others)[found] == own[:, None], axis=2)
    return np.sort(np.where(is_own, np.inf, distances))[:, :N_NEIGHBOURS].mean(1)


def make_setting(folder, name, seed, n_steps):
    """Fit on two thirds of a table."""
    X, held_out, y, _ = train_test_split(
        *load(folder, name), test_size=1 / 3, random_state=seed
    )
    common = {"n_steps": n_steps, "random_state": seed}
    generators = {
        "sparse": VAEImputer(**common),
        "dense": VAEImputer(decoder_variance=_DECODER_VARIANCE, **common),
    }
    return Setting(
        X,
        held_out,
        FrozenEstimator(make_network(name, **common).fit(X, y)),
        {method: FrozenEstimator(g.fit(X)) for method, g in generators.items()},
        Judge(X, y, is_classification=name == "credit", seed=seed),
    )


def most_uncertain(network, X, kind, most):
    """Return the most uncertain fifth of the rows, thinned evenly if need be."""
    order = np.argsort(-getattr(network.predict_uncertainty(X), kind))[: len(X) // 5]
    n_kept = min(most, len(order))
    return X.iloc[order[np.arange(n_kept) * len(order) // n_kept]]
