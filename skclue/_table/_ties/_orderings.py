"""A number that is never above another, such as accepted and applied."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._typing import Array
from .._schema import Schema
from ._base import MAX_VIOLATED, MIN_ROWS, Draft, Rule, Tie

_N_ROWS_SCREENED = 256
# Two counts are the evidence: rows that independent columns would put in the wrong
# order, and rows close to the boundary. Each must be at least this large, and this many
# times the number of violations.
_MIN_EVIDENCE, _RATIO = 15, 8
# "Close" is within half a standard deviation, where a normal would have fewer rows.
_CLOSE, _MIN_SHARE_CLOSE = 0.5, 0.06


@dataclass(frozen=True)
class Ordering(Tie):
    """The rule that a first column is at most a second. The unchanged one follows."""

    columns: list[int]

    def repair(self, draft: Draft) -> Array:
        (a, b), new, grid = self.columns, draft.new, draft.grid.by_column
        excess = np.fmax(draft.old[:, a] - draft.old[:, b], 0)
        raised = grid[b].at_least(new[:, a] - excess)
        leads = draft.changed(a) | ~draft.movable[:, a]
        draft.move(b, raised, leads & (new[:, a] - new[:, b] > excess))
        lowered = grid[a].at_most(new[:, b] + excess)
        follows = draft.changed(b) | np.isnan(draft.old[:, a])
        draft.move(a, lowered, follows & (new[:, a] - new[:, b] > excess))
        return new[:, a] - new[:, b] > excess

    def rules(self, schema: Schema) -> Iterator[Rule]:
        a, b = (schema.names[j] for j in self.columns)
        yield Rule("ordering", self.columns, f"{a} is at most {b}.")


def find_orderings(values: Array, columns: Array) -> Iterator[Ordering]:
    """Yield the orderings among some columns. The rows must be in a random order."""
    subset = values[:_N_ROWS_SCREENED, columns]
    shuffled = np.roll(subset, 1, axis=0)
    for a, cells in zip(columns.tolist(), subset.T[..., None], strict=True):
        n_violations, by_chance = np.sum(cells > subset, 0), np.sum(cells > shuffled, 0)
        is_likely = (n_violations <= 2 * MAX_VIOLATED * len(subset)) & (
            by_chance > 3 * n_violations
        )
        for b in columns[is_likely].tolist():
            if a != b and _is_ordered(values[:, [a, b]]):
                yield Ordering([a, b])


def _is_ordered(pairs: Array) -> bool:
    a, b = pairs[~np.isnan(pairs).any(axis=1)].T
    if len(a) < MIN_ROWS:
        return False
    n_violations, by_chance = np.sum(a > b), np.sort(b).searchsorted(a).mean()
    # Correlated columns that are far enough apart never cross either. But they thin
    # out on the way, whereas under a rule the rows crowd right up to the limit.
    is_informative = (a <= b) & ((a != 0) | (b != 0))
    margins = (b - a)[is_informative]
    if not margins.any():
        return False
    ratios = margins / (np.abs(a) + np.abs(b))[is_informative]
    margins = margins.clip(max=np.quantile(margins, 0.98))
    n_close = np.sum(
        (margins <= _CLOSE * margins.std()) & (ratios <= _CLOSE * ratios.std())
    )
    return bool(
        min(by_chance, n_close) >= max(_MIN_EVIDENCE, _RATIO * n_violations)
        and n_close >= _MIN_SHARE_CLOSE * len(margins)
        and n_violations <= MAX_VIOLATED * np.sum(a != b)
    )
