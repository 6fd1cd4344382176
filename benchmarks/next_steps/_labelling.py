"""`select_for_labelling`, against random rows and margin sampling."""

from itertools import product

import numpy as np
from joblib import Memory
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks.common.artificial_tables import make_network
from benchmarks.common.data import CLASSIFICATIONS, split
from skclue import CLUEExplainer
from skclue.inspection import select_for_labelling

TABLES = ["telco", "adult", "bank", "california", "diamonds", "wine_white"]
SIZES = [150, 500]
MAX_POOL = MAX_TEST = 5000


def fit_first(folder, name, seed, n_rows):
    """Return the default explainer of a split's first rows."""
    data = split(folder, name, seed)
    explainer = CLUEExplainer(make_network(name), random_state=seed)
    return explainer.fit(data.X_train[:n_rows], data.y_train[:n_rows])


def loss_after(folder, name, seed, rows):
    """Return the held-out log loss or RMSE of a network of some training rows."""
    data = split(folder, name, seed)
    model = make_network(name, random_state=seed)
    model.fit(data.X_train.iloc[rows], data.y_train[rows])
    X, y = data.X_test[:MAX_TEST], data.y_test[:MAX_TEST]
    if name in CLASSIFICATIONS:
        return log_loss(y, model.predict_proba(X))
    return root_mean_squared_error(y, model.predict(X))


def labelling(fit, options):
    """Yield the loss after doubling the labels, over that with random rows, less 1."""
    cache = Memory(options.cache, verbose=0).cache
    for n, name, seed in product(SIZES, TABLES, options.seeds):
        explainer = cache(fit_first)(options.data, name, seed, n)
        pool = split(options.data, name, seed).X_train[n : n + MAX_POOL]
        # For two classes, the least margin is the most entropy. A regressor has no
        # margin, and takes the rows with the greatest standard deviation.
        margin = np.argsort(-explainer.predict_uncertainty(pool).total)[:n]
        random, *others = (
            cache(loss_after)(options.data, name, seed, np.append(range(n), n + picked))
            for picked in (
                np.arange(n),
                select_for_labelling(explainer, pool, n),
                margin,
            )
        )
        figures = dict(
            zip(["ours", "margin"], np.divide(others, random) - 1, strict=True)
        )
        yield f"{name}, {n}", figures
        yield f"all, {n}", figures
