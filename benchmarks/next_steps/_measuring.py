"""`value_of_measuring`, against fixed orders and a planted gate."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, mean_squared_error

from skclue import CLUEExplainer
from skclue.inspection import value_of_measuring

TABLES = ["telco", "california", "adult"]
N_ROWS, N_BOUGHT, N_GREEDY = 1000, 3, 5


def loss_of(model, X, y, is_hidden):
    """Return the log loss or the squared error, with some cells hidden."""
    if hasattr(model, "classes_"):
        return log_loss(y, model.predict_proba(X.mask(is_hidden)))
    return mean_squared_error(y, model.predict(X.mask(is_hidden)))


def fixed_orders(model, X, y, rng):
    """Yield three rankings of the columns, as merits, learnt on labelled rows."""
    loss, columns = partial(loss_of, model, X, y), np.eye(X.shape[1], dtype=bool)
    # By the harm of hiding just that column, and by the gain from revealing it.
    yield np.array([loss(np.broadcast_to(one, X.shape)) for one in columns])
    is_hidden = rng.random(X.shape) < 0.5
    merits = np.array([-loss(is_hidden & ~one) for one in columns])
    yield merits
    # Greedily, by what each adds when it is asked for after the others so far.
    chosen = np.full(X.shape[1], -np.inf)
    for place in range(N_GREEDY):
        tried = np.where(columns & np.isinf(chosen), -place, chosen)
        losses = [loss(buy(is_hidden, t)) for t in tried]
        chosen[np.where(np.isinf(chosen), losses, np.inf).argmin()] = -place
    yield np.where(np.isinf(chosen), merits - merits.max() - N_GREEDY, chosen)


def buy(is_hidden, merits):
    """Reveal each row's hidden cell of the most merit."""
    merits = np.where(is_hidden, merits, -np.inf)
    is_best = np.arange(is_hidden.shape[1]) == merits.argmax(axis=1)[:, None]
    return is_hidden & ~(is_best & np.isfinite(merits))


def _gaps_closed(explainer, data, rng):
    model, X, y = explainer.estimator_, data.X_test[:N_ROWS], data.y_test[:N_ROWS]
    loss, start = partial(loss_of, model, X, y), rng.random(X.shape) < 0.5
    worst, best = loss(start), loss(start & False)

    def closed(merits_of):
        is_hidden = start
        for _ in range(N_BOUGHT):
            is_hidden = buy(is_hidden, merits_of(is_hidden))
            yield (worst - loss(is_hidden)) / (worst - best)

    orders = fixed_orders(model, data.X_train[:N_ROWS], data.y_train[:N_ROWS], rng)
    return (
        closed(lambda hidden: value_of_measuring(explainer, X.mask(hidden)).to_numpy()),
        # The baseline may choose among its orders on the very rows that are reported.
        max((list(closed(lambda _, m=m: m)) for m in orders), key=sum),
        closed(lambda _: rng.random(X.shape)),
    )


def buying(fit, options):
    """Yield the share of the gap in loss that is closed, with half the cells hidden."""
    for name, seed in product(TABLES, options.seeds):
        curves = _gaps_closed(*fit(name, seed, seed), np.random.default_rng(seed))
        for k, (ours, fixed, random) in enumerate(zip(*curves, strict=True), 1):
            figures = {"ours": ours, "best fixed order": fixed, "random": random}
            yield f"{name}, {k} bought", figures | {"lead": ours - fixed}


def gate(fit, options):
    """Yield how often the right one of two cells is asked for."""
    for seed in options.seeds:
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.normal(size=(3500, 6))).add_prefix("x")
        y = np.where(X["x0"] > 0, X["x1"], X["x2"]) + rng.normal(0, 0.2, len(X))
        explainer = CLUEExplainer(random_state=seed).fit(X[:3000], y[:3000])
        rows = X[3000:].assign(x1=np.nan, x2=np.nan, x3=np.nan)
        asked = value_of_measuring(explainer, rows).idxmax(axis=1)
        yield "right", {"share": np.mean(asked == np.where(rows["x0"] > 0, "x1", "x2"))}
