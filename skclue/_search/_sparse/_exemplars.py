"""Training rows, as places to start from and as a measure of what is plausible."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from ..._typing import State

_N_NEIGHBOURS = 5
_N_ROWS_FOR_MEDIAN = 128
# A squared distance below this is rounding error.
_SAME = 1e-9


@dataclass(frozen=True)
class Exemplars:
    """Complete encoded rows, with the model's uncertainty and locations."""

    rows: Tensor
    uncertainty: Tensor
    locations: Tensor

    @classmethod
    def from_state(cls, state: State, kind: str, device: torch.device) -> Self:
        names = "rows", kind, "locations"
        return cls(*(torch.tensor(state[name], device=device) for name in names))

    def squared_distances(self, rows: Tensor) -> Tensor:
        """Measure from each row to each exemplar, over the row's known entries."""
        known = rows.nan_to_num()
        own = known.square().sum(-1, keepdim=True)
        return torch.cat([known, ~rows.isnan(), own], dim=-1) @ self._factors

    @cached_property
    def usual_remoteness(self) -> Tensor:
        """The median among the exemplars themselves."""
        some = self.rows[:: max(1, len(self.rows) // _N_ROWS_FOR_MEDIAN)]
        squares = self.squared_distances(some)
        return remoteness(squares.masked_fill(twins(squares), torch.inf)).median()

    @cached_property
    def _factors(self) -> Tensor:
        ones = torch.ones_like(self.rows[:, :1])
        return torch.cat([-2 * self.rows, self.rows.square(), ones], dim=1).T


def twins(squares: Tensor) -> Tensor:
    """Mark the exemplar that each row is, if any, which must not count as near it."""
    least, nearest = squares.min(-1, keepdim=True)
    return torch.zeros_like(squares, dtype=torch.bool).scatter(
        -1, nearest, least < _SAME
    )


def remoteness(squares: Tensor) -> Tensor:
    """Return the mean distance to the nearest exemplars, given all squared ones."""
    n_nearest = max(1, min(_N_NEIGHBOURS, squares.shape[-1] - 1))
    nearest = squares.topk(n_nearest, largest=False).values.double()
    return nearest.nan_to_num().clamp_min(_SAME).sqrt().mean(-1)
