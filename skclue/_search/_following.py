"""Turn the changes that a search chooses into rows that could exist.

A search proposes *leads*: rows with just the cells that it means to change. Here they
are put on their columns' grids, and other cells follow to keep the ties.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from .._table import Draft, Layout, Ties
from .._typing import Array
from ._constraints import CellBounds

# Of the grid's spacing: a smaller move is single precision's rounding error.
_SAME = 1e-2


class Completed(NamedTuple):
    """The values of completed leads, with two masks of their cells."""

    values: Array
    follows: Array
    #: Those that break a tie all the same, since a follower could not move.
    violations: Array


@dataclass(frozen=True)
class TieKeeper:
    """Completes leads for some rows, within the user's constraints."""

    ties: Ties
    values: Array
    bounds: CellBounds
    #: Takes values and their row_ids, and marks the rows that the user accepts.
    valid: Callable[[Array, Array], Array] | None = None

    @classmethod
    def of(
        cls,
        ties: Ties,
        values: Array,
        bounds: CellBounds,
        valid: Callable[[Array, Array], Array] | None = None,
    ) -> Self:
        """Narrow the bounds to the training range, and to the columns' grids."""
        least, most = ties.limits
        low = np.fmax(ties.grid.at_least(bounds.low), least)
        high = np.fmin(ties.grid.at_most(bounds.high), most)
        narrowed = CellBounds(bounds.free & (low <= high), low, high, bounds.allowed)
        return cls(ties, values, narrowed, valid)

    @cached_property
    def lead_bounds(self) -> CellBounds:
        """The bounds, less what is left to follow."""
        bounds = self.bounds.without(self.ties.followers(self.values))
        allowed = bounds.allowed.copy()
        allowed[:, self.ties.redundant_levels] = False
        return replace(bounds, allowed=allowed)

    def complete(
        self, leads: Array, row_ids: Array, *, gives_up: bool = False
    ) -> Completed:
        """Complete the values of candidates for the rows at ``row_ids``."""
        old, grid = self.values[row_ids], self.ties.grid
        bounds = self.bounds.take(row_ids)
        led = grid.nearest(leads).clip(bounds.low, bounds.high)
        is_led = (leads != old) & (np.abs(led - old) > _SAME * grid.spacing)
        new = np.where(is_led, led, old)
        violations = self.ties.repair(
            Draft(
                old,
                new,
                bounds.free & ~is_led,
                bounds.low,
                bounds.high,
                bounds.allowed,
                self.ties.schema,
                grid,
                row_ids,
                gives_up,
            )
        )
        return Completed(new, (new != old) & ~np.isnan(old) & ~is_led, violations)

    def follow(
        self, layout: Layout, rows: Tensor, positions: Tensor, leads: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`complete` stacked, encoded leads; also mark those that are possible."""
        done, row_ids = self._complete(layout, rows, positions, leads, gives_up=True)
        is_possible = ~done.violations.any(axis=1)
        if self.valid is not None:
            is_possible &= self.valid(done.values, row_ids)
        encoded = leads.new_tensor(self.ties.schema.encode(done.values))
        mask = leads.new_tensor(is_possible, dtype=torch.bool)
        return encoded.view_as(leads), mask.view(leads.shape[:-1])

    def without_obstacles(
        self, layout: Layout, rows: Tensor, positions: Tensor, leads: Tensor
    ) -> Tensor:
        """Undo the leads that other cells cannot follow."""
        if not self.ties.ties:  # `influence` takes the square of the columns.
            return leads
        done, _ = self._complete(layout, rows, positions, leads)
        at_fault = (done.violations @ self.ties.influence > 0)[
            :, self.ties.schema.owners
        ]
        return rows.where(leads.new_tensor(at_fault).view_as(leads) > 0, leads)

    def with_followers(self, gains: Tensor) -> Tensor:
        """Add to each column's gain the gains of the columns that would follow it."""
        if not self.ties.ties:
            return gains
        return gains @ gains.new_tensor(self.ties.influence)

    def _complete(
        self,
        layout: Layout,
        rows: Tensor,
        positions: Tensor,
        leads: Tensor,
        *,
        gives_up: bool = False,
    ) -> tuple[Completed, Array]:
        is_moved = layout.sum_by_column((leads - rows).nan_to_num().abs()) > 0
        moved = layout.values(leads).where(is_moved, torch.nan)
        # One read, since each makes a GPU wait.
        both = torch.cat([moved, positions.expand(leads.shape[:-1])[..., None]], dim=-1)
        table = both.flatten(0, -2).cpu().numpy()
        values, row_ids = table[:, :-1], table[:, -1].astype(int)
        values = np.where(np.isnan(values), self.values[row_ids], values)
        return self.complete(values, row_ids, gives_up=gives_up), row_ids
