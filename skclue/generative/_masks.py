"""Hide cells at random, so that a network meets every pattern of gaps in training."""

import torch
from torch import Tensor

from .._table import Layout


def uniform(rows: Tensor, n_columns: int, generator: torch.Generator) -> Tensor:
    """Draw so many numbers between 0 and 1 for each row."""
    return rows.new_empty(len(rows), n_columns).uniform_(generator=generator)


def random_cells(layout: Layout, shares: Tensor, generator: torch.Generator) -> Tensor:
    """Mark the entries of about this share of each row's cells, (n, 1)."""
    chosen = uniform(shares, layout.n_columns, generator) < shares
    return chosen.index_select(1, layout.owners)
