"""The rows that a search is given, and how far each entry may move."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from .._table import Layout

# A whole number that is back where it began differs only by rounding error.
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class SearchBatch:
    """Encoded rows. The methods take candidates for them, which may be stacked."""

    layout: Layout
    rows: Tensor
    #: Among all the rows being explained.
    positions: Tensor
    #: The numbers that may move, and the levels that a category may take.
    free: Tensor
    #: The user's limits on numbers.
    low: Tensor
    high: Tensor

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Tensor) -> Self:
        tensors = self.rows, self.positions, self.free, self.low, self.high
        return type(self)(self.layout, *(tensor[index] for tensor in tensors))

    def change(self, candidates: Tensor) -> Tensor:
        """Return the move of each entry."""
        return (candidates - self.rows).nan_to_num()

    def sizes(self, candidates: Tensor) -> Tensor:
        """Return how far each column has moved; a new category counts 2."""
        return self.layout.sum_by_column(self.change(candidates).abs())

    def keeping(self, candidates: Tensor, pattern: Tensor) -> Tensor:
        """Undo the changes in the columns that ``pattern`` has left alone."""
        is_changed = self.sizes(pattern) > 0
        return candidates.where(is_changed[..., self.layout.owners], self.rows)

    def project(self, outputs: Tensor) -> Tensor:
        """Return the permitted rows nearest to some numbers and scores of levels.

        Their gradient is that of `Layout.expectation`: choosing a level, clipping and
        rounding are passed straight through.
        """
        layout = self.layout
        # Of tied levels, the row's own wins, or else the first.
        order = torch.ones_like(self.rows).cumsum(1).where(self.rows != 1, 0)
        handicap = (_TOLERANCE * order).where(self.free, torch.inf)
        valid = layout.nearest_valid(
            outputs.detach() - handicap.where(layout.categorical, 0)
        )
        valid = valid.clamp(self.low, self.high)
        valid = valid.where((valid - self.rows).abs() > _TOLERANCE, self.rows)
        if outputs.requires_grad:
            soft = layout.expectation(outputs)
            valid = valid + (soft - soft.detach())
        return valid.where(self.free, self.rows)
