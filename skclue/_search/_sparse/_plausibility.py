"""Tell whether a changed row still looks like data.

A few cells moved on their own soon leave the data, where a network's confidence means
nothing. There are two tests. The generator's energy knows the fine structure, and
the distance to training rows holds even where the generator extrapolates badly.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from ._exemplars import Exemplars
from ._generator import SinglePrecisionGenerator
from ._settings import SparseSettings


class _Baseline(NamedTuple):
    """The rows themselves, and how plausible they are."""

    rows: Tensor
    own_exemplars: Tensor
    neighbour_distance: Tensor
    energy: Tensor


@dataclass(frozen=True)
class Plausibility:
    """Compares candidates with the rows that they stand for."""

    generator: SinglePrecisionGenerator
    exemplars: Exemplars
    settings: SparseSettings
    radius: float | None
    own: _Baseline

    @classmethod
    def of(
        cls,
        rows: Tensor,
        own_exemplars: Tensor,
        generator: SinglePrecisionGenerator,
        exemplars: Exemplars,
        settings: SparseSettings,
        radius: float | None,
    ) -> Self:
        neighbour_distance = exemplars.neighbour_distance(rows, own_exemplars)
        own = _Baseline(rows, own_exemplars, neighbour_distance, generator.energy(rows))
        return cls(generator, exemplars, settings, radius, own)

    def __getitem__(self, index: Tensor) -> Self:
        return replace(self, own=_Baseline(*(tensor[index] for tensor in self.own)))

    def assess(self, candidates: Tensor) -> tuple[Tensor, Tensor]:
        """Return a penalty, negative for a likelier row, and a mask of the admitted."""
        own = self.own
        distance = self.exemplars.neighbour_distance(candidates, own.own_exemplars)
        further = (distance / own.neighbour_distance).log()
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

        allowance = own.neighbour_distance.maximum(
            self.exemplars.usual_neighbour_distance
        )
        admitted = distance <= self.settings.max_distance_ratio * allowance
        if self.radius is not None:
            moves = self.generator.encode(candidates) - self.generator.encode(own.rows)
            admitted &= moves.norm(dim=-1) <= self.radius
        return penalty, admitted
