"""A baseline for the benchmarks alone, after NICE (Brughmans, Leyman and Martens).

It copies cells from the nearest confident training row, the best one first, for as long
as that lowers the share of the uncertainty that remains, plus a price on distance.
"""

import numpy as np
import pandas as pd
from sklearn.metrics import pairwise_distances_argmin

LAMBDA_0, MAX_COLUMNS = 0.6, 25


def encode(rows, X):
    """Standardise numbers as in ``X``, and spread categories one-hot."""
    numbers = X.select_dtypes("number")
    scaled = (rows[numbers.columns] - numbers.mean()) / numbers.std(ddof=0)
    return pd.get_dummies(rows.assign(**scaled), dtype=float).fillna(0).to_numpy()


def copy_greedily(uncertainty, X, rows, confident_share, lambda_0=LAMBDA_0):
    """Return counterfactuals of ``rows``, given a function of a table to lower.

    The donors are the most certain ``confident_share`` of the training rows ``X``.
    """
    known = uncertainty(X)
    confident = X[known <= np.quantile(known, confident_share)]
    origin = encode(rows, X)
    nearest = pairwise_distances_argmin(origin, encode(confident, X), metric="l1")
    donors = confident.iloc[nearest].set_axis(rows.index)
    start, price = uncertainty(rows), lambda_0 / min(X.shape[1], MAX_COLUMNS)

    def with_cells(copied):
        return rows.mask(copied & rows.notna() & donors.notna(), donors)

    def loss(copied):
        trial = with_cells(copied)
        distance = np.abs(encode(trial, X) - origin).sum(axis=1)
        return uncertainty(trial) / start + price * distance

    copied, best = np.zeros(rows.shape, dtype=bool), np.ones(len(rows))
    singles = np.eye(X.shape[1], dtype=bool)
    while True:
        losses = np.array([loss(copied | single) for single in singles])
        improves = losses.min(axis=0) < best - 1e-9
        if not improves.any():
            return with_cells(copied)
        copied[improves] |= singles[losses.argmin(axis=0)[improves]]
        best = np.minimum(best, losses.min(axis=0))
