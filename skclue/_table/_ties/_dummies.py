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
from ._interface import MAX_DIRTY, Draft, Rule, Tie

# Beside the logarithm of the number of pairs: the rows that chance would have overlap.
_MIN_EVIDENCE = 9


@dataclass(frozen=True)
class Dummies(Tie):
    """A new 1 puts out the old one."""

    #: The commonest first.
    columns: list[int]
    #: Whether one of them is always 1, since no level was dropped.
    is_complete: bool

    def repair(self, draft: Draft) -> None:
        at = self.columns
        rows = np.flatnonzero(self.concerns(draft))[:, None]
        cells, movable = draft.new[rows, at], draft.movable[rows, at]
        is_fixed = ~movable & ~np.isnan(cells)
        # The 1 goes to a cell that must keep it, or else has just got it, or has it.
        claims = (cells == 1) * (1 + draft.changed(at)[rows[:, 0]] + 2 * is_fixed)
        claims = np.where(~movable & (cells != 1), -1, claims)
        wanted = np.arange(len(at)) == claims.argmax(axis=1, keepdims=True)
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
    left = [j for j in np.argsort(-counts, kind="stable").tolist() if is_flag[j]]
    left = [j for j in left if counts[j] and not schema.constant[j]]
    evidence = _MIN_EVIDENCE + 2 * math.log(len(left) or 1)
    while left:
        group, covered = [left[0]], is_on[:, left[0]]
        is_sure = [True]
        for j in left[1:]:
            by_chance = counts[j] * covered.mean()
            if np.sum(is_on[:, j] & covered) <= 2 * MAX_DIRTY * by_chance + (
                by_chance > evidence / 2
            ):
                group.append(j)
                is_sure.append(by_chance >= evidence)
                covered = covered | is_on[:, j]
        is_empty = np.all(values[:, group] == 0, axis=1)
        # A dropped level is seldom as rare as dirt is, and then rarer than the rest.
        is_complete = is_empty.mean() <= MAX_DIRTY / 2
        if not is_complete:
            group = [j for j, sure in zip(group, is_sure, strict=True) if sure]
        if sum(is_sure) > 1:
            yield Dummies(group, bool(is_complete))
        left = [j for j in left[1:] if j not in group or sum(is_sure) < 2]
