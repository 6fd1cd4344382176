"""The rows that a search is given, and how far each entry may move."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ..._table import Layout, Schema
from ..._typing import Array
from .._constraints import CellBounds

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

    @classmethod
    def of(
        cls, schema: Schema, values: Array, bounds: CellBounds, layout: Layout
    ) -> Self:
        """Encode some rows and their bounds."""
        rows = schema.encode(values)
        # A category may always stay as it is.
        free = bounds.free[:, schema.owners] & (bounds.allowed | (rows == 1))
        is_number = ~(schema.categorical | schema.constant)[schema.owners]
        with np.errstate(invalid="ignore"):
            low = np.where(is_number, schema.encode(bounds.low), -np.inf)
            high = np.where(is_number, schema.encode(bounds.high), np.inf)
        arrays = rows, np.arange(len(rows)), free, low, high
        return cls(
            layout, *(torch.tensor(a, device=layout.owners.device) for a in arrays)
        )

    def __getitem__(self, index: Tensor) -> Self:
        tensors = self.rows, self.positions, self.free, self.low, self.high
        return type(self)(self.layout, *(tensor[index] for tensor in tensors))

    def change(self, candidates: Tensor) -> Tensor:
        """Return the move of each entry."""
        return (candidates - self.rows).nan_to_num()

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
