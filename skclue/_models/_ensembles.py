"""Ensembles that average their members: forests, bagging and voting."""

import math
from collections.abc import Iterator
from functools import reduce
from itertools import starmap
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from sklearn import ensemble
from sklearn.tree import BaseDecisionTree
from sklearn.utils import check_array
from sklearn.utils.validation import _num_samples, validate_data

from .._task import Task
from .._typing import Array, TableLike
from .._uncertainty import StatedUncertainty
from ._estimators import flatten, last_step

_FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
_BAGS = ensemble.BaggingClassifier, ensemble.BaggingRegressor
_VOTES = ensemble.VotingClassifier, ensemble.VotingRegressor
# Of the rows; and of the squared error, what the leaves' variance may be.
_MOST_NEVER_LEFT_OUT, _AS_GOOD_AS_PURE = 0.2, 0.2
_ROWS_FOR_THREADS = 1000

# Trees are pruned to nodes with the root of their number of rows, within these.
_FEWEST_ROWS, _MOST_ROWS = 5, 50
#: For each tree, the nodes that it had, and the one to which each of them is pruned.
_ANCESTORS: WeakKeyDictionary[Any, tuple[Any, Array]] = WeakKeyDictionary()


def is_ensemble(model: Any) -> bool:
    """Tell whether a fitted model averages several members."""
    kinds = *_FORESTS, *_BAGS, *_VOTES
    return isinstance(model, kinds) and len(model.estimators_) > 1


def is_plain_forest(model: Any) -> bool:
    """Tell whether a model's output is known to be the mean of its trees' leaves."""
    return (
        type(model) in _FORESTS
        and is_ensemble(model)
        and model.n_outputs_ == 1
        and not {"predict", "predict_proba", "predict_uncertainty"} & vars(model).keys()
    )


def read_ensemble(
    model: Any, X: TableLike, task: Task, *, split: bool, rough: bool
) -> StatedUncertainty:
    """Read the members' disagreement and, if ``rough``, regression trees' spread."""
    if not is_plain_forest(model):
        members = [last_step(*pair) for pair in _members(model, X)]
        return _read_members(
            model, [(m, _route(m, X)) for m, X in members], task, rough=rough
        )
    trees = list(zip(model.estimators_, _forest_leaves(model, X), strict=True))
    # Added in the forest's own order, so that its output is met to the last bit.
    output = reduce(np.add, starmap(_node_values, trees)) / len(trees)
    parts = (
        _read_members(model, trees, task, rough=rough) if split else StatedUncertainty()
    )
    return parts._replace(output=output[:, 0] if task.classes is None else output)


def _read_members(
    model: Any, members: list[tuple[Any, Any]], task: Task, *, rough: bool
) -> StatedUncertainty:
    """Take each member with its rows, or if it is a tree with their leaves."""
    weights = member_weights(model) if isinstance(model, _VOTES) else None
    if hasattr(model, "classes_"):
        if _has_one_tree(model) or not all(
            hasattr(m, "predict_proba") for m, _ in members
        ):
            return StatedUncertainty()
        proba = np.array([_probabilities(*p, len(model.classes_)) for p in members])
        return StatedUncertainty(
            epistemic=task.disagreement(proba, weights), members=proba
        )

    predicted = np.array([_means(*pair) for pair in members])
    parts = StatedUncertainty(
        epistemic=task.disagreement(predicted, weights), members=predicted
    )
    parts = StatedUncertainty() if _has_one_tree(model) else parts
    if not (rough and all(_splits_by_variance(member) for member, _ in members)):
        return parts
    return parts._replace(
        total=_spread(members, task, weights),
        is_rough=True,
        is_understated=not getattr(model, "bootstrap", False),
    )


def _spread(trees: list[tuple[Any, Array]], task: Task, weights: Array | None) -> Array:
    """Return that of the targets that share a leaf with a row (Meinshausen, 2006)."""
    means, variances = _moments(trees)
    within = np.sqrt(np.average(variances, axis=0, weights=weights))
    return np.hypot(task.disagreement(means, weights), within)


def member_weights(estimator: Any) -> Array | None:
    """Return the weights of a vote's members, or None if all count alike."""
    *_, last = flatten(estimator)
    model = last.estimator
    if hasattr(model, "refits_"):  # One of skclue's wrappers.
        return None if model.refits_ else member_weights(model.estimator_)
    if not isinstance(model, _VOTES) or model.weights is None:
        return None
    pairs = zip(model.estimators, model.weights, strict=True)
    return np.array([weight for (_, member), weight in pairs if member != "drop"])


def out_of_bag(
    model: Any, X: TableLike, y: Array | None, clusters: Array | None = None
) -> tuple[Array, Array] | None:
    """Return a forest's predictions by trees that lacked each row's cluster, and ``y``.

    That is None unless these are its training rows, in their order. Without ``y``, its
    trees must be fully grown, so that their leaves hold the targets.
    """
    model, X = last_step(model, X)
    if not isinstance(model, (*_FORESTS, *_BAGS)):
        return None
    members, samples = list(_members(model, X)), model.estimators_samples_
    n_rows = members[0][1].shape[0]
    if not all(_splits_by_variance(tree) for tree, _ in members):
        return None
    if np.max(samples) >= n_rows or not _was_grown_on(*members[0], samples[0]):
        return None
    means, variances = _moments([(m, m.apply(X)) for m, X in members])
    is_in = np.array([np.bincount(rows, minlength=n_rows) > 0 for rows in samples])
    labels = np.arange(n_rows) if clusters is None else clusters
    has_seen = [np.bincount(labels, rows)[labels] > 0 for rows in is_in]
    predicted = np.ma.array(means, mask=has_seen).mean(axis=0)
    if np.ma.getmaskarray(predicted).mean() > _MOST_NEVER_LEFT_OUT:
        return None
    if y is None:
        y = np.ma.array(means, mask=~is_in).mean(axis=0)
        if variances[is_in].mean() > _AS_GOOD_AS_PURE * np.mean((y - predicted) ** 2):
            return None
    return np.ma.filled(predicted, np.nan), np.ma.filled(y, np.nan)


def leaf_means(model: Any, X: TableLike) -> Array | None:
    """Return (trees, rows): the predictions of a forest's trees. None for any other."""
    model, X = last_step(model, X)
    if not isinstance(model, (*_FORESTS, *_BAGS)) or not _is_tree(model.estimators_[0]):
        return None
    return _moments([(m, m.apply(X)) for m, X in _members(model, X)])[0]


def _members(model: Any, X: TableLike) -> Iterator[tuple[Any, TableLike]]:
    """Yield each member with the rows as it was trained to take them."""
    if not isinstance(model, _VOTES):
        dtype = np.float32 if isinstance(model, _FORESTS) else None
        X = check_array(X, "csr", dtype=dtype, ensure_all_finite=False)
    for k, member in enumerate(model.estimators_):
        is_bag = isinstance(model, _BAGS)
        yield member, X[:, model.estimators_features_[k]] if is_bag else X


def _forest_leaves(forest: Any, X: TableLike) -> Any:
    """Return each tree's leaf for each row."""
    # For a few rows, joblib and each tree's own checks take most of the forest's time.
    is_quick = forest.n_jobs in {None, 1} or _num_samples(X) < _ROWS_FOR_THREADS
    if is_quick and not sparse.issparse(X):
        rows = validate_data(
            forest, X, reset=False, dtype=np.float32, ensure_all_finite=False
        )
        if np.isfinite(rows).all():  # The forest knows whether it takes gaps.
            return [tree.tree_.apply(rows) for tree in forest.estimators_]
    return forest.apply(X).T


def _route(member: Any, X: TableLike) -> Any:
    return member.apply(X) if _is_tree(member) else X


def _moments(trees: list[tuple[Any, Array]]) -> Array:
    """Return the means and the variances, each (trees, rows), in the rows' leaves."""
    return np.array([_leaf_moments(*pair) for pair in trees]).swapaxes(0, 1)


def _has_one_tree(model: Any) -> bool:
    """Tell whether a forest's trees differ only in how they break ties."""
    if not isinstance(model, _FORESTS) or model.bootstrap:
        return False
    tree = model.estimators_[0]
    return tree.splitter == "best" and tree.max_features_ == tree.n_features_in_


def _probabilities(member: Any, X: TableLike, n_classes: int) -> Array:
    own = pruned_values(member, X) if _is_tree(member) else member.predict_proba(X)
    if own.shape[1] == n_classes:
        return np.asarray(own, float)
    # Its sample lacked a class. It knows the others by their positions.
    proba = np.zeros((len(own), n_classes))
    proba[:, member.classes_.astype(int)] = own
    return proba


def _means(member: Any, X: TableLike) -> Array:
    own = pruned_values(member, X) if _is_tree(member) else member.predict(X)
    return np.asarray(own, float).ravel()


def _is_tree(model: Any) -> bool:
    """Tell whether a model is one of scikit-learn's trees."""
    return isinstance(model, BaseDecisionTree)


def _splits_by_variance(model: Any) -> bool:
    """Tell whether a model is a tree whose impurities are the targets' variances."""
    return _is_tree(model) and model.criterion in {"squared_error", "friedman_mse"}


def _leaf_moments(tree: Any, leaves: Array) -> tuple[Array, Array]:
    """Return the mean and the variance of the targets in some leaves."""
    return _node_values(tree, leaves)[:, 0], tree.tree_.impurity[leaves].clip(min=0)


def _node_values(tree: Any, nodes: Array) -> Array:
    """Return (rows, outputs): the mean or the class probabilities in some nodes."""
    return tree.tree_.value[:, 0].take(nodes, axis=0)


def _was_grown_on(tree: Any, X: TableLike, positions: Array) -> bool:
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
    return _node_values(tree, ancestors.take(leaves))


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
