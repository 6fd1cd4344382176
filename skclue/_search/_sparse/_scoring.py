"""The sparse objective, and what a counterfactual must achieve whatever its loss.

With H the uncertainty, and the scale of `Goal`::

    H(candidate) / scale + lambda_0 * distance + implausibility

Candidates are leads, as `TieKeeper` takes them, stacked as (candidates, rows, entries).
All that is measured is measured with their followers.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from .._batch import SearchBatch
from .._following import TieKeeper
from .._objective import Evaluation, Objective
from ._changes import ChangeStrategy
from ._plausibility import Plausibility
from ._settings import Preferences, SparseSettings

# Finite, so that the least bad of the rejected can still be improved on.
_REJECTION = 100.0
# One candidate's loss may differ by a hundredth of this from batch to batch.
SAME_LOSS = 1e-5


def ordered(losses: Tensor) -> Tensor:
    """Sort along the first axis, where of two that are the same the first wins."""
    handicaps = SAME_LOSS * torch.ones_like(losses).cumsum(0)
    return (losses + handicaps).argsort(dim=0, stable=True)


class Trial(NamedTuple):
    """Candidates, the rows that they lead to, and whether those could exist."""

    leads: Tensor
    rows: Tensor
    is_possible: Tensor


class ScoredCandidates(NamedTuple):
    """The fields of a `Trial`, with how each candidate fares and whether it will do."""

    leads: Tensor
    rows: Tensor
    is_possible: Tensor
    uncertainty: Tensor
    loss: Tensor
    accepted: Tensor

    @property
    def rank(self) -> Tensor:
        """The loss, with the rejected behind all others."""
        return (self.loss + _REJECTION * ~self.accepted).nan_to_num(torch.inf)

    def joined(self, other: "ScoredCandidates") -> "ScoredCandidates":
        return ScoredCandidates(*map(torch.cat, zip(self, other, strict=True)))

    def take(self, *index: Tensor | slice | int) -> "ScoredCandidates":
        """Index the candidates and the rows."""
        return ScoredCandidates(*(tensor[index] for tensor in self))

    def best(self) -> "ScoredCandidates":
        """Keep each row's best candidate, without the first axis."""
        chosen = ordered(self.rank)[0]
        return self.take(chosen, torch.arange(len(chosen), device=chosen.device))


@dataclass(frozen=True)
class CandidateScorer:
    """Scores candidates for some rows, by one objective."""

    objective: Objective
    batch: SearchBatch
    keeper: TieKeeper
    preferences: Preferences
    strategy: ChangeStrategy
    plausibility: Plausibility
    #: The rows' own uncertainty, on this objective.
    start: Tensor

    def __getitem__(self, index: Tensor) -> Self:
        return replace(
            self,
            batch=self.batch[index],
            plausibility=self.plausibility[index],
            start=self.start[index],
        )

    @property
    def settings(self) -> SparseSettings:
        return self.strategy.settings

    @property
    def scales(self) -> Tensor:
        return self.objective.goal.scales[self.batch.positions]

    def trial(self, candidates: Tensor) -> Trial:
        """Move the cells that must follow the leads."""
        batch = self.batch
        followed = self.keeper.follow(
            batch.layout, batch.rows, batch.positions, candidates
        )
        return Trial(candidates, *followed)

    def evaluate(self, rows: Tensor) -> Evaluation:
        row_ids = self.batch.positions.repeat(len(rows))
        evaluation = self.objective.evaluate(rows.flatten(0, 1), row_ids)
        return evaluation.reshaped(rows.shape[:2])

    def slope(self, rows: Tensor) -> tuple[Evaluation, Tensor]:
        """`evaluate`, and return the gradient of the objective's first term."""
        flat = rows.flatten(0, 1)
        row_ids = self.batch.positions.repeat(len(rows))
        evaluation, gradient = self.objective.with_slopes(flat, row_ids)(flat)
        gradient = gradient.unflatten(0, rows.shape[:2]) / self.scales[:, None]
        return evaluation.reshaped(rows.shape[:2]), gradient

    def __call__(self, trial: Trial, evaluation: Evaluation) -> ScoredCandidates:
        sizes = self.batch.sizes(trial.rows)
        is_changed = sizes > 0
        n_leads = (is_changed & (self.batch.sizes(trial.leads) > 0)).sum(-1)
        loss = evaluation.cost / self.scales + self.preferences.weight * sizes.sum(-1)
        loss += self.settings.change_price * n_leads.double()
        is_few = is_changed.sum(-1) <= self.preferences.max_changes
        accepted = (
            trial.is_possible & (n_leads > 0) & is_few & self.meets_goal(evaluation)
        )
        # Plausibility takes the most time, so only those that could win are assessed.
        at = accepted.nonzero(as_tuple=True)
        penalty, accepted[at] = self.plausibility.assess(trial.rows[at], at[-1])
        loss[at] += penalty
        return ScoredCandidates(*trial, evaluation.uncertainty, loss, accepted)

    def meets_goal(self, evaluation: Evaluation) -> Tensor:
        """Mark the candidates whose uncertainty and prediction will do."""
        return (
            (evaluation.uncertainty < (1 - self.preferences.min_drop) * self.start)
            & (evaluation.cost < self.start)
            & (evaluation.shortfall == 0)
        )
