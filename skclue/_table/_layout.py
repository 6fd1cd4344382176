"""Operations on encoded rows, as tensors."""

import numpy as np
import torch
from torch import Tensor

from ._columns import NumericColumn
from ._grid import round_to_grid
from ._schema import Schema

_MAX_COLUMNS_FOR_PRODUCT = 64


class Layout:
    """A schema as tensors, so that all columns are handled at once on a device."""

    def __init__(
        self, schema: Schema, device: torch.device, dtype: torch.dtype
    ) -> None:
        low, high, grid_spacing, grid_origin = np.zeros((4, len(schema.owners)))
        for column, span in zip(schema.columns, schema.spans, strict=True):
            if isinstance(column, NumericColumn) and not column.constant:
                anchors = np.array([*column.limits, round(column.centre)], float)
                low[span], high[span], grid_origin[span] = column.encode(anchors)
                grid_spacing[span] = column.whole / column.scale

        def tensor(array: np.ndarray) -> Tensor:
            return torch.tensor(array, device=device, dtype=dtype)

        self.n_columns = len(schema.columns)
        self.owners = torch.tensor(schema.owners, device=device)
        self.width = len(schema.owners)
        #: The mask of one-hot entries.
        self.categorical = torch.tensor(
            schema.categorical[schema.owners], device=device
        )
        #: The mask of entries that never varied in training.
        self.constant = torch.tensor(schema.constant[schema.owners], device=device)
        #: The positions of the numeric entries that varied in training.
        self.numeric_entries = torch.tensor(
            np.flatnonzero(~(schema.categorical | schema.constant)[schema.owners]),
            device=device,
        )
        self.image_shape = schema.image_shape
        is_pixel = (schema.pixels & ~schema.constant)[schema.owners]
        #: The mask of pixels, and the encoding of black and of white.
        self.pixels = torch.tensor(is_pixel, device=device)
        self.black = float(low.min(where=is_pixel, initial=0))
        self.white = float(high.max(where=is_pixel, initial=1e-9))
        #: Whether any column is a number, other than a pixel.
        self.has_measurements = not np.all(schema.categorical | schema.pixels)
        self._share_of_cell = tensor(1 / np.bincount(schema.owners)[schema.owners])
        # Sums over a column's levels are products with this matrix. Scattered
        # additions would be cheaper, but are not reproducible on a GPU.
        groups = np.unique(schema.owners[schema.categorical[schema.owners]])
        self._membership = tensor(schema.owners[:, None] == groups)
        self._groups = torch.tensor(groups, device=device)
        # On a narrow table, one product costs less than picking the numbers out.
        self._column_indicator = None
        if self.n_columns <= _MAX_COLUMNS_FOR_PRODUCT:
            is_counted = (schema.categorical | ~schema.constant)[schema.owners, None]
            columns = np.arange(self.n_columns)
            self._column_indicator = tensor(
                (schema.owners[:, None] == columns) & is_counted
            )
        self._low, self._high = tensor(low), tensor(high)
        self._grid_spacing, self._grid_origin = (
            tensor(grid_spacing),
            tensor(grid_origin),
        )

    @property
    def has_categories(self) -> bool:
        """Whether any entry is one-hot."""
        return self._membership.shape[1] > 0

    def count_known(self, rows: Tensor) -> Tensor:
        """Return the number of cells in each row that are not missing."""
        return (~rows.isnan() * self._share_of_cell).sum(-1)

    def log_softmax(self, scores: Tensor) -> Tensor:
        """Normalise each categorical column's scores; numeric entries become 0."""
        shifted = scores - self._column_maxima(scores)
        normaliser = (shifted.exp() @ self._membership).log() @ self._membership.T
        return shifted - normaliser

    def centre(self, scores: Tensor) -> Tensor:
        """Subtract from each categorical column's scores their mean."""
        means = scores @ self._membership / self._membership.sum(0)
        return scores - means @ self._membership.T

    def expectation(self, outputs: Tensor) -> Tensor:
        """Turn logits into probabilities, and leave the numbers."""
        if not self.has_categories:
            return outputs
        return torch.where(self.categorical, self.log_softmax(outputs).exp(), outputs)

    def confine(self, rows: Tensor) -> Tensor:
        """Clip numbers to the training range, and make categories one-hot by argmax."""
        numbers = rows.clamp(self._low, self._high)
        if not self.has_categories:
            return numbers
        return torch.where(self.categorical, rows == self._column_maxima(rows), numbers)

    def nearest_valid(self, rows: Tensor) -> Tensor:
        """`confine` rows, and round the numbers that must be whole."""
        valid = self.confine(rows)
        rounded = round_to_grid(
            valid, self._grid_origin, self._grid_spacing, torch.round
        )
        return torch.where(self._grid_spacing > 0, rounded, valid)

    def sum_by_column(self, entries: Tensor) -> Tensor:
        """Add up each column's entries."""
        if self._column_indicator is not None:
            return entries @ self._column_indicator
        sums = entries.new_zeros(*entries.shape[:-1], self.n_columns)
        numbers = self.numeric_entries
        sums[..., self.owners[numbers]] = entries[..., numbers]
        sums[..., self._groups] = entries @ self._membership
        return sums

    def _column_maxima(self, scores: Tensor) -> Tensor:
        """Give each entry the largest score in its column."""
        owners = self.owners.expand_as(scores)
        maxima = scores.new_full((*scores.shape[:-1], self.n_columns), -torch.inf)
        maxima = maxima.scatter_reduce(-1, owners, scores.detach(), "amax")
        return maxima.gather(-1, owners)
