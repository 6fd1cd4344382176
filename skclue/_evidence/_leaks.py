"""Find columns that give the target away."""

import numpy as np
import pandas as pd

from .._table import Table, Target
from .._typing import Array
from ._clusters import compare_rows

# Sorted by such a column, neighbours' targets differ this much, on a scale from the
# least possible to that of chance. Of classes, the share; of numbers, squared ranks.
_MAX_FOR_CLASSES, _MAX_FOR_NUMBERS = 0.02, 0.001
_MIN_ROWS, _MAX_ROWS = 30, 5000
# So many rows must differ from the commonest target.
_MIN_OTHERS = 10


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
