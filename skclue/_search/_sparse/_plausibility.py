"""Tell whether a changed row still looks like data.

A few cells moved on their own soon leave the data, where a network's confidence means
nothing. There are two witnesses. The generator's energy knows the fine structure, and
the distance to training rows holds even where the generator extrapolates badly.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from ._exemplars import Exemplars
from ._generator import SingleGenerator
from ._settings import SparseSettings


class _Baseline(NamedTuple):
    """The rows themselves, and how plausible they are."""

    rows: Tensor
    twins: Tensor
    remoteness: Tensor
    energy: Tensor


@dataclass(frozen=True)
class Plausibility:
    """Compares candidates with the rows that they stand for."""

    generator: SingleGenerator
    exemplars: Exemplars
    settings: SparseSettings
    radius: float | None
    own: _Baseline

    @classmethod
    def of(
        cls,
        rows: Tensor,
        twins: Tensor,
        generator: SingleGenerator,
        exemplars: Exemplars,
        settings: SparseSettings,
        radius: float | None,
    ) -> Self:
        remoteness = exemplars.remoteness(rows, twins)
        own = _Baseline(rows, twins, remoteness, generator.energy(rows))
        return cls(generator, exemplars, settings, radius, own)

    def __getitem__(self, index: Tensor) -> Self:
        return replace(self, own=_Baseline(*(tensor[index] for tensor in self.own)))

    def assess(self, candidates: Tensor) -> tuple[Tensor, Tensor]:
        """Return a penalty, negative for a likelier row, and a mask of the admitted."""
        own = self.own
        distance = self.exemplars.remoteness(candidates, own.twins)
        further = (distance / own.remoteness).log()
        rise = self.generator.energy(candidates) - own.energy
        prices = self.settings
        # An outlier has hundreds of nats to gain, which must not outweigh all else.
        penalty = torch.where(
            rise > 0,
            prices.less_likely_price * rise,
            prices.more_likely_reward * rise.asinh(),
        )
        penalty += torch.where(
            further > 0, prices.further_price * further, prices.nearer_reward * further
        )

        allowance = own.remoteness.maximum(self.exemplars.usual_remoteness)
        admitted = distance <= self.settings.most_remote * allowance
        if self.radius is not None:
            moves = self.generator.encode(candidates) - self.generator.encode(own.rows)
            admitted &= moves.norm(dim=-1) <= self.radius
        return penalty, admitted
