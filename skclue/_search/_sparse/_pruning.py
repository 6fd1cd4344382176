"""Undo the changes that do not pay for themselves."""

import torch
from torch import Tensor

from .._objective import Evaluation
from ._scoring import CandidateScorer, Trial


def prune(scorer: CandidateScorer, leads: Tensor) -> tuple[Trial, Evaluation, Tensor]:
    """Undo each row's weakest change until the rest all pay.

    Also returns the rows' own uncertainty. If every change pays, all this takes one
    call of the model.
    """
    batch, n_rows = scorer.batch, len(leads)
    everyone = torch.arange(n_rows, device=leads.device)
    parts = scorer.strategy.number(batch.sizes(leads) > 0)
    numbers = torch.arange(parts.shape[1], device=parts.device)
    #: (rows, changes): those that may yet be undone.
    is_open = numbers <= parts.amax(1, keepdim=True)

    def undo_each(leads: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows, which = (is_open & (is_open.sum(1, keepdim=True) > 1)).nonzero().T
        is_undone = (parts[rows] == which[:, None])[:, batch.layout.owners]
        return batch.rows[rows].where(is_undone, leads[rows]), rows, which

    def ask(leads: Tensor, rows: Tensor) -> list[Tensor]:
        """Return the fields of a `Trial` and of its `Evaluation`."""
        own, positions = batch.rows[rows], batch.positions[rows]
        followed = scorer.keeper.follow(batch.layout, own, positions, leads)
        return [leads, *followed, *scorer.objective.evaluate(followed[0], positions)]

    undone, rows, which = undo_each(leads)
    answers = ask(
        torch.cat([batch.rows, leads, undone]), torch.cat([everyone, everyone, rows])
    )
    own, kept, without = zip(
        *(t.tensor_split([n_rows, 2 * n_rows]) for t in answers), strict=True
    )
    start, (trial, evaluation) = _unpacked(own)[1].uncertainty, _unpacked(kept)
    while len(rows):
        smaller, theirs = _unpacked(without)
        given_back = start.new_full(parts.shape, torch.inf)
        loss = theirs.uncertainty - evaluation.uncertainty[rows]
        given_back[rows, which] = loss.where(smaller.is_possible, torch.inf)
        least, weakest = given_back.min(1)
        is_weak = (
            least < scorer.settings.least_share * (start - evaluation.uncertainty).abs()
        )
        is_open &= is_weak[:, None] & (numbers != weakest[:, None])
        chosen = (is_weak[rows] & (weakest[rows] == which)).nonzero()[:, 0]
        for old, new in zip(kept, without, strict=True):
            old[rows[chosen]] = new[chosen]
        undone, rows, which = undo_each(trial.leads)
        without = tuple(ask(undone, rows)) if len(rows) else without
    return trial, evaluation, start


def _unpacked(fields: tuple[Tensor, ...]) -> tuple[Trial, Evaluation]:
    return Trial(*fields[:3]), Evaluation(*fields[3:])
