"""Refuse a model whose output is not on the scale of the targets.

A merely bad model passes: its errors are what the guarantees are there to show.
"""

import numpy as np
from scipy import optimize, stats

from .._table import listing
from .._typing import Array

_MIN_ROWS, _STANDARD_ERRORS = 20, 4


def check_numbers(name: str, predicted: Array, y: Array) -> None:
    """Raise if predictions lose to a constant, and are shifted, shrunk or stretched."""
    if len(y) < _MIN_ROWS or not np.ptp(y):
        return
    errors = y - predicted
    centred = predicted - predicted.mean()
    # Both must lose, as a model of the median may lose on squares, and the reverse.
    sizes, squares = (
        abs(errors) - abs(y - np.median(y)),
        errors**2 - (y - y.mean()) ** 2,
    )
    loses = min(sizes.mean(), squares.mean()) > 0 and any(
        map(_is_positive, [sizes, squares])
    )
    is_shifted = abs(errors.mean()) > errors.std()
    is_shrunk = _is_positive((y - y.mean() - 2 * centred) * centred)
    is_stretched = np.mean((predicted < y.min()) | (y.max() < predicted)) > 1 / 3
    # Of a skewed target, a fraction of the mean may beat the median and yet be too low.
    is_low = _is_positive(squares) and _is_positive(
        abs(errors) - abs(errors - predicted)
    )
    if is_low or (loses and (is_shifted or is_shrunk or is_stretched)):
        raise ValueError(
            f"{name}'s predictions are not on the scale of y: they "
            f"{_describe(predicted)}, where the targets {_describe(y)}, and a constant "
            "would do better. They may be ranking scores, logarithms or short of an "
            "offset, or the columns may be coded otherwise than in training. Pass a "
            "model that predicts y itself from these columns, such as a "
            "TransformedTargetRegressor. If it does, and has only drifted or "
            "underfitted, pass held_out=True."
        )


def check_classes(name: str, proba: Array, truth: Array, classes: Array) -> None:
    """Raise if the probabilities suit the true classes better in another order."""
    is_known = truth >= 0
    proba, truth = proba[is_known], truth[is_known].astype(int)
    if len(truth) < _MIN_ROWS:
        return
    # Ranks within each class's scores, so that no shift in the classes' shares counts.
    ranks = stats.rankdata(proba, axis=0) / (len(truth) + 1) - 0.5
    # Some order fits any rows by chance, so half of them choose it and the rest test.
    tested = np.random.default_rng(0).permutation(len(truth))[::2]
    sums = np.zeros((len(classes), len(classes)))
    np.add.at(sums, np.delete(truth, tested), np.delete(ranks, tested, axis=0))
    _, best = optimize.linear_sum_assignment(sums, maximize=True)
    if _is_positive(ranks[tested, best[truth[tested]]] - ranks[tested, truth[tested]]):
        swapped = np.flatnonzero(best != np.arange(len(best)))
        raise ValueError(
            f"{name}'s probabilities of {listing(classes[best[swapped]])} fit the rows "
            f"where y is {listing(classes[swapped])}, in that order. Code y and the "
            "columns as in training."
        )


def _is_positive(values: Array) -> bool:
    return bool(values.mean() > _STANDARD_ERRORS * values.std() / np.sqrt(len(values)))


def _describe(values: Array) -> str:
    return (
        f"run from {values.min():.3g} to {values.max():.3g} with a mean of "
        f"{values.mean():.3g}"
    )
