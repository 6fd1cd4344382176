"""Tell whether a changed row still looks like data.

A few cells moved on their own soon leave the data, where a network's confidence means
nothing. There are two witnesses. The generator's energy knows the fine structure, and
the distance to training rows holds even where the generator extrapolates badly.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .._interfaces import Generator
from ._exemplars import Exemplars

# Times the row's own remoteness, or the usual one if that is greater.
_MOST_REMOTE = 1.3


class _Prices(NamedTuple):
    """Per unit of log remoteness, and per nat of energy. Losses outweigh gains."""

    further: float
    nearer: float
    less_likely: float
    more_likely: float


_FOR_TABLES = _Prices(0.5, 0.2, 0.13, 0.05)
# A blank or a thin line is the likeliest image, and would replace every other.
_FOR_IMAGES = _Prices(0.5, 0.0, 0.03, 0.01)


class Plausibility:
    """Compares stand-ins with the rows that they stand for."""

    def __init__(
        self,
        generator: Generator,
        exemplars: Exemplars,
        rows: Tensor,
        radius: float | None,
    ) -> None:
        self.generator, self.exemplars, self.radius = generator, exemplars, radius
        self._twins = exemplars.twins(rows)
        self._remoteness = exemplars.remoteness(rows, self._twins)
        self._energy = generator.energy(rows)
        self._codes = None if radius is None else generator.encode(rows)

    def assess(self, candidates: Tensor) -> tuple[Tensor, Tensor]:
        """Return a penalty, negative for a likelier row, and a mask of the admitted."""
        remoteness = self.exemplars.remoteness(candidates, self._twins)
        further = (remoteness / self._remoteness).log()
        rise = self.generator.energy(candidates) - self._energy
        prices = _FOR_IMAGES if self.generator.layout.image_shape else _FOR_TABLES
        # An outlier has hundreds of nats to gain, which must not outweigh all else.
        penalty = torch.where(
            rise > 0, prices.less_likely * rise, prices.more_likely * rise.asinh()
        )
        penalty += torch.where(
            further > 0, prices.further * further, prices.nearer * further
        )

        allowance = self._remoteness.maximum(self.exemplars.usual_remoteness)
        admitted = remoteness <= _MOST_REMOTE * allowance
        if self._codes is not None and self.radius is not None:
            moves = self.generator.encode(candidates) - self._codes
            admitted &= moves.norm(dim=-1) <= self.radius
        return penalty, admitted
