"""What most of a group's rows change together, and what they are like, in words."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._display import Change
from .._table import CategoricalColumn
from .._typing import Array
from .._wording import format_pair, format_range, in_a_list, one_line
from ..explain import Explanation, details_of

_MAX_PHRASES = _MAX_LEVELS = 3
# A trait is meant to hold of the bulk of a group's rows. It says nothing if it holds of
# nearly as many of the training rows.
_BULK, _USUAL = 0.8, 0.7

#: Ways to put something, the best first, with the masks of the rows that they fit.
Wordings = Iterator[tuple[str, Array]]


class Claim(NamedTuple):
    """Phrases that are all true of most rows, or else none."""

    phrases: list[str]
    columns: list[int]
    is_true: Array

    @property
    def n_rows(self) -> int:
        return int(self.is_true.sum()) if self.phrases else 0


def headline(rows: Explanation, changes: list[Change]) -> Claim:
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
