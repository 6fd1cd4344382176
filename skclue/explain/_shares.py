"""Divide each row's drop in uncertainty among its changes, by Shapley values."""

import math
from itertools import product

import numpy as np

from .._table import Ties, wrap
from .._typing import Array
from ._details import Details

# Subsets of a row's changes that the model is asked about: all of them, up to 8.
_N_SUBSETS = 256
_MAX_CELLS = 2**21


def compute_shares(
    details: Details,
    changed: Array,
    follows: Array,
    ties: Ties | None,
) -> Array:
    """Return a matrix like ``changed``; 0 for a follower, NaN for no change or drop."""
    table, leads, has_dropped = (
        wrap(details.table),
        changed & ~follows,
        details.drop > 0,
    )
    shares = np.where(follows & has_dropped[:, None], 0.0, np.nan)
    counts = np.where(has_dropped, leads.sum(axis=1), 0)
    for count in np.unique(counts[counts > 0]):
        subsets, weights = shapley_design(int(count))
        group = np.flatnonzero(counts == count)
        size = max(1, _MAX_CELLS // (len(subsets) * table.n_columns))
        for rows in np.split(group, range(size, len(group), size)):
            columns = np.nonzero(leads[rows])[1].reshape(len(rows), count)
            copies = rows.repeat(len(subsets))
            made = np.zeros((len(copies), table.n_columns), dtype=bool)
            made[leads[copies]] = np.tile(subsets, (len(rows), 1)).ravel()
            old, final = details.before.values[copies], details.after.values[copies]
            new = np.where(made, final, old)
            if ties is not None:
                ties.mend(ties.draft(old, new, follows[copies], copies))
                is_whole = np.all(made == leads[copies], axis=1)
                new[is_whole] = final[is_whole]
            trials = details.schema.write(
                wrap(table.take(copies)), new, changed[copies] & (new != old)
            )
            left = getattr(details.model.predict(trials).uncertainty, details.kind)
            effects = left.reshape(len(rows), -1) @ weights
            shares[rows[:, None], columns] = effects / effects.sum(1, keepdims=True)
    return shares


def shapley_design(n_players: int) -> tuple[Array, Array]:
    """Return masks of subsets, and the weights that turn their worths into values.

    Both are (subsets, players). Where there are too many subsets, the players join in
    a few fixed orders, each also reversed, which is exact for pairwise interactions.
    """
    if 2**n_players <= _N_SUBSETS:
        subsets = np.array(list(product([False, True], repeat=n_players)))
        n_others = subsets.sum(axis=1, keepdims=True) - subsets
        ways = np.array([math.comb(n_players - 1, k) for k in range(n_players)])
        return subsets, np.where(subsets, 1, -1) / (n_players * ways[n_others])
    rng, n_pairs = np.random.default_rng(0), max(1, _N_SUBSETS // (2 * n_players))
    turns = np.array([rng.permutation(n_players) for _ in range(n_pairs)])
    turns = np.concatenate([turns, n_players - 1 - turns])[:, None]
    sizes = np.arange(n_players + 1)[:, None]
    weights = ((turns == sizes - 1) * 1.0 - (turns == sizes)) / len(turns)
    return np.concatenate(turns < sizes), np.concatenate(weights)
