"""A quantile regression forest (Meinshausen, 2006) of a regressor's errors."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from ..._typing import Array

_N_TREES, _MIN_LEAF_ROWS, _ERRORS_PER_LEAF = 60, 25, 16
# These bound the time, whatever the table's size.
_MAX_TREE_ROWS, _MAX_FEATURES = 4000, 100
# A split is good if it moves any of these quantiles, and not just the mean (Athey,
# Tibshirani and Wager, 2019).
_SPLIT_QUANTILES = 0.05, 0.25, 0.5, 0.75, 0.95


@dataclass(frozen=True)
class QuantileForest:
    """Describes a row's error by those of the rows that share its leaves."""

    trees: list[DecisionTreeRegressor]
    #: For each tree, (nodes, quantiles): a sample of the errors in each leaf.
    samples: list[Array]
    #: For each tree, (nodes,): their mean absolute value.
    sizes: list[Array]

    @classmethod
    def fit(
        cls, inputs: Array, errors: Array, groups: Array, rng: np.random.Generator
    ) -> tuple[Self, Array]:
        """Return a forest, and (rows, trees): whether a tree lacked the row's group."""
        is_above = errors[:, None] > np.quantile(errors, _SPLIT_QUANTILES)
        labels = is_above / np.maximum(is_above.std(axis=0), 1 / len(errors))
        forest, is_out = cls([], [], []), _leave_out(groups, rng)
        for is_left_out in is_out.T:
            rows = rng.permutation(np.flatnonzero(~is_left_out))[:_MAX_TREE_ROWS]
            tree = DecisionTreeRegressor(
                min_samples_leaf=_MIN_LEAF_ROWS,
                max_features=min(math.ceil(inputs.shape[1] / 3), _MAX_FEATURES),
                random_state=int(rng.integers(2**31)),
            ).fit(inputs[rows], labels[rows])
            forest._add(tree, tree.apply(inputs[rows]), errors[rows], rng)
        return forest, is_out

    def mean_size(self, inputs: Array, uses: Array | None = None) -> Array:
        """Return the mean absolute error; ``uses`` marks each row's trees."""
        return np.average(self._read(self.sizes, inputs), axis=1, weights=uses)

    def quantiles(self, inputs: Array, at: Array, uses: Array | None = None) -> Array:
        """Return (rows, quantiles) of the error."""
        samples = self._read(self.samples, inputs)
        if uses is not None:
            samples[~uses] = np.nan
        samples = np.sort(samples.reshape(len(inputs), -1))
        ranks = at * (np.sum(~np.isnan(samples), axis=1, keepdims=True) - 1)
        return np.take_along_axis(samples, ranks.round().astype(int), axis=1)

    def _add(
        self,
        tree: DecisionTreeRegressor,
        leaves: Array,
        errors: Array,
        rng: np.random.Generator,
    ) -> None:
        counts = np.bincount(leaves, minlength=tree.tree_.node_count)[:, None]
        # Evenly spaced ranks from a random start give every error the same chance.
        shares = np.arange(_ERRORS_PER_LEAF) + rng.random(counts.shape)
        ranks = counts.cumsum(axis=0) - counts + shares / _ERRORS_PER_LEAF * counts
        ordered = errors[np.lexsort((errors, leaves))].astype(np.float32)
        self.trees.append(tree)
        self.samples.append(ordered[ranks.astype(int)])
        self.sizes.append(np.bincount(leaves, abs(errors)) / counts[:, 0].clip(min=1))

    def _read(self, tables: list[Array], inputs: Array) -> Array:
        pairs = zip(self.trees, tables, strict=True)
        return np.stack([table[tree.tree_.apply(inputs)] for tree, table in pairs], 1)


def _leave_out(groups: Array, rng: np.random.Generator) -> Array:
    """Halve the groups at random for each pair of trees, so that each lacks a half."""
    _, codes = np.unique(groups, return_inverse=True)
    halves = [rng.permutation(codes.max() + 1) % 2 == 0 for _ in range(_N_TREES // 2)]
    is_out = np.transpose(halves)[codes]
    return np.hstack([is_out, ~is_out])
