"""Tell whether a changed row still looks like data.

A few cells moved on their own soon leave the data, where a network's confidence means
nothing. There are two tests. The generator's energy knows the fine structure, and
the distance to training rows holds even where the generator extrapolates badly.
"""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from ._exemplars import Exemplars
from ._generator import SinglePrecisionGenerator
from ._settings import SparseSettings


@dataclass(frozen=True)
class Plausibility:
    """Compares candidates with the rows that they stand for."""

    generator: SinglePrecisionGenerator
    exemplars: Exemplars
    settings: SparseSettings
    radius: float | None
    rows: Tensor
    #: As from `Exemplars.find_own`.
    own_exemplars: Tensor

    def __getitem__(self, index: Tensor) -> Self:
        return replace(
            self, rows=self.rows[index], own_exemplars=self.own_exemplars[index]
        )

    def assess(self, candidates: Tensor, which: Tensor) -> tuple[Tensor, Tensor]:
        """Judge candidates for the rows at ``which``.

        Returns a penalty, negative for a likelier row, and a mask of the admitted.
        """
        both, prices = torch.cat([self.rows, candidates]), self.settings

        def before_and_after(values: Tensor) -> tuple[Tensor, Tensor]:
            return values[which], values[len(self.rows) :]

        own = torch.cat([self.own_exemplars, self.own_exemplars[which]])
        near, distance = before_and_after(self.exemplars.neighbour_distance(both, own))
        low, energy = before_and_after(self.generator.energy(both))
        further, rise = (distance / near).log(), energy - low
        # An outlier has hundreds of nats to gain, which must not outweigh all else.
        penalty = torch.where(
            rise > 0,
            prices.less_likely_price * rise,
            prices.more_likely_reward * rise.asinh(),
        )
        penalty += torch.where(
            further > 0, prices.further_price * further, prices.nearer_reward * further
        )

        allowance = near.maximum(self.exemplars.usual_neighbour_distance)
        admitted = distance <= prices.max_distance_ratio * allowance
        if self.radius is not None:
            start, code = before_and_after(self.generator.encode(both))
            admitted &= (code - start).norm(dim=-1) <= self.radius
        return penalty, admitted
