"""What counts as one change: a cell of a table, or a stroke of an image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import avg_pool2d

from ..._table import Layout
from ._settings import (
    IMAGE_SETTINGS,
    TABLE_SETTINGS,
    WHOLE,
    WIDER_SETTINGS,
    SparseSettings,
)


class ChangeStrategy(Protocol):
    """All that the search does differently for tables and for images."""

    @property
    def settings(self) -> SparseSettings:
        """The settings that suit such changes."""

    def mask_stages(self, max_changes: int) -> list[list[int]]:
        """Return how many columns each mask of each stage keeps, from the most."""

    def pool(self, gains: Tensor) -> Tensor:
        """Turn each column's estimated gain into the score by which masks keep it."""

    def number(self, changed: Tensor) -> Tensor:
        """Give the columns of each change one number, from 0, and the others -1."""

    def wider(self) -> "ChangeStrategy | None":
        """Return the strategy for a second attempt, if one is worth its cost."""


@dataclass(frozen=True)
class Cells:
    """Each cell is a change of its own."""

    n_columns: int
    settings: SparseSettings = TABLE_SETTINGS

    def mask_stages(self, max_changes: int) -> list[list[int]]:
        return [
            [int(size) for size in sizes if size < WHOLE or size >= self.n_columns]
            for sizes in self.settings.mask_stages
        ]

    def pool(self, gains: Tensor) -> Tensor:
        return gains

    def number(self, changed: Tensor) -> Tensor:
        return (changed.cumsum(1) - 1).where(changed, -1)

    def wider(self) -> "Cells":
        return Cells(self.n_columns, WIDER_SETTINGS)


@dataclass(frozen=True)
class Strokes:
    """A change is a patch of pixels that touch."""

    shape: Sequence[int]
    settings: SparseSettings = IMAGE_SETTINGS

    def mask_stages(self, max_changes: int) -> list[list[int]]:
        n_pixels, shares = math.prod(self.shape), self.settings.mask_stages
        stages = [[math.ceil(share * n_pixels) for share in some] for some in shares]
        return [*stages, [max_changes]] if max_changes < stages[-1][-1] else stages

    def pool(self, gains: Tensor) -> Tensor:
        """Average each pixel's gain with those around it, and over the channels."""
        images = gains.reshape(-1, *self.shape[:2], math.prod(self.shape[2:]))
        flat = images.mean(-1)[:, None]
        # The pixel's own gain counts for more, which follows thin strokes better.
        smooth = avg_pool2d(flat, 3, stride=1, padding=1) + flat / 9
        return smooth[:, 0, :, :, None].expand_as(images).reshape_as(gains)

    def number(self, changed: Tensor) -> Tensor:
        touching = np.ones([3] * len(self.shape))
        masks = changed.cpu().numpy().reshape(-1, *self.shape)
        labels = np.array([ndimage.label(mask, touching)[0].ravel() for mask in masks])
        return torch.tensor(labels - 1, device=changed.device, dtype=torch.long)

    def wider(self) -> None:
        return None


def strategy_for(layout: Layout) -> ChangeStrategy:
    """Return the strategy that suits a table's rows."""
    if layout.image_shape is None:
        return Cells(layout.n_columns)
    return Strokes(layout.image_shape)
