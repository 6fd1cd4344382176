"""Shapley values of the change from one row to another, column by column.

Each pair of rows is a game. Its players are the columns in which the two differ, and a
coalition is worth the model's answer for the row that has those cells from the one, and
the rest from the other.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from .._models import differ
from .._shapley import (
    Coalitions,
    ShapleyValues,
    all_coalitions,
    sampled_coalitions,
    shapley_values,
)
from .._task import Measure, Predictions
from .._typing import Array
from .._uncertainty import Uncertainty
from ._inspected import MAX_CELLS, Rows

# Up to this, two permutations would try nearly every coalition anyway.
_FEW_PLAYERS = 3


@dataclass(frozen=True)
class Pairs:
    """Some rows, each of which is paired with one or more others."""

    rows: Rows
    #: The model's exact predictions for the rows.
    own: Predictions
    #: A kind of uncertainty, or for each row the position of an output.
    wanted: str | Array
    #: For each pair: the position of its row, and the other's values.
    row_ids: Array
    others: Array
    #: The posterior samples that stand in for all of a network's, if only some do.
    samples: range | None = None
    #: For each column, the one whose player it joins, if any play together.
    leaders: Array | None = None

    def solve(self, ranks: Array, *, exact: bool) -> ShapleyValues:
        """Unless ``exact``, players join in the order of (pairs, columns) ``ranks``."""
        rows = self.rows
        players = differ(rows.values[self.row_ids], self.others) & rows.is_read
        if self.leaders is not None:
            pairs, columns = players.nonzero()
            players = np.zeros_like(players)
            players[pairs, self.leaders[columns]] = True
        return shapley_values(
            self._worth,
            players,
            all_coalitions if exact else _one_permutation,
            batch_size=MAX_CELLS // len(rows.schema.owners),
            ranks=ranks,
        )

    def _worth(self, pairs: Array, present: Array) -> Array:
        # The full coalition, which comes last, is the row itself.
        row_ids, is_absent = self.row_ids[pairs], present[:, -1:] & ~present
        if self.leaders is not None:
            is_absent = is_absent[..., self.leaders] & self.rows.is_read
        own = self.rows.values[row_ids, None]
        mixed = np.where(is_absent, self.others[pairs, None], own)
        parts = []
        if n_asked := mixed.shape[1] - (self.samples is None):
            asked = mixed[:, :n_asked].reshape(-1, mixed.shape[2])
            found = self.rows.screen(asked, row_ids.repeat(n_asked), self.samples)
            parts.append(
                Predictions.combine(
                    lambda a: a.reshape(len(pairs), n_asked, *a.shape[1:]), found
                )
            )
        if self.samples is None:
            parts.append(self.own[row_ids[:, None]])
        found = Predictions.combine(lambda *arrays: np.hstack(arrays), *parts)
        if not isinstance(self.wanted, str):
            outputs = np.atleast_3d(found.output)
            return outputs[np.arange(len(pairs)), :, self.wanted[row_ids]]
        measure = self.rows.model.task.measure
        return getattr(_cap_epistemic(found.uncertainty, measure), self.wanted)


def _cap_epistemic(found: Uncertainty, measure: Measure) -> Uncertainty:
    """Give no mixture of two rows more epistemic uncertainty than either of them has.

    Anything beyond that comes from piecing them together, and says nothing of either.
    """
    ceiling = found.epistemic[:, [0, -1]].max(axis=1, keepdims=True)
    is_over = found.epistemic > ceiling
    return Uncertainty(
        total=np.where(is_over, measure.add(found.aleatoric, ceiling), found.total),
        aleatoric=found.aleatoric,
        epistemic=np.where(is_over, ceiling, found.epistemic),
    )


@cache
def _one_permutation(n_players: int) -> Coalitions:
    if n_players <= _FEW_PLAYERS:
        return all_coalitions(n_players)
    return sampled_coalitions(np.arange(n_players)[None])
