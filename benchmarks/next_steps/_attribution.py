"""`attribute`, against exact values, a planted cause and shap."""

import math
import time
from itertools import product

import numpy as np
import pandas as pd
import shap

from skclue import CLUEExplainer
from skclue.datasets import make_uncertain_regression
from skclue.inspection import attribute

N_ENUMERATED, N_ATTRIBUTED, N_RACED, N_BACKGROUND = 6, 100, 3, 100


def enumerate_plainly(explainer, row, background, *, is_capped):
    """Work out a regressor's Shapley values from their definition."""
    masks = np.array(list(product([False, True], repeat=row.shape[1])))
    others = background.iloc[np.tile(np.arange(len(background)), len(masks))]
    own = row.iloc[[0] * len(others)].set_axis(others.index)
    mixed = others.mask(masks.repeat(len(background), axis=0), own)
    parts = explainer.predict_uncertainty(mixed)
    noise, rest = (
        a.reshape(len(masks), -1) for a in (parts.aleatoric, parts.epistemic)
    )
    rest = np.minimum(rest, rest[[0, -1]].max(axis=0)) if is_capped else rest
    worth, n = np.hypot(noise, rest).mean(axis=1), row.shape[1]
    weights = np.array([1 / (n * math.comb(n - 1, k)) for k in range(n)])
    return np.array(
        [(worth[has] - worth[~has]) @ weights[masks[~has].sum(1)] for has in masks.T]
    )


def against_enumeration(fit, options):
    """Yield the worst error in a few rows' columns, as a share of the row's total."""
    for name, seed in product(["insurance", "california"], options.seeds):
        explainer, data = fit(name, seed, seed)
        rows, background = data.X_test[:N_ENUMERATED], data.X_train[:32]
        total = explainer.predict_uncertainty(rows).total[:, None]
        exact = [
            enumerate_plainly(explainer, rows[i : i + 1], background, is_capped=True)
            for i in range(len(rows))
        ]
        figures = {}
        for n_orders in ("auto", 2):
            found = attribute(explainer, rows, background=background, n_orders=n_orders)
            figures[f"{n_orders=}"] = np.max(np.abs(found.values - exact) / total)
        yield name, figures


def planted_cause(fit, options):
    """Yield how often the cause adds most, in the fifth of rows with the most noise."""
    for seed in options.seeds:
        X, y, truth = make_uncertain_regression(2500, random_state=seed)
        explainer = CLUEExplainer(random_state=seed).fit(X[:2000], y[:2000])
        noise = truth.predict_uncertainty(X[2000:]).aleatoric
        rows, figures = X[2000:].iloc[np.argsort(-noise)[:N_ATTRIBUTED]], {}
        for kind in ("total", "aleatoric"):
            leaders = (
                attribute(explainer, rows, of=kind).to_frame().abs().idxmax(axis=1)
            )
            figures[kind] = leaders.isin(truth.aleatoric_causes).mean()
        yield "ranked first", figures


def _time_and_error(run):
    """Return the seconds of a run, and its standard error judging by another."""
    start = time.process_time()
    first, second = run(0), run(1)
    return (time.process_time() - start) / 2, np.sqrt(
        np.mean((first - second) ** 2) / 2
    )


def _race(explainer, rows, background):
    labels = rows.select_dtypes("category")

    def to_codes(X):
        return X.assign(**{c: X[c].cat.codes for c in labels}).to_numpy(float)

    def total(codes):
        X = pd.DataFrame(codes, columns=rows.columns)
        for name, column in labels.items():
            X[name] = pd.Categorical.from_codes(X[name].astype(int), dtype=column.dtype)
        return explainer.predict_uncertainty(X).total

    def theirs(seed):
        peer = shap.PermutationExplainer(total, to_codes(background), seed=seed)
        return peer(to_codes(rows), silent=True).values

    def ours(seed):
        # Each background row has its own orders, so a shuffle gives another sample.
        shuffled = background.sample(frac=1, random_state=seed)
        return attribute(explainer, rows, background=shuffled).values

    # shap compiles on first use.
    shap.PermutationExplainer(total, to_codes(background[:2]))(to_codes(rows[:1]))
    (slow, their_error), (fast, error) = map(_time_and_error, (theirs, ours))
    return {
        "shap's s per row": slow / len(rows),
        "ours": fast / len(rows),
        "shap's error": their_error,
        "our error": error,
        # In both, the squared error falls in proportion to the time.
        "times as fast at the same error": slow * their_error**2 / (fast * error**2),
    }


def against_shap(fit, options):
    """Yield both sides' times and errors, at their defaults on the same rows."""
    for name, seed in product(["credit", "telco"], options.seeds):
        explainer, data = fit(name, seed, seed)
        yield (
            name,
            _race(
                explainer, data.X_test[:N_RACED], data.X_train.dropna()[:N_BACKGROUND]
            ),
        )
