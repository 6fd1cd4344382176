"""A table with a tie of every kind, and those rules stated by hand."""

import numpy as np
import pandas as pd

SEGMENTS = ["segment_a", "segment_b", "segment_c"]
FEES = {"Basic": 5, "Plus": 12, "Pro": 30}


def orders(n_rows=800, seed=0):
    """The noise of the target grows with the total, the returns and the support."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "price": rng.uniform(5, 80, n_rows).round(2),
            "quantity": rng.integers(1, 40, n_rows),
            "goods": rng.integers(0, 300, n_rows),
            "postage": rng.integers(0, 100, n_rows),
            "plan": rng.choice(list(FEES), n_rows),
            "online": rng.choice(["no", "fibre", "cable"], n_rows),
            "term": rng.choice([12, 24, 36], n_rows),
            "hours": rng.integers(0, 160, n_rows) / 4,
        }
    )
    X["total"] = (X["price"] * X["quantity"]).round(2)
    X["cost"] = X["goods"] + X["postage"]
    X["returned"] = rng.binomial(X["quantity"], rng.random(n_rows))
    X["fee"] = X["plan"].map(FEES)
    X["support"] = np.where(
        X["online"] == "no", "offline", rng.choice(["no", "yes"], n_rows)
    )
    X[SEGMENTS] = np.eye(3, dtype=int)[rng.choice(3, n_rows, p=[0.5, 0.3, 0.2])]
    noise = 0.1 + X["total"] / 2000 + X["cost"] / 400 + X["returned"] / 40
    noise += (X["support"] == "yes") + X["segment_b"] + X["fee"] / 40
    return X, rng.normal(0, noise)


def kept(X):
    """Return a mask with a column per rule."""
    return pd.DataFrame(
        {
            "product": (X["price"] * X["quantity"] - X["total"]).abs() < 0.0051,
            "sum": X["goods"] + X["postage"] == X["cost"],
            "ordering": X["returned"] <= X["quantity"],
            "lookup": X["plan"].map(FEES) == X["fee"],
            "exclusion": (X["online"] == "no") == (X["support"] == "offline"),
            "dummies": X[SEGMENTS].sum(axis=1) == 1,
            "cents": X[["price", "total"]].pipe(lambda c: c == c.round(2)).all(axis=1),
            "quarters": X["hours"] % 0.25 == 0,
            "terms": X["term"].isin([12, 24, 36]),
        }
    )
