"""Undo the changes that do not pay for themselves."""

import torch
from torch import Tensor

from .._aim import Reading
from ._judge import Judge

# Of the drop, what undoing any one change must give back.
_LEAST_SHARE = 0.05


def prune(judge: Judge, candidates: Tensor) -> tuple[Tensor, Reading]:
    """Undo each row's weakest change until the rest all pay, and read the result."""
    query, candidates = judge.query, candidates.clone()
    reading = judge.surface.read(candidates, query.positions)
    is_settled = torch.zeros_like(query.positions, dtype=torch.bool)
    while True:
        changed = query.sizes(candidates) > 0
        is_settled |= changed.sum(1) < 2
        rows, columns = (changed & ~is_settled[:, None]).nonzero().T
        if not len(rows):
            return candidates, reading
        is_undone = query.layout.owners == columns[:, None]
        undone = query.rows[rows].where(is_undone, candidates[rows])
        without = judge.surface.read(undone, query.positions[rows])

        given_back = candidates.new_full(changed.shape, torch.inf)
        given_back[rows, columns] = without.uncertainty - reading.uncertainty[rows]
        least, weakest = given_back.min(1)
        is_settled |= least >= _LEAST_SHARE * (judge.start - reading.uncertainty).abs()
        is_settled |= least.isnan()
        chosen = ~is_settled[rows] & (weakest[rows] == columns)
        for kept, new in zip((candidates, *reading), (undone, *without), strict=True):
            kept[rows[chosen]] = new[chosen]
