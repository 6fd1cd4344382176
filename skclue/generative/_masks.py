"""Hide cells at random, so that a network meets every pattern of missing cells."""

import torch
from torch import Tensor

from .._table import Layout


def uniform(rows: Tensor, n_columns: int, generator: torch.Generator) -> Tensor:
    """Draw ``n_columns`` uniform numbers between 0 and 1 for each row."""
    return rows.new_empty(len(rows), n_columns).uniform_(generator=generator)


def random_cells(layout: Layout, shares: Tensor, generator: torch.Generator) -> Tensor:
    """Pick each cell with its row's probability, (n, 1); return a mask of entries."""
    chosen = uniform(shares, layout.n_columns, generator) < shares
    return chosen.index_select(1, layout.owners)
