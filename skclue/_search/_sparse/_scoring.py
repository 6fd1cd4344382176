"""The sparse objective, and what a counterfactual must achieve whatever its loss.

With H the uncertainty, and the scale of `Goal`::

    H(candidate) / scale + lambda_0 * distance + implausibility

Candidates are stacked as (candidates, rows, entries).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from .._batch import SearchBatch
from .._objective import Evaluation, Objective
from ._changes import ChangeStrategy
from ._plausibility import Plausibility
from ._settings import Preferences, SparseSettings

# Finite, so that the least bad of the rejected can still be improved on.
_REJECTION = 100.0


class ScoredCandidates(NamedTuple):
    """Candidates, with their losses and whether they are acceptable."""

    candidates: Tensor
    loss: Tensor
    accepted: Tensor

    @property
    def rank(self) -> Tensor:
        """The loss, with the rejected behind all others."""
        return (self.loss + _REJECTION * ~self.accepted).nan_to_num(torch.inf)

    def joined(self, other: "ScoredCandidates") -> "ScoredCandidates":
        return ScoredCandidates(*map(torch.cat, zip(self, other, strict=True)))

    def placed(self, index: Tensor, rows: Tensor) -> "ScoredCandidates":
        """Widen the candidates for ``rows[index]``, with none for the other rows."""
        shape = len(self.loss), len(rows)
        blank = (
            rows.expand(*shape, -1),
            self.loss.new_full(shape, torch.inf),
            self.accepted.new_zeros(shape),
        )
        pairs = zip(blank, self, strict=True)
        return ScoredCandidates(
            *(whole.index_copy(1, index, part) for whole, part in pairs)
        )

    def best(self) -> Tensor:
        """Return each row's best candidate."""
        return self.candidates.take_along_dim(self.rank.argmin(0)[None, :, None], 0)[0]


@dataclass(frozen=True)
class CandidateScorer:
    """Scores candidates for some rows, by one objective."""

    objective: Objective
    batch: SearchBatch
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

    def on(self, objective: Objective) -> Self:
        """Return a scorer of the same rows by the exact objective."""
        start = objective.goal.uncertainty[self.batch.positions]
        return replace(self, objective=objective, start=start)

    @property
    def settings(self) -> SparseSettings:
        return self.strategy.settings

    @property
    def scales(self) -> Tensor:
        return self.objective.goal.scales[self.batch.positions]

    def evaluate(self, candidates: Tensor) -> Evaluation:
        origins = self.batch.positions.repeat(len(candidates))
        evaluation = self.objective.evaluate(candidates.flatten(0, 1), origins)
        return evaluation.reshaped(candidates.shape[:2])

    def slope(self, candidates: Tensor) -> tuple[Evaluation, Tensor]:
        """`evaluate`, and return the gradient of the objective's first term."""
        flat = candidates.flatten(0, 1)
        origins = self.batch.positions.repeat(len(candidates))
        evaluation, gradient = self.objective.with_slopes(flat, origins)(flat)
        gradient = gradient.unflatten(0, candidates.shape[:2]) / self.scales[:, None]
        return evaluation.reshaped(candidates.shape[:2]), gradient

    def __call__(self, candidates: Tensor, evaluation: Evaluation) -> ScoredCandidates:
        sizes = self.batch.sizes(candidates)
        n_changes = (sizes > 0).sum(-1).to(sizes.dtype)
        price = self.preferences.weight * sizes.sum(-1)
        price += self.settings.change_price * n_changes
        implausibility, admitted = self.plausibility.assess(candidates)
        accepted = (
            admitted
            & (evaluation.uncertainty < (1 - self.preferences.min_drop) * self.start)
            & (evaluation.cost < self.start)
            & (evaluation.miss == 0)
            & (n_changes > 0)
            & (n_changes <= self.preferences.max_changes)
        )
        loss = evaluation.cost / self.scales + price + implausibility
        return ScoredCandidates(candidates, loss, accepted)
