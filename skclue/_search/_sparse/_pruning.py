"""Undo the changes that do not pay for themselves."""

import torch
from torch import Tensor

from .._objective import Evaluation
from ._scoring import CandidateScorer, Trial


def prune(
    scorer: CandidateScorer, trial: Trial, evaluation: Evaluation
) -> tuple[Trial, Evaluation, Tensor]:
    """Undo each row's weakest change until the rest all pay; list the rows pruned."""
    batch = scorer.batch
    trial = Trial(*(tensor.clone() for tensor in trial))
    evaluation = Evaluation(*(tensor.clone() for tensor in evaluation))
    is_settled = torch.zeros_like(batch.positions, dtype=torch.bool)
    is_pruned = is_settled.clone()
    parts = scorer.strategy.number(batch.sizes(trial.leads) > 0)
    numbers = torch.arange(parts.shape[1], device=parts.device)
    is_made = numbers <= parts.amax(1, keepdim=True)
    while True:
        is_settled |= is_made.sum(1) < 2
        rows, which = (is_made & ~is_settled[:, None]).nonzero().T
        if not len(rows):
            break
        is_undone = (parts[rows] == which[:, None])[:, batch.layout.owners]
        own, positions = batch.rows[rows], batch.positions[rows]
        leads = own.where(is_undone, trial.leads[rows])
        undone = Trial(
            leads, *scorer.keeper.follow(batch.layout, own, positions, leads)
        )
        without = scorer.objective.evaluate(undone.rows, positions)

        given_back = own.new_full(parts.shape, torch.inf)
        loss = without.uncertainty - evaluation.uncertainty[rows]
        given_back[rows, which] = loss.where(undone.is_possible, torch.inf)
        least, weakest = given_back.min(1)
        drop = (scorer.start - evaluation.uncertainty).abs()
        is_settled |= ~(least < scorer.settings.least_share * drop)
        chosen = (~is_settled[rows] & (weakest[rows] == which)).nonzero()[:, 0]
        if not len(chosen):
            break
        is_made[rows[chosen], which[chosen]] = False
        is_pruned |= ~is_settled
        for kept, new in zip((*trial, *evaluation), (*undone, *without), strict=True):
            kept[rows[chosen]] = new[chosen]
    return trial, evaluation, is_pruned.nonzero()[:, 0]
