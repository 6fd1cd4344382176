"""Shapley values of many games at once, exact or from sampled permutations."""

import math
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from ._typing import Array

#: Up to this many players, a game has few enough coalitions to try them all.
MAX_EXACT_PLAYERS = 8


class Coalitions(NamedTuple):
    """The coalitions to evaluate, from the empty one to the full one."""

    #: (coalitions, players): who is in each.
    members: Array
    #: (coalitions, players): what turns their worths into Shapley values.
    weights: Array


class ShapleyValues(NamedTuple):
    """The solutions of some games."""

    #: (games, columns): 0 for a column that does not play.
    values: Array
    #: The worth of each game's empty coalition.
    base_values: Array


@cache
def all_coalitions(n_players: int) -> Coalitions:
    """Enumerate every coalition, which gives exact values."""
    members = np.array(list(product([False, True], repeat=n_players)), dtype=bool)
    n_others = members.sum(axis=1, keepdims=True) - members
    ways = np.array([math.comb(n_players - 1, k) for k in range(n_players)])
    return Coalitions(members, np.where(members, 1, -1) / (n_players * ways[n_others]))


def sampled_coalitions(permutations: Array) -> Coalitions:
    """List the coalitions that form as players join by each permutation's ranks.

    Each permutation is also used in reverse (antithetic sampling), which makes the
    values exact for a game that has only pairwise interactions.
    """
    n_players = permutations.shape[1]
    ranks = np.concatenate([permutations, n_players - 1 - permutations])[:, None]
    sizes = np.arange(n_players + 1)[:, None]
    members = ranks < sizes
    weights = ((ranks == sizes - 1) * 1.0 - (ranks == sizes)) / len(ranks)
    # All permutations share the empty and the full coalition.
    return Coalitions(
        np.vstack([members[0, 0], *members[:, 1:-1], members[0, -1]]),
        np.vstack([weights[:, 0].sum(0), *weights[:, 1:-1], weights[:, -1].sum(0)]),
    )


def shapley_values(
    worth: Callable[[Array, Array], Array],
    players: Array,
    coalitions_for: Callable[[int], Coalitions],
    *,
    batch_size: int,
    ranks: Array | None = None,
) -> ShapleyValues:
    """Solve a game for each row of the (games, columns) mask ``players``.

    ``worth`` takes the positions of some games and a (games, coalitions, columns) mask
    of the players that are present, and returns (games, coalitions). It is given about
    ``batch_size`` coalitions at a time. ``coalitions_for`` takes a number of players,
    who are numbered in the order of their ``ranks``, or else of their columns.
    """
    result = ShapleyValues(np.zeros(players.shape), np.zeros(len(players)))
    keys = np.where(players, 0 if ranks is None else ranks, np.inf)
    order, counts = keys.argsort(axis=1, kind="stable"), players.sum(axis=1)
    for count in np.unique(counts).tolist():
        members, weights = coalitions_for(count)
        group, size = np.flatnonzero(counts == count), batch_size // len(members) or 1
        for games in np.split(group, range(size, len(group), size)):
            columns = order[games, :count]
            present = np.zeros((len(games), len(members), players.shape[1]), bool)
            np.put_along_axis(present, columns[:, None], members, axis=2)
            worths = worth(games, present)
            result.values[games[:, None], columns] = worths @ weights
            result.base_values[games] = worths[:, 0]
    return result
