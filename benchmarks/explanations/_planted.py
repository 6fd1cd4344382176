"""Real rows with new targets, so that the true uncertainty of any row is known."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import special, stats

from benchmarks.common.data import is_classification, split

MAX_TRAINING_ROWS, MAX_TEST_ROWS, N_DECOYS = 4000, 2000, 8
SMALL = {"n_estimators": 60, "num_leaves": 6, "min_child_samples": 40}
SMALL |= {"n_jobs": 1, "verbose": -1, "random_state": 0}
#: The standard deviations, over the rows, of a formula's log-odds and log-noise.
LOG_ODDS, LOG_NOISE = 2.0, 0.5
#: The share of the rows that a gap takes out of training.
GAP = 0.2
CURVES = [np.tanh, lambda z: z, lambda z: np.sin(1.5 * z), lambda z: z**2 / 2]


class Planted(NamedTuple):
    """Training rows and their new targets, test rows, and the truth."""

    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    #: The kind of uncertainty to explain.
    kind: str
    #: Takes rows, and returns their true uncertainty.
    truth: Any
    #: Takes rows, and returns their true probabilities, or their true means.
    expected: Any = None


def formula(X, rng, *, interacts):
    """Return a standardised function of six columns: curves, or products of pairs."""
    varied = [name for name in X if X[name].value_counts(normalize=True).max() < 0.8]
    names = rng.choice(varied, min(6, len(varied)), replace=False)
    effects = {n: rng.normal(size=X[n].nunique() + 1) for n in names}

    def score(rows, name):
        if X[name].dtype == "category":
            levels = X[name].dropna().unique().tolist()
            return effects[name][pd.Index(levels).get_indexer(rows[name])]
        known = np.sort(X[name].dropna())
        ranks = sum(known.searchsorted(rows[name], side) for side in ("left", "right"))
        ranks = np.where(rows[name].isna(), 0.5, ranks / (2 * len(known)))
        return stats.norm.ppf(ranks.clip(0.02, 0.98))

    def raw(rows):
        z = [score(rows, name) for name in names]
        if interacts:
            pairs = zip(z[::2], z[1::2], strict=False)
            terms = [np.tanh(a) * np.tanh(b) + 0.15 * a for a, b in pairs]
        else:
            terms = [CURVES[k % len(CURVES)](each) for k, each in enumerate(z)]
        return sum(0.8**k * term for k, term in enumerate(terms))

    centre, scale = raw(X).mean(), raw(X).std()
    return lambda rows: (raw(rows) - centre) / scale


def plant(folder, name, family, seed):
    """Give a table decoys, which are shuffled columns, and a truth of some family."""
    rng, data = np.random.default_rng(seed), split(folder, name, seed)
    X, y = data.X_train[:MAX_TRAINING_ROWS], data.y_train[:MAX_TRAINING_ROWS]
    real, both = X.columns, pd.concat([X, data.X_test[:MAX_TEST_ROWS]])
    for k, copied in enumerate(rng.choice(real[X.nunique() > 2], N_DECOYS)):
        both[f"decoy_{k}"] = both[copied].array[rng.permutation(len(both))]
    both = both.rename(columns=lambda n: n.replace(" ", "_")).reset_index(drop=True)
    real, (X, X_test) = both.columns[: len(real)], (both[: len(X)], both[len(X) :])
    shape = formula(X[real], rng, interacts=family == "interactions")

    if is_classification(y):
        trees = LGBMClassifier(**SMALL).fit(X[real], y)

        def proba(rows):
            if family == "trees":
                return trees.predict_proba(rows[real])
            return special.expit(np.outer(LOG_ODDS * shape(rows), [-1, 1]))

        y = (proba(X).cumsum(axis=1) < rng.random((len(X), 1))).sum(axis=1)
        return Planted(
            X,
            y,
            X_test,
            "total",
            lambda rows: stats.entropy(proba(rows), axis=1),
            proba,
        )

    trees = LGBMRegressor(**SMALL).fit(X[real], y)
    mean = trees.predict(X[real])
    errors = np.abs(y - mean)
    sizes = LGBMRegressor(objective="gamma", **SMALL).fit(X[real], errors + 1e-9)
    level = np.sqrt(np.mean(errors**2))

    def noise(rows):
        if family == "trees":
            return np.sqrt(np.pi / 2) * sizes.predict(rows[real])
        is_flat = family in {"flat", "gap"}
        return level * np.exp((0 if is_flat else LOG_NOISE) * shape(rows))

    y = rng.normal(mean, noise(X))
    if family != "gap":
        return Planted(
            X, y, X_test, "total", noise, lambda rows: trees.predict(rows[real])
        )

    # Training lacks the top of the number that matters most.
    gains = pd.Series(trees.booster_.feature_importance("gain"), real)
    column = gains[(X[real].nunique() > 20) & (X[real].dtypes != "category")].idxmax()
    edge = X[column].quantile(1 - GAP)
    is_kept = ~(X[column] > edge)
    return Planted(
        X[is_kept],
        y[is_kept],
        X_test[X_test[column] > edge],
        "epistemic",
        lambda rows: (rows[column].to_numpy() - edge).clip(min=0),
    )
