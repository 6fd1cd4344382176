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

    def twins(self, rows: Tensor) -> Tensor:
        """Return the position of the exemplar that each row is, or else -1."""
        distances, nearest = self.squared_distances(rows).min(-1)
        return nearest.where(distances < _SAME, -1)

    def remoteness(self, rows: Tensor, twins: Tensor) -> Tensor:
        """Return the mean distance to the nearest exemplars, leaving out the twins."""
        n_found = min(_N_NEIGHBOURS + 1, len(self.rows))
        squares, found = self.squared_distances(rows).topk(n_found, largest=False)
        squares = squares.masked_fill(found == twins[:, None], torch.inf).sort().values
        nearest = squares[..., : max(1, n_found - 1)]
        return nearest.nan_to_num().clamp_min(_SAME).sqrt().mean(-1)

    @cached_property
    def usual_remoteness(self) -> Tensor:
        """The median among the exemplars themselves."""
        positions = torch.arange(len(self.rows), device=self.rows.device)
        positions = positions[:: max(1, len(positions) // _N_ROWS_FOR_MEDIAN)]
        return self.remoteness(self.rows[positions], positions).median()

    @cached_property
    def _factors(self) -> Tensor:
        ones = torch.ones_like(self.rows[:, :1])
        return torch.cat([-2 * self.rows, self.rows.square(), ones], dim=1).T
