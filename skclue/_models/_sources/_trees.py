"""Read a decision tree, at its leaves and above them."""

import math
from typing import Any

import numpy as np
from sklearn.tree import BaseDecisionTree

from ..._typing import Array, TableLike

# Trees are pruned to nodes with the root of their number of rows, within these.
_FEWEST_ROWS, _MOST_ROWS = 5, 50


def is_tree(model: Any) -> bool:
    """Tell whether a model is one of scikit-learn's trees."""
    return isinstance(model, BaseDecisionTree)


def splits_by_variance(model: Any) -> bool:
    """Tell whether a model is a tree whose impurities are the targets' variances."""
    return is_tree(model) and model.criterion in {"squared_error", "friedman_mse"}


def leaf_moments(tree: Any, X: TableLike) -> tuple[Array, Array]:
    """Return the mean and the variance of the targets in each row's leaf."""
    leaves = tree.apply(X)
    return tree.tree_.value[leaves, 0, 0], tree.tree_.impurity[leaves].clip(min=0)


def was_grown_on(tree: Any, X: TableLike, positions: Array) -> bool:
    """Tell whether these rows fill each leaf just as the tree's training rows did."""
    nodes = tree.tree_
    leaves = tree.apply(X)[np.unique(positions)]
    expected = np.where(nodes.children_left < 0, nodes.n_node_samples, 0)
    return np.array_equal(np.bincount(leaves, minlength=nodes.node_count), expected)


def pruned_values(tree: Any, X: TableLike) -> Array:
    """Predict from the last node on each row's way that holds many training rows.

    Below it a tree follows single labels. Trees differ there because the labels are
    noisy, which more data would not mend, so that must not pass for ignorance.
    """
    nodes = tree.tree_
    sizes = nodes.n_node_samples
    least = min(np.clip(math.sqrt(sizes[0]), _FEWEST_ROWS, _MOST_ROWS), sizes[0])
    # decision_path would be shorter, but misroutes NaN before scikit-learn 1.8.
    parents, splits = np.zeros(len(sizes), int), np.flatnonzero(nodes.children_left > 0)
    parents[nodes.children_left[splits]] = parents[nodes.children_right[splits]] = (
        splits
    )
    reached = tree.apply(X)
    while (is_small := sizes[reached] < least).any():
        reached[is_small] = parents[reached[is_small]]
    return nodes.value[reached, 0]
