"""Read a decision tree, at its leaves and above them."""

import math
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.tree import BaseDecisionTree

from ..._typing import Array, TableLike

# Trees are pruned to nodes with the root of their number of rows, within these.
_FEWEST_ROWS, _MOST_ROWS = 5, 50
#: For each tree, the nodes that it had, and the one to which each of them is pruned.
_ANCESTORS: WeakKeyDictionary[Any, tuple[Any, Array]] = WeakKeyDictionary()


def is_tree(model: Any) -> bool:
    """Tell whether a model is one of scikit-learn's trees."""
    return isinstance(model, BaseDecisionTree)


def splits_by_variance(model: Any) -> bool:
    """Tell whether a model is a tree whose impurities are the targets' variances."""
    return is_tree(model) and model.criterion in {"squared_error", "friedman_mse"}


def leaf_moments(tree: Any, leaves: Array) -> tuple[Array, Array]:
    """Return the mean and the variance of the targets in some leaves."""
    return node_values(tree, leaves)[:, 0], tree.tree_.impurity[leaves].clip(min=0)


def node_values(tree: Any, nodes: Array) -> Array:
    """Return (rows, outputs): the mean or the class probabilities in some nodes."""
    return tree.tree_.value[:, 0].take(nodes, axis=0)


def was_grown_on(tree: Any, X: TableLike, positions: Array) -> bool:
    """Tell whether these rows fill each leaf just as the tree's training rows did."""
    nodes = tree.tree_
    leaves = tree.apply(X)[np.unique(positions)]
    expected = np.where(nodes.children_left < 0, nodes.n_node_samples, 0)
    return np.array_equal(np.bincount(leaves, minlength=nodes.node_count), expected)


def pruned_values(tree: Any, leaves: Array) -> Array:
    """Predict from the last node on the way to each leaf that holds many training rows.

    Below it a tree follows single labels. Trees differ there because the labels are
    noisy, which more data would not mend, so that must not pass for ignorance.
    """
    nodes, ancestors = _ANCESTORS.get(tree, (None, None))
    if ancestors is None or nodes is not tree.tree_:
        _ANCESTORS[tree] = tree.tree_, (ancestors := _large_ancestors(tree.tree_))
    return node_values(tree, ancestors.take(leaves))


def _large_ancestors(nodes: Any) -> Array:
    sizes = nodes.n_node_samples
    least = min(np.clip(math.sqrt(sizes[0]), _FEWEST_ROWS, _MOST_ROWS), sizes[0])
    # decision_path would be shorter, but misroutes NaN before scikit-learn 1.8.
    parents, splits = np.zeros(len(sizes), int), np.flatnonzero(nodes.children_left > 0)
    parents[nodes.children_left[splits]] = parents[nodes.children_right[splits]] = (
        splits
    )
    reached = np.arange(len(sizes))
    while (is_small := sizes[reached] < least).any():
        reached[is_small] = parents[reached[is_small]]
    return reached
