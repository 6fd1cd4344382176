"""What the rows of one group have in common."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import stats

from .._display import Change, GroupFacts
from .._table import CategoricalColumn
from .._typing import Array
from .._wording import format_pair, format_range, in_a_list, one_line
from ..explain import Explanation, details_of

# A change is significant if this share of the group's rows make it.
_MIN_SHARE_OF_ROWS = 1 / 3
_MAX_CHANGES = 6
_RANGE = (0.05, 0.95)
_COMMON_SHARE = 0.05

_MAX_PHRASES = _MAX_LEVELS = 3
# A trait is meant to hold of the bulk of a group's rows. It says nothing if it holds of
# nearly as many of the training rows.
_BULK, _USUAL = 0.8, 0.7

#: Ways to put something, the best first, with the masks of the rows that they fit.
Wordings = Iterator[tuple[str, Array]]


class Extent(NamedTuple):
    """The bulk of a group's cells in one column: a range, or the common categories."""

    low: float
    high: float
    categories: list[Any] | None
    #: The share of the rows whose cell is not known.
    missing: float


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
            float(details_of(rows).drop.sum() / total) if total else 0.0,
            [] if details_of(rows).schema.image_shape else _significant_changes(rows),
            int(positions[np.lexsort([oddness, rows.status != "explained"])[0]]),
        )

    def facts(self, everything: Explanation) -> GroupFacts:
        """Gather what is shown of a group of the rows in ``everything``."""
        rows, details = self.rows, details_of(self.rows)
        before, after = details.before.predictions, details.after.predictions
        moves, likeness = _headline(rows, self.changes), traits(rows, self.changes)
        is_other = _counted(rows) & ~rows.follows
        is_other[:, moves.columns] = False
        has_others = np.mean(is_other[moves.is_true].any(axis=1)) > 0.5
        commonest = details.task.typical(after.prediction)
        return GroupFacts(
            self.label,
            rows.kind,
            details.task,
            details.training_facts["target"]["name"],
            details.schema,
            self.share,
            (details.before.values, details.after.values),
            _mean_uncertainties(rows, slice(None)),
            (details.task.typical(before.prediction), commonest),
            (before.output_matrix.mean(axis=0), after.output_matrix.mean(axis=0)),
            rows.changed.sum(axis=1).mean(),
            self.changes,
            details_of(everything).labels[self.typical],
            headline=moves.phrases,
            n_headline=moves.n_rows,
            headline_uncertainties=_mean_uncertainties(rows, moves.is_true),
            has_other_changes=bool(moves.phrases and has_others),
            traits=likeness.phrases,
            n_traits=likeness.n_rows,
            n_led=0
            if rows.classes is None
            else int(np.sum(after.prediction == commonest)),
            is_owed_to_level=bool(np.mean(details.level_shares > 0.5) > 0.5),
        )

    def extent(self, j: int) -> Extent:
        """Say where the rows lie in column ``j``."""
        details = details_of(self.rows)
        column, values = details.schema.columns[j], details.known_values[:, j]
        missing = float(np.isnan(values).mean())
        if isinstance(column, CategoricalColumn):
            shares = pd.Series(values).value_counts() / len(values)
            common = shares.index[shares >= _COMMON_SHARE].to_numpy()
            return Extent(np.nan, np.nan, column.cells(common).tolist(), missing)
        if missing == 1:
            return Extent(np.nan, np.nan, None, missing)
        low, high = np.nanquantile(values, _RANGE, method="nearest")
        return Extent(float(low), float(high), None, missing)


def _mean_uncertainties(rows: Explanation, among: Array | slice) -> tuple[float, float]:
    """Return the means before and after."""
    sides = details_of(rows).before, details_of(rows).after
    old, new = (float(side.uncertainty(rows.kind)[among].mean()) for side in sides)
    return old, new


def _counted(rows: Explanation) -> Array:
    """Mark the changes that are large enough to matter."""
    details = details_of(rows)
    shifts = details.after.percentiles["value"] - details.before.percentiles["value"]
    return rows.changed & ~(np.abs(shifts) < details.min_shift)


def _significant_changes(rows: Explanation) -> list[Change]:
    """List the changes that many rows make, at least one; large leads come first."""
    details, counted = details_of(rows), _counted(rows)
    lengths = details.schema.sum_by_column(np.abs(rows.delta.mean(axis=0))[None])[0]
    order = np.lexsort([-rows.changed.sum(axis=0), -lengths, ~_leads(rows)])
    common = order[counted.mean(axis=0)[order] >= _MIN_SHARE_OF_ROWS][:_MAX_CHANGES]
    return [_typical_change(rows, j) for j in (common if len(common) else order[:1])]


def _leads(rows: Explanation) -> Array:
    """Mark the columns that mostly change of their own accord."""
    return 2 * rows.follows.sum(axis=0) < rows.changed.sum(axis=0)


def _typical_change(rows: Explanation, j: int) -> Change:
    """Take the medians of a number's commoner direction, or the commonest level."""
    details = details_of(rows)
    column, sides = details.schema.columns[j], (details.before, details.after)
    changed, follows = rows.changed[:, j], not _leads(rows)[j]
    pairs = np.column_stack([side.values[changed, j] for side in sides])
    if isinstance(column, CategoricalColumn):
        most = pairs[:, 1] == stats.mode(pairs[:, 1]).mode
        codes, counts = stats.mode(pairs[most])
        (old, new), frequency = column.cells(codes), most.sum() / len(rows)
        had_old = counts[0] / most.sum()
        return Change(int(j), frequency, old, new, np.nan, np.nan, follows, had_old)
    ranks = np.column_stack([side.percentiles["value"][changed, j] for side in sides])
    rises = pairs[:, 1] > pairs[:, 0]
    most = rises == (rises.mean() > 0.5)
    medians = np.quantile(
        np.hstack([pairs, ranks])[most], 0.5, axis=0, method="nearest"
    )
    old, new, rank, new_rank = medians.tolist()
    return Change(int(j), most.sum() / len(rows), old, new, rank, new_rank, follows)


class Claim(NamedTuple):
    """Phrases that are all true of most rows, or else none."""

    phrases: list[str]
    columns: list[int]
    is_true: Array

    @property
    def n_rows(self) -> int:
        return int(self.is_true.sum()) if self.phrases else 0


def _headline(rows: Explanation, changes: list[Change]) -> Claim:
    """Name the changes that most rows make."""
    return _claim(rows, changes, _moves)


def traits(rows: Explanation, changes: list[Change]) -> Claim:
    """Say what sets most rows apart, in the columns that they change."""
    return _claim(rows, changes, _traits)


def _claim(
    rows: Explanation,
    changes: list[Change],
    describe: Callable[[Explanation, Change], Wordings],
) -> Claim:
    phrases, columns, is_true = list[str](), list[int](), np.ones(len(rows), dtype=bool)
    for change in [c for c in changes if not c.follows] or changes:
        for words, mask in describe(rows, change):
            if np.mean(is_true & mask) > 0.5 and len(phrases) < _MAX_PHRASES:
                phrases.append(words)
                columns.append(change.column)
                is_true &= mask
                break
    return Claim(phrases, columns, is_true)


def _traits(rows: Explanation, change: Change) -> Wordings:
    """Yield where a column's cells lie. A gap or a guess lies nowhere."""
    details, j = details_of(rows), change.column
    column, cells = details.schema.columns[j], details.known_values[:, j]
    # Most rows must share the change, or it is no part of what the group is.
    if np.mean(rows.changed[:, j]) <= 0.5:
        return
    typical = details.training_facts["typical"]
    usual = np.full(1, np.nan) if typical is None else typical[:, j]
    name = one_line(column.name)
    if isinstance(column, CategoricalColumn):
        shares = pd.Series(cells).value_counts().head(_MAX_LEVELS) / len(cells)
        codes = shares.index.to_numpy()[: 1 + np.sum(shares.cumsum() < _BULK)]
        if len(codes) < len(column.levels) and np.isin(usual, codes).mean() < _USUAL:
            levels = [f'"{one_line(level)}"' for level in column.cells(codes)]
            yield f"{name} {in_a_list(levels, 'or')}", np.isin(cells, codes)
        return
    tails = (1 - _BULK) / 2, (1 + _BULK) / 2
    low, high = np.nanquantile(cells, tails, method="nearest").tolist()
    ends = list(dict.fromkeys(format_pair(low, high)))
    if low < high and not (low.is_integer() and high.is_integer()):
        # Outwards, since many rows may share an end.
        step = 10 ** (np.floor(np.log10(high - low)) - 1)
        low, high = np.floor(round(low / step, 6)), np.ceil(round(high / step, 6))
        ends = format_range(low * step, high * step).split(" to ")
    # The rows are counted by the ends as they are shown.
    low, high = (float(ends[k].replace(",", "")) for k in (0, -1))
    if np.mean((low <= usual) & (usual <= high)) < _USUAL:
        words = f"from {' to '.join(ends)}" if low < high else ends[0]
        yield f"{name} {words}", (low <= cells) & (cells <= high)


def _moves(rows: Explanation, change: Change) -> Wordings:
    """Yield ways to put a change, the most exact first."""
    details, j = details_of(rows), change.column
    column, is_changed = details.schema.columns[j], rows.changed[:, j]
    old, new = details.before.values[:, j], details.after.values[:, j]
    name = one_line(column.name)
    if isinstance(column, CategoricalColumn):
        words = f'{name} "{one_line(change.new_value)}"'
        is_new = is_changed & (new == column.levels.index(change.new_value))
        is_old = old == column.levels.index(change.value)
        yield f'{words} in place of "{one_line(change.value)}"', is_new & is_old
        yield words, is_new
    else:
        yield f"higher {name}", new > old
        yield f"lower {name}", new < old
    yield f"a different {name}", is_changed
