"""Shapley values of the change from one row to another, column by column.

Each pair of rows is a game. Its players are the columns in which the two differ, and a
coalition is worth the model's figure for the row that has those cells from the one, and
the rest from the other.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from .._models import Variants, differ
from .._typing import Array
from .._uncertainty import KINDS
from ..explain import shapley_design
from ._rows import MAX_CELLS

MOST_COLUMNS_ENUMERATED = 8
_TOTAL, _EPISTEMIC = KINDS.index("total"), KINDS.index("epistemic")


@dataclass(frozen=True)
class Games:
    """Some rows, each of which plays against one or more others."""

    rows: Variants
    #: The rows' exact figures, and for each row the position of the one to share out.
    figures: Array
    wanted: Array
    #: For each game: its row, the other's values, and the mask of the players.
    origins: Array
    others: Array
    players: Array

    @classmethod
    def of(
        cls,
        rows: Variants,
        figures: Array,
        wanted: Array,
        origins: Array,
        others: Array,
        is_read: Array,
    ) -> "Games":
        players = differ(rows.values[origins], others) & is_read
        return cls(rows, figures, wanted, origins, others, players)

    def play(self, turns: Array, *, enumerate_all: bool) -> Array:
        """Return each game's values, and last the worth of the empty coalition.

        ``turns`` is (games, columns): the players join in its order, and in reverse,
        which is exact for pairwise interactions. A small game is enumerated instead.
        """
        results = np.zeros((len(self.origins), self.players.shape[1] + 1))
        order = np.where(self.players, turns, np.inf).argsort(axis=1)
        for games, (subsets, weights) in self._batches(enumerate_all):
            columns = order[games, : subsets.shape[1]]
            worth = self._worth(games, columns, subsets)
            results[games[:, None], columns] = worth @ weights
            results[games, -1] = worth[:, 0]
        return results

    def _batches(
        self, enumerate_all: bool
    ) -> Iterator[tuple[Array, tuple[Array, ...]]]:
        counts = self.players.sum(axis=1)
        for count in np.unique(counts).tolist():
            design = _design(count, enumerate_all)
            size = max(1, MAX_CELLS // (len(design[0]) * len(self.rows.schema.owners)))
            group = np.flatnonzero(counts == count)
            for games in np.split(group, range(size, len(group), size)):
                yield games, design

    def _worth(self, games: Array, columns: Array, subsets: Array) -> Array:
        """Return the worth of each subset. The first is empty, and the last full."""
        origins, partial = self.origins[games], subsets[:-1]
        figures = self.figures[origins, None]
        if len(partial):
            is_absent = np.zeros(
                (len(games), len(partial), self.players.shape[1]), bool
            )
            np.put_along_axis(is_absent, columns[:, None], ~partial, axis=2)
            own = self.rows.values[origins, None]
            mixed = np.concatenate(np.where(is_absent, self.others[games, None], own))
            found = self.rows.figures(mixed, origins.repeat(len(partial)), None)
            found = found.reshape(len(games), len(partial), -1)
            figures = np.concatenate([found, figures], axis=1)
            _discount_seams(figures, 2 if self.rows.model.classes is None else 1)
        return figures[np.arange(len(games)), :, self.wanted[origins]]


def _discount_seams(figures: Array, power: int) -> None:
    """Let no mixture of two rows be more unfamiliar than the stranger of the two.

    Anything beyond that comes from piecing them together, and says nothing of either.
    """
    epistemic = figures[..., _EPISTEMIC]
    ceiling = epistemic[:, [0, -1]].max(axis=1, keepdims=True)
    if (is_over := epistemic > ceiling).any():
        rest = figures[..., KINDS.index("aleatoric")]
        total = np.hypot(rest, ceiling) if power == 2 else rest + ceiling
        np.copyto(figures[..., _TOTAL], total, where=is_over)
        np.copyto(epistemic, ceiling, where=is_over)


@cache
def _design(n_players: int, enumerate_all: bool) -> tuple[Array, Array]:
    """Return subsets, from the empty to the full, and weights as `shapley_design`."""
    if n_players == 0:
        return np.zeros((1, 0), dtype=bool), np.zeros((1, 0))
    if enumerate_all or n_players <= 3:
        return shapley_design(n_players)
    sizes, places = np.arange(n_players + 1)[:, None], np.arange(n_players)
    joined, gains = (
        places < sizes,
        ((places == sizes - 1) * 1.0 - (places == sizes)) / 2,
    )
    # In reverse, the subsets are the complements, and both orders share their ends.
    subsets = np.concatenate([joined[:-1], ~joined[1:-1], joined[-1:]])
    ends = gains[[0, -1]] - gains[[-1, 0]]
    return subsets, np.concatenate([ends[:1], gains[1:-1], -gains[1:-1], ends[1:]])
