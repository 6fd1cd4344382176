"""A quantile regression forest (Meinshausen, 2006) of a regressor's errors."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from sklearn.tree import DecisionTreeRegressor
from sklearn.tree._tree import NODE_DTYPE, Tree

from .._typing import Array, State

_N_TREES, _ERRORS_PER_LEAF = 60, 16
# These bound the time, whatever the table's size.
_MAX_TREE_ROWS, _MAX_FEATURES = 4000, 100
# A split is good if it moves any of these quantiles, and not just the mean (Athey,
# Tibshirani and Wager, 2019).
_SPLIT_QUANTILES = 0.05, 0.25, 0.5, 0.75, 0.95
_TINY = 1e-6
_SPLIT = "left_child", "right_child", "feature", "threshold", "missing_go_to_left"


@dataclass(frozen=True)
class QuantileForest:
    """Describes a row's error by those of the rows that share its leaves."""

    trees: list[Tree]
    #: For each tree, (nodes, quantiles): a sample of the scaled errors in each leaf.
    samples: list[Array]
    #: For each tree, (nodes,): their mean absolute value, unscaled.
    sizes: list[Array]
    #: A row's scale is this power of its `mean_size`, so rows of one leaf can differ.
    power: float

    @classmethod
    def fit(
        cls,
        inputs: Array,
        errors: Array,
        weights: Array,
        is_out: Array,
        power: float,
        min_leaf_rows: int,
        rng: np.random.Generator,
    ) -> Self:
        """Grow each tree without the rows that `leave_out` marks for it."""
        is_above = errors[:, None] > np.quantile(errors, _SPLIT_QUANTILES)
        labels = is_above / np.maximum(is_above.std(axis=0), 1 / len(errors))
        forest, own_leaves = cls([], [], [], power), []
        drawn = [rng.permutation(np.flatnonzero(~o))[:_MAX_TREE_ROWS] for o in is_out.T]
        for rows in drawn:
            regressor = DecisionTreeRegressor(
                min_samples_leaf=min_leaf_rows,
                max_features=min(math.ceil(inputs.shape[1] / 3), _MAX_FEATURES),
                random_state=int(rng.integers(2**31)),
            )
            tree = regressor.fit(inputs[rows], labels[rows], weights[rows]).tree_
            own_leaves.append(leaves := tree.apply(inputs[rows]))
            totals = np.bincount(leaves, weights[rows])
            sums = np.bincount(leaves, weights[rows] * abs(errors[rows]))
            forest.trees.append(tree)
            forest.sizes.append(sums / np.where(totals, totals, 1))

        used, scaled = np.unique(np.concatenate(drawn)), errors.copy()
        sizes = forest.mean_size(forest.leaves(inputs[used]), is_out[used])
        scaled[used] /= sizes**forest.power
        for leaves, rows in zip(own_leaves, drawn, strict=True):
            forest.samples.append(_sample(leaves, scaled[rows], weights[rows], rng))
        return forest

    def leaves(self, inputs: Array) -> list[Array]:
        """Return each tree's leaf for each row."""
        return [tree.apply(inputs) for tree in self.trees]

    def mean_size(self, leaves: list[Array], uses: Array | None = None) -> Array:
        """Return the mean absolute error, above 0; ``uses`` marks each row's trees."""
        sizes: Iterable[Array] = map(np.ndarray.take, self.sizes, leaves)
        if uses is None:
            return reduce(np.add, sizes) / len(leaves) + _TINY
        return sum(map(np.multiply, sizes, uses.T)) / uses.sum(axis=1) + _TINY

    def quantiles(
        self, leaves: list[Array], at: Array, uses: Array | None = None
    ) -> Array:
        """Return (rows, quantiles) of the error."""
        pairs = zip(self.samples, leaves, strict=True)
        samples = np.stack([table.take(some, axis=0) for table, some in pairs], 1)
        if uses is not None:
            samples[~uses] = np.nan
        samples = np.sort(samples.reshape(len(samples), -1))
        ranks = at * (np.sum(~np.isnan(samples), axis=1, keepdims=True) - 1)
        scaled = np.take_along_axis(samples, ranks.round().astype(int), axis=1)
        return scaled * self.mean_size(leaves, uses)[:, None] ** self.power


def _sample(
    leaves: Array, errors: Array, weights: Array, rng: np.random.Generator
) -> Array:
    """Return (nodes, quantiles): an even sample of the errors in each leaf."""
    totals = np.bincount(leaves, weights)[:, None]
    # Even steps from a random start give every error the chance of its weight.
    shares = np.arange(_ERRORS_PER_LEAF) + rng.random(totals.shape)
    places = totals.cumsum(axis=0) - totals + shares / _ERRORS_PER_LEAF * totals
    order = np.lexsort((errors, leaves))
    ranks = weights[order].cumsum().searchsorted(places, side="right")
    return errors[order].take(ranks, mode="clip").astype(np.float32)


def tree_to_state(tree: Tree) -> State:
    """Return a tree's splits as plain arrays, which skops trusts."""
    nodes = tree.__getstate__()["nodes"]
    return {"n_features": tree.n_features} | {
        name: nodes[name].copy() for name in _SPLIT
    }


def tree_from_state(state: State) -> Tree:
    """Undo `tree_to_state`, as far as ``apply`` needs."""
    nodes = np.zeros(n_nodes := len(state["feature"]), NODE_DTYPE)
    for name in _SPLIT:
        nodes[name] = state[name]
    tree, values = (
        Tree(state["n_features"], np.ones(1, np.intp), 1),
        np.zeros((n_nodes, 1, 1)),
    )
    tree.__setstate__(
        {"max_depth": n_nodes, "node_count": n_nodes, "nodes": nodes, "values": values}
    )
    return tree


def leave_out(groups: Array, rng: np.random.Generator) -> Array:
    """Return a (rows, trees) mask. Each pair of trees halves the groups at random."""
    _, codes = np.unique(groups, return_inverse=True)
    halves = [rng.permutation(codes.max() + 1) % 2 == 0 for _ in range(_N_TREES // 2)]
    is_out = np.transpose(halves)[codes]
    return np.hstack([is_out, ~is_out])
