"""The sparse objective, and what a counterfactual must achieve whatever its loss.

With H the uncertainty, and the scale of `Aim`::

    H(candidate) / scale + lambda_0 * distance + implausibility

Candidates are stacked as (candidates, rows, entries).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from .._aim import Reading
from .._interfaces import Surface
from .._query import Query
from ._plausibility import Plausibility

# Per change. It settles near ties; `prune` is what removes the changes that do not pay.
_PRICE = 0.003
# Finite, so that the least bad of the rejected can still be improved on.
_REJECTION = 100.0


@dataclass(frozen=True)
class Terms:
    """The user's settings."""

    #: ``lambda_0``, per standard deviation that any one column moves.
    weight: float
    max_changes: int
    min_drop: float
    #: How far the latent code may move, if there is a limit.
    radius: float | None = None


class Verdict(NamedTuple):
    """Candidates, and what the judge made of them."""

    candidates: Tensor
    loss: Tensor
    accepted: Tensor

    @property
    def rank(self) -> Tensor:
        """The loss, with the rejected behind all others."""
        return (self.loss + _REJECTION * ~self.accepted).nan_to_num(torch.inf)

    def joined(self, other: "Verdict") -> "Verdict":
        return Verdict(*map(torch.cat, zip(self, other, strict=True)))

    def placed(self, index: Tensor, rows: Tensor) -> "Verdict":
        """Widen a verdict on ``rows[index]``, with nothing to offer the other rows."""
        shape = len(self.loss), len(rows)
        blank = (
            rows.expand(*shape, -1),
            self.loss.new_full(shape, torch.inf),
            self.accepted.new_zeros(shape),
        )
        pairs = zip(blank, self, strict=True)
        return Verdict(*(whole.index_copy(1, index, part) for whole, part in pairs))

    def best(self) -> Tensor:
        """Return each row's best candidate."""
        return self.candidates.take_along_dim(self.rank.argmin(0)[None, :, None], 0)[0]


@dataclass(frozen=True)
class Judge:
    """Judges candidates for some rows, by one surface."""

    surface: Surface
    query: Query
    terms: Terms
    plausibility: Plausibility
    #: The rows' own uncertainty, on this surface.
    start: Tensor

    def __getitem__(self, index: Tensor) -> Self:
        return replace(
            self,
            query=self.query[index],
            plausibility=self.plausibility[index],
            start=self.start[index],
        )

    def on(self, surface: Surface) -> Self:
        """Return a judge of the same rows by the exact surface."""
        start = surface.aim.uncertainty[self.query.positions]
        return replace(self, surface=surface, start=start)

    @property
    def scales(self) -> Tensor:
        return self.surface.aim.scales[self.query.positions]

    def read(self, candidates: Tensor) -> Reading:
        origins = self.query.positions.repeat(len(candidates))
        reading = self.surface.read(candidates.flatten(0, 1), origins)
        return reading.reshaped(candidates.shape[:2])

    def slope(self, candidates: Tensor) -> tuple[Reading, Tensor]:
        """`read`, and return the gradient of the objective's first term."""
        flat = candidates.flatten(0, 1)
        origins = self.query.positions.repeat(len(candidates))
        reading, gradient = self.surface.around(flat, origins)(flat)
        gradient = gradient.unflatten(0, candidates.shape[:2]) / self.scales[:, None]
        return reading.reshaped(candidates.shape[:2]), gradient

    def __call__(self, candidates: Tensor, reading: Reading) -> Verdict:
        sizes = self.query.sizes(candidates)
        n_changes = (sizes > 0).sum(-1).to(sizes.dtype)
        price = self.terms.weight * sizes.sum(-1)
        if self.query.layout.image_shape is None:
            price += _PRICE * n_changes
        implausibility, admitted = self.plausibility.assess(candidates)
        accepted = (
            admitted
            & (reading.uncertainty < (1 - self.terms.min_drop) * self.start)
            & (reading.cost < self.start)
            & (reading.miss == 0)
            & (n_changes > 0)
            & (n_changes <= self.terms.max_changes)
        )
        loss = reading.cost / self.scales + price + implausibility
        return Verdict(candidates, loss, accepted)
