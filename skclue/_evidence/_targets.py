"""Check targets: no column may leak them, and a model must predict on their scale."""

import numpy as np
import pandas as pd
from scipy import optimize, stats

from .._table import Table, Target, listing
from .._typing import Array
from ._clusters import compare_rows

# Sorted by such a column, neighbours' targets differ this much, on a scale from the
# least possible to that of chance. Of classes, the share; of numbers, squared ranks.
_MAX_FOR_CLASSES, _MAX_FOR_NUMBERS = 0.02, 0.001
_MIN_ROWS, _MAX_ROWS = 30, 5000
# So many rows must differ from the commonest target.
_MIN_OTHERS = 10

_MIN_ROWS_FOR_SCALE, _STANDARD_ERRORS = 20, 4


def suspected_leaks(table: Table, target: Target) -> list[int]:
    """Return the positions of the columns that alone all but fix the target."""
    originals = np.flatnonzero(compare_rows(table, target.values).is_original)
    # Rows with equal cells must not stay in an order that the target has set.
    rows = np.random.default_rng(0).permutation(originals)[:_MAX_ROWS]
    _, codes, counts = np.unique(
        target.values[rows], return_inverse=True, return_counts=True
    )
    if len(rows) < _MIN_ROWS or len(rows) - counts.max() < _MIN_OTHERS:
        return []
    is_classes = target.is_labels or len(counts) == 2
    ranks = (counts.cumsum() - counts / 2)[codes]

    def roughness(order: Array) -> float:
        steps = np.diff(ranks[order])
        return float(np.mean(steps != 0 if is_classes else steps**2))

    least, chance = roughness(ranks.argsort()), roughness(np.arange(len(rows)))
    share = _MAX_FOR_CLASSES if is_classes else _MAX_FOR_NUMBERS
    return [
        j
        for j in range(table.n_columns)
        if roughness(_order(table.cells(j)[rows])) < least + share * (chance - least)
    ]


def _order(cells: Array) -> Array:
    """Sort numbers and dates by size, and bring the rows of each category together."""
    column = pd.Series(cells).infer_objects()
    if column.dtype.kind not in "biufmM":
        column = pd.Series(column.map(repr).factorize()[0])
    return column.sort_values(kind="stable").index.to_numpy()


def check_numbers(name: str, predicted: Array, y: Array) -> None:
    """Raise if predictions lose to a constant, and are shifted, shrunk or stretched.

    A merely bad model passes: its errors are what the guarantees are there to show.
    """
    if len(y) < _MIN_ROWS_FOR_SCALE or not np.ptp(y):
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
    if len(truth) < _MIN_ROWS_FOR_SCALE:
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
