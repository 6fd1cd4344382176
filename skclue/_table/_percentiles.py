"""Place values within the training distribution."""

import numpy as np

from .._typing import Array

_MAX_REFERENCE_VALUES = 2000
_N_TYPICAL = 8


def reference_values(matrix: Array) -> list[Array]:
    """Sort each column's known values, thinned evenly if there are many."""
    references = []
    for column in matrix.T:
        known = np.sort(column[~np.isnan(column)])
        if len(known) > _MAX_REFERENCE_VALUES:
            middles = (np.arange(_MAX_REFERENCE_VALUES) + 0.5) / _MAX_REFERENCE_VALUES
            known = known[(middles * len(known)).astype(np.intp)]
        references.append(known)
    return references


def percentiles(references: list[Array], matrix: Array) -> Array:
    """Return the percentage of each column's reference values below each value.

    Ties count half. The result is NaN for a missing value or an empty reference.
    """
    counts = [
        known.searchsorted(cells) + known.searchsorted(cells, "right")
        for known, cells in zip(references, matrix.T, strict=True)
    ]
    sizes = [len(known) or np.nan for known in references]
    return np.where(np.isnan(matrix), np.nan, 50 * np.transpose(counts) / sizes)


def typical_values(matrix: Array) -> Array:
    """Return (8, columns) evenly spaced quantiles of the known values, or else NaN."""
    middles = (np.arange(_N_TYPICAL) + 0.5) / _N_TYPICAL
    return np.column_stack(
        [
            known[(middles * len(known)).astype(np.intp)]
            if len(known)
            else middles * np.nan
            for known in reference_values(matrix)
        ]
    )
