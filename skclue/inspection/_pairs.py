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
from ._rows import MAX_CELLS, Rows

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

    def solve(self, ranks: Array, *, exact: bool) -> ShapleyValues:
        """Unless ``exact``, players join in the order of (pairs, columns) ``ranks``."""
        rows = self.rows
        return shapley_values(
            self._worth,
            differ(rows.values[self.row_ids], self.others) & rows.is_read,
            all_coalitions if exact else _one_permutation,
            batch_size=MAX_CELLS // len(rows.schema.owners),
            ranks=ranks,
        )

    def _worth(self, pairs: Array, present: Array) -> Array:
        # The full coalition, which comes last, is the row itself.
        row_ids, is_absent = self.row_ids[pairs], present[:, -1:] & ~present[:, :-1]
        found = Predictions.combine(lambda array: array[row_ids, None], self.own)
        if n_mixed := is_absent.shape[1]:
            own = self.rows.values[row_ids, None]
            mixed = np.concatenate(np.where(is_absent, self.others[pairs, None], own))
            found = Predictions.combine(
                lambda new, last: np.hstack(
                    [new.reshape(len(pairs), n_mixed, *new.shape[1:]), last]
                ),
                self.rows.predict_variants(mixed, row_ids.repeat(n_mixed)),
                found,
            )
        if isinstance(self.wanted, str):
            measure = self.rows.model.task.measure
            return getattr(_cap_epistemic(found.uncertainty, measure), self.wanted)
        return np.atleast_3d(found.output)[
            np.arange(len(pairs)), :, self.wanted[row_ids]
        ]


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
