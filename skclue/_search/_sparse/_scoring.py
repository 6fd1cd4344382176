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
_SAME = 1e-5


def ordered(losses: Tensor) -> Tensor:
    """Sort along the first axis, where of two that are the same the first wins."""
    handicaps = _SAME * torch.ones_like(losses).cumsum(0)
    return (losses + handicaps).argsort(dim=0, stable=True)


class Trial(NamedTuple):
    """Candidates, the rows that they lead to, and whether those could exist."""

    leads: Tensor
    rows: Tensor
    is_possible: Tensor


class ScoredCandidates(NamedTuple):
    """The fields of a `Trial`, with each candidate's price and loss."""

    leads: Tensor
    rows: Tensor
    #: Whether it is possible, plausible and within the user's limits.
    is_allowed: Tensor
    #: The part of the loss that does not depend on the model.
    price: Tensor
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

    def best(self, most: int = 1) -> "ScoredCandidates":
        """Keep each row's best candidates, but for those that only repeat one."""
        ranks, order = self.rank.sort(dim=0, stable=True)
        repeats = ranks.diff(dim=0, prepend=ranks[:1] - 1) < _SAME
        chosen = order.gather(0, repeats.argsort(dim=0, stable=True)[:most])
        return self.take(chosen, torch.arange(ranks.shape[1], device=ranks.device))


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

    def __call__(
        self, trial: Trial, evaluation: Evaluation | None = None
    ) -> ScoredCandidates:
        if evaluation is None:
            evaluation = self.evaluate(trial.rows)
        sizes = self.batch.sizes(trial.rows)
        is_changed = sizes > 0
        n_leads = (is_changed & (self.batch.sizes(trial.leads) > 0)).sum(-1)
        price = self.preferences.weight * sizes.sum(-1)
        price += self.settings.change_price * n_leads.double()
        implausibility, admitted = self.plausibility.assess(trial.rows)
        is_few = is_changed.sum(-1) <= self.preferences.max_changes
        is_allowed = admitted & trial.is_possible & (n_leads > 0) & is_few
        price += implausibility
        priced = ScoredCandidates(*trial[:2], is_allowed, price, price, is_allowed)
        return self.rescored(priced, evaluation)

    def rescored(
        self, scored: ScoredCandidates, evaluation: Evaluation
    ) -> ScoredCandidates:
        """Score the same candidates by another evaluation."""
        accepted = (
            scored.is_allowed
            & (evaluation.uncertainty < (1 - self.preferences.min_drop) * self.start)
            & (evaluation.cost < self.start)
            & (evaluation.shortfall == 0)
        )
        loss = evaluation.cost / self.scales + scored.price
        return scored._replace(loss=loss, accepted=accepted)
