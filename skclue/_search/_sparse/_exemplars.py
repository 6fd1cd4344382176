"""Training rows, as places to start from and as a measure of what is plausible."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from ..._models import Outputs
from ..._training import chunk_rows, in_single_precision
from ..._typing import State

_N_NEIGHBOURS = 5
_N_ROWS_MEASURED = 128
# A squared distance below this is rounding error.
_SAME, _FAR = 1e-9, 1e12
_N_BUCKETS = 128


@dataclass(frozen=True)
class Exemplars:
    """Complete encoded rows, with the model's outputs for them."""

    rows: Tensor
    outputs: Outputs

    @classmethod
    def from_state(cls, state: State, kind: str, device: torch.device) -> Self:
        rows, uncertainty, raw = (
            torch.tensor(state[name], device=device) for name in ("rows", kind, "raw")
        )
        return cls(rows, Outputs(uncertainty, raw))

    def squared_distances(self, rows: Tensor) -> Tensor:
        """Measure from each row to each exemplar, over the row's known entries."""
        return _squared_distances(rows, self._factors, _gappy(rows))

    def neighbour_distance(self, rows: Tensor, own: Tensor) -> Tensor:
        """Return the mean distance to the nearest exemplars, but for the row's own."""
        gappy = _gappy(rows)
        n_nearest = max(1, min(_N_NEIGHBOURS, len(self.rows) - 1))

        def nearest(flat: Tensor) -> Tensor:
            squares = _squared_distances(flat[:, :-1], self._single_factors, gappy)
            squares.scatter_(1, flat[:, -1:].long(), torch.inf)
            # Two of the nearest seldom share a bucket, and this is far quicker to sort.
            least = squares.unflatten(1, (-1, _N_BUCKETS)).amin(1)
            return least.topk(n_nearest, largest=False).values

        size = chunk_rows(len(self.rows), rows.device)
        chunks = torch.column_stack([rows, own]).split(size)
        squares = torch.cat([in_single_precision(nearest, chunk) for chunk in chunks])
        return squares.nan_to_num().clamp_min(_SAME).sqrt().mean(-1)

    def find_own(self, squares: Tensor) -> Tensor:
        """Return which exemplar each row is a copy of, or a position past the last."""
        least, nearest = squares.min(-1)
        return nearest.where(least < _SAME, len(self.rows))

    @cached_property
    def usual_neighbour_distance(self) -> Tensor:
        """The upper quartile among the exemplars themselves."""
        positions = torch.arange(len(self.rows), device=self.rows.device)
        positions = positions[:: max(1, len(positions) // _N_ROWS_MEASURED)]
        return self.neighbour_distance(self.rows[positions], positions).quantile(0.75)

    @cached_property
    def _factors(self) -> Tensor:
        lengths = self.rows.square().sum(1, keepdim=True)
        return torch.cat([-2 * self.rows, torch.ones_like(lengths), lengths], dim=1).T

    @cached_property
    def _single_factors(self) -> Tensor:
        """The same, with at least one more, far from all, to fill the buckets."""
        far = self._factors.new_zeros(len(self._factors), 1)
        far[-1] = _FAR
        n_more = _N_BUCKETS - len(self.rows) % _N_BUCKETS
        return torch.cat([self._factors, far.expand(-1, n_more)], dim=1).float()


def _gappy(rows: Tensor) -> Tensor:
    return rows.isnan().any(0).nonzero()[:, 0]


def _squared_distances(rows: Tensor, factors: Tensor, gappy: Tensor) -> Tensor:
    known = rows.nan_to_num()
    lengths = known.square().sum(1, keepdim=True)
    squares = torch.cat([known, lengths, torch.ones_like(lengths)], dim=1) @ factors
    if len(gappy):
        # What the missing entries have added, as zeros.
        squares.addmm_(
            rows[:, gappy].isnan().to(rows), factors[gappy].square(), alpha=-0.25
        )
    return squares
