"""Divide each row's drop in uncertainty among its changes, by Shapley values."""

import numpy as np

from .._shapley import (
    MAX_EXACT_PLAYERS,
    Coalitions,
    all_coalitions,
    sampled_coalitions,
    shapley_values,
)
from .._table import Ties, wrap
from .._typing import Array
from ._details import Details

_MAX_CELLS = 2**21


def compute_shares(
    details: Details, changed: Array, follows: Array, ties: Ties | None
) -> Array:
    """Return a matrix like ``changed``; 0 for a follower, NaN for no change or drop."""
    table, has_dropped = wrap(details.table), (details.drop > 0)[:, None]
    players = changed & ~follows & has_dropped
    playing = np.flatnonzero(players.any(axis=1))
    before, after = (
        getattr(side.predictions.uncertainty, details.kind)
        for side in (details.before, details.after)
    )

    def uncertainty_with(games: Array, made: Array) -> Array:
        """Make some of each row's changes, with their followers, and ask the model."""
        # The empty and the full coalition are the row and its counterfactual.
        first, last = (ends[playing[games], None] for ends in (before, after))
        if not (n_between := made.shape[1] - 2):
            return np.hstack([first, last])
        row_ids, made = playing[games].repeat(n_between), np.concatenate(made[:, 1:-1])
        old, final = details.before.values[row_ids], details.after.values[row_ids]
        new = np.where(made, final, old)
        if ties is not None:
            ties.repair(ties.draft(old, new, follows[row_ids], row_ids))
        candidates = details.schema.write(
            wrap(table.take(row_ids)), new, changed[row_ids] & (new != old)
        )
        between = getattr(details.model.predict(candidates).uncertainty, details.kind)
        return np.hstack([first, between.reshape(len(games), -1), last])

    effects, _ = shapley_values(
        uncertainty_with,
        players[playing],
        _coalitions,
        batch_size=_MAX_CELLS // table.n_columns,
    )
    shares = np.zeros(changed.shape)
    shares[playing] += effects / effects.sum(axis=1, keepdims=True)
    return np.where(changed & has_dropped, shares, np.nan)


def _coalitions(n_players: int) -> Coalitions:
    """Enumerate a small game, and sample about as many coalitions of a large one."""
    if n_players <= MAX_EXACT_PLAYERS:
        return all_coalitions(n_players)
    rng = np.random.default_rng(0)
    n_pairs = max(1, 2**MAX_EXACT_PLAYERS // (2 * n_players))
    return sampled_coalitions(
        np.array([rng.permutation(n_players) for _ in range(n_pairs)])
    )
