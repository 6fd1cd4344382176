"""Undo the changes that do not pay for themselves."""

import torch
from torch import Tensor

from .._aim import Reading
from .._query import Query
from ._judge import Judge
from ._strokes import number_strokes

# Of the drop, what undoing any one change must give back.
_LEAST_SHARE = 0.05


def prune(judge: Judge, candidates: Tensor) -> tuple[Tensor, Reading]:
    """Undo each row's weakest change until the rest all pay, and read the result."""
    query, candidates = judge.query, candidates.clone()
    reading = judge.surface.read(candidates, query.positions)
    is_settled = torch.zeros_like(query.positions, dtype=torch.bool)
    parts = _number_changes(query, candidates)
    is_made = torch.zeros_like(parts, dtype=torch.bool)
    rows, columns = (parts >= 0).nonzero().T
    is_made[rows, parts[rows, columns]] = True
    while True:
        is_settled |= is_made.sum(1) < 2
        rows, which = (is_made & ~is_settled[:, None]).nonzero().T
        if not len(rows):
            return candidates, reading
        is_undone = (parts[rows] == which[:, None])[:, query.layout.owners]
        undone = query.rows[rows].where(is_undone, candidates[rows])
        without = judge.surface.read(undone, query.positions[rows])

        given_back = candidates.new_full(parts.shape, torch.inf)
        given_back[rows, which] = without.uncertainty - reading.uncertainty[rows]
        least, weakest = given_back.min(1)
        is_settled |= least >= _LEAST_SHARE * (judge.start - reading.uncertainty).abs()
        is_settled |= least.isnan()
        chosen = ~is_settled[rows] & (weakest[rows] == which)
        is_made[rows[chosen], which[chosen]] = False
        for kept, new in zip((candidates, *reading), (undone, *without), strict=True):
            kept[rows[chosen]] = new[chosen]


def _number_changes(query: Query, candidates: Tensor) -> Tensor:
    """Give each column the number of the change that it belongs to, or else -1."""
    changed = query.sizes(candidates) > 0
    if query.layout.image_shape is not None:
        return number_strokes(changed, query.layout.image_shape)
    return (changed.cumsum(1) - 1).where(changed, -1)
