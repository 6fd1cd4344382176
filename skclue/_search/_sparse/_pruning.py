"""Undo the changes that do not pay for themselves."""

import torch
from torch import Tensor

from .._objective import Evaluation
from ._scoring import CandidateScorer


def prune(scorer: CandidateScorer, candidates: Tensor) -> tuple[Tensor, Evaluation]:
    """Undo each row's weakest change until the rest all pay, and evaluate that."""
    batch, candidates = scorer.batch, candidates.clone()
    evaluation = scorer.objective.evaluate(candidates, batch.positions)
    is_settled = torch.zeros_like(batch.positions, dtype=torch.bool)
    parts = scorer.strategy.number(batch.sizes(candidates) > 0)
    is_made = torch.zeros_like(parts, dtype=torch.bool)
    rows, columns = (parts >= 0).nonzero().T
    is_made[rows, parts[rows, columns]] = True
    while True:
        is_settled |= is_made.sum(1) < 2
        rows, which = (is_made & ~is_settled[:, None]).nonzero().T
        if not len(rows):
            return candidates, evaluation
        is_undone = (parts[rows] == which[:, None])[:, batch.layout.owners]
        undone = batch.rows[rows].where(is_undone, candidates[rows])
        without = scorer.objective.evaluate(undone, batch.positions[rows])

        given_back = candidates.new_full(parts.shape, torch.inf)
        given_back[rows, which] = without.uncertainty - evaluation.uncertainty[rows]
        least, weakest = given_back.min(1)
        drop = (scorer.start - evaluation.uncertainty).abs()
        is_settled |= least >= scorer.settings.least_share * drop
        is_settled |= least.isnan()
        chosen = ~is_settled[rows] & (weakest[rows] == which)
        is_made[rows[chosen], which[chosen]] = False
        for kept, new in zip(
            (candidates, *evaluation), (undone, *without), strict=True
        ):
            kept[rows[chosen]] = new[chosen]
