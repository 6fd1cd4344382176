"""Columns of 0 and 1 that together stand for one category."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from ..._typing import Array
from .._columns import CategoricalColumn
from .._names import listing
from .._schema import Schema
from ._interface import MAX_VIOLATED, Draft, Rule, Tie

# The overlap, in rows, that independence must predict for its absence to count. The
# logarithm of the number of pairs is added, for multiple testing.
_MIN_EVIDENCE = 9


@dataclass(frozen=True)
class Dummies(Tie):
    """A one-hot group of columns: setting one to 1 sets the others to 0."""

    #: The columns' positions, with the one that is most often 1 first.
    columns: list[int]
    #: Whether one of them is always 1, since no level was dropped.
    is_complete: bool

    def repair(self, draft: Draft) -> None:
        at = self.columns
        rows = np.flatnonzero(self.concerns(draft))[:, None]
        cells, movable = draft.new[rows, at], draft.movable[rows, at]
        is_fixed = ~movable & ~np.isnan(cells)
        # The 1 goes to an immovable 1, or else to a new 1, or else to the old 1.
        priority = (cells == 1) * (1 + draft.changed(at)[rows[:, 0]] + 2 * is_fixed)
        priority = np.where(~movable & (cells != 1), -1, priority)
        wanted = np.arange(len(at)) == priority.argmax(axis=1, keepdims=True)
        draft.new[rows, at] = np.where(movable, wanted, cells)

    def violations(self, draft: Draft) -> Array:
        return draft.cells(self.concerns(draft), self.columns)

    def mark_followers(self, values: Array, followers: Array) -> None:
        is_on = values[:, self.columns] == 1
        is_alone = is_on.sum(axis=1, keepdims=True) == 1
        followers[:, self.columns] |= is_on & is_alone & self.is_complete

    def causes(self) -> Iterator[tuple[int, int, float]]:
        if self.is_complete:
            yield from ((a, b, 1.0) for a, b in permutations(self.columns, 2))

    def rules(self, schema: Schema) -> Iterator[Rule]:
        columns = sorted(self.columns)
        names = listing([schema.names[j] for j in columns], limit=8)
        amount = "Exactly" if self.is_complete else "At most"
        yield Rule("dummies", columns, f"{amount} one of {names} is 1.")

    def concerns(self, draft: Draft) -> Array:
        cells = draft.new[:, self.columns]
        is_wrong = np.sum(cells == 1, axis=1) > 1
        if self.is_complete:
            is_wrong |= np.all(cells == 0, axis=1)
        return is_wrong & draft.changed(self.columns).any(axis=1)


def find_dummies(schema: Schema, values: Array) -> Iterator[Dummies]:
    """Yield groups in which each column is 1 only where all the commoner ones are 0."""
    is_flag = np.all((values == 0) | (values == 1) | np.isnan(values), axis=0)
    for j, column in enumerate(schema.columns):
        if isinstance(column, CategoricalColumn):
            is_flag[j] = column.levels == [0, 1]
    is_on = values == 1
    counts = is_on.sum(axis=0)
    remaining = [j for j in np.argsort(-counts, kind="stable").tolist() if is_flag[j]]
    remaining = [j for j in remaining if counts[j] and not schema.constant[j]]
    min_overlap = _MIN_EVIDENCE + 2 * math.log(len(remaining) or 1)
    while remaining:
        group, covered = [remaining[0]], is_on[:, remaining[0]]
        is_significant = [True]
        for j in remaining[1:]:
            expected_overlap = counts[j] * covered.mean()
            if np.sum(is_on[:, j] & covered) <= 2 * MAX_VIOLATED * expected_overlap + (
                expected_overlap > min_overlap / 2
            ):
                group.append(j)
                is_significant.append(expected_overlap >= min_overlap)
                covered = covered | is_on[:, j]
        is_empty = np.all(values[:, group] == 0, axis=1)
        # All-zero rows this rare are errors: a dropped level is seldom so rare, and
        # would then be rarer than the other levels.
        is_complete = is_empty.mean() <= MAX_VIOLATED / 2
        if not is_complete:
            group = [
                j
                for j, significant in zip(group, is_significant, strict=True)
                if significant
            ]
        if sum(is_significant) > 1:
            yield Dummies(group, bool(is_complete))
        remaining = [
            j for j in remaining[1:] if j not in group or sum(is_significant) < 2
        ]
