"""What the rows of one group have in common."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import stats

from .._table import CategoricalColumn
from .._typing import Array
from ..explain import Explanation

# A change is significant if this share of the group's rows make it.
_MIN_SHARE_OF_ROWS = 1 / 3
_MAX_CHANGES = 6
_RANGE = (0.05, 0.95)
_COMMON_SHARE = 0.05


class Change(NamedTuple):
    """A typical change of one column, among the rows that make one."""

    column: int
    #: The share of the group's rows that do.
    frequency: float
    value: Any
    new_value: Any
    percentile: float
    new_percentile: float


class Extent(NamedTuple):
    """The bulk of a group's cells in one column: a range, or the common categories."""

    low: float
    high: float
    categories: list[Any] | None


@dataclass(frozen=True, eq=False)
class Group:
    """Some explained rows with similar changes."""

    label: int
    #: Among all the summarised rows.
    positions: Array
    rows: Explanation
    #: Of all the summarised rows' uncertainty, what this group's changes remove.
    share: float
    changes: list[Change]
    #: The position, among all the rows, of the one whose change is most typical.
    typical: int

    @classmethod
    def of(cls, label: int, explanation: Explanation, positions: Array) -> Self:
        rows = explanation[positions]
        total = getattr(explanation.uncertainty_before, explanation.kind).sum()
        oddness = np.abs(rows.delta - np.median(rows.delta, axis=0)).sum(axis=1)
        return cls(
            label,
            positions,
            rows,
            float(rows._drop.sum() / total) if total else 0.0,
            [] if rows._schema.image_shape else _significant_changes(rows),
            int(positions[np.lexsort([oddness, ~rows._explained])[0]]),
        )

    def uncertainties(self) -> tuple[float, float]:
        """Return the means before and after."""
        before = getattr(self.rows.uncertainty_before, self.rows.kind).mean()
        return float(before), float(before - self.rows._drop.mean())

    def predictions(self) -> tuple[Any, Any]:
        """Return the mean prediction, or the commonest class, before and after."""
        before, after = self.rows.prediction_before, self.rows.prediction_after
        if self.rows.classes is None:
            return float(before.mean()), float(after.mean())
        return pd.Series(before).mode()[0], pd.Series(after).mode()[0]

    def extent(self, j: int) -> Extent:
        """Say where the rows lie in column ``j``."""
        column, values = self.rows._schema.columns[j], self.rows._before.values[:, j]
        values = values[~np.isnan(values)]
        if isinstance(column, CategoricalColumn):
            shares = pd.Series(values).value_counts(normalize=True)
            common = shares.index[shares >= min(_COMMON_SHARE, shares.max())]
            return Extent(np.nan, np.nan, column.cells(common.to_numpy()).tolist())
        if not len(values):
            return Extent(np.nan, np.nan, None)
        low, high = np.quantile(values, _RANGE, method="nearest")
        return Extent(float(low), float(high), None)


def _significant_changes(rows: Explanation) -> list[Change]:
    """List the changes that many rows make, the largest first; at least one."""
    shifts = np.abs(rows._after.value_percentiles - rows._before.value_percentiles)
    counted = rows.changed & ~(shifts < rows._min_shift)
    lengths = rows._schema.sum_by_column(np.abs(rows.delta.mean(axis=0))[None])[0]
    order = np.lexsort([-rows.changed.sum(axis=0), -lengths])
    common = order[counted.mean(axis=0)[order] >= _MIN_SHARE_OF_ROWS][:_MAX_CHANGES]
    return [_typical_change(rows, j) for j in (common if len(common) else order[:1])]


def _typical_change(rows: Explanation, j: int) -> Change:
    """Take the medians of a number's commoner direction, or the commonest level."""
    column, sides = rows._schema.columns[j], (rows._before, rows._after)
    changed = rows.changed[:, j]
    pairs = np.column_stack([side.values[changed, j] for side in sides])
    if isinstance(column, CategoricalColumn):
        most = pairs[:, 1] == stats.mode(pairs[:, 1]).mode
        old, new = column.cells(stats.mode(pairs[most]).mode)
        return Change(int(j), most.sum() / len(rows), old, new, np.nan, np.nan)
    ranks = np.column_stack([side.value_percentiles[changed, j] for side in sides])
    rises = pairs[:, 1] > pairs[:, 0]
    most = rises == (rises.mean() > 0.5)
    medians = np.quantile(
        np.hstack([pairs, ranks])[most], 0.5, axis=0, method="nearest"
    )
    return Change(int(j), most.sum() / len(rows), *medians.tolist())
