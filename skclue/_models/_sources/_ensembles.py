"""Ensembles that average their members: forests, bagging and voting."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.utils import check_array

from ..._task import Task
from ..._typing import Array, TableLike
from .._steps import flatten, last_step
from ._parts import Parts
from ._trees import (
    is_tree,
    leaf_moments,
    pruned_values,
    splits_by_variance,
    was_grown_on,
)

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


def read_ensemble(model: Any, X: TableLike, task: Task) -> Parts | None:
    """Read the members' disagreement and, of regression trees, their spread."""
    if (
        not isinstance(model, (*_FORESTS, *_BAGS, *_VOTES))
        or len(model.estimators_) < 2
    ):
        return None
    members = [last_step(*pair) for pair in _members(model, X)]
    weights = member_weights(model)
    if hasattr(model, "classes_"):
        if _has_one_tree(model) or not all(
            hasattr(m, "predict_proba") for m, _ in members
        ):
            return None
        proba = np.array([_probabilities(*p, len(model.classes_)) for p in members])
        return Parts(epistemic=task.disagreement(proba, weights), members=proba)

    predicted = np.array([_means(*pair) for pair in members])
    parts = Parts(epistemic=task.disagreement(predicted, weights), members=predicted)
    parts = Parts() if _has_one_tree(model) else parts
    if not all(splits_by_variance(member) for member, _ in members):
        return parts
    # The variance of the training targets that share a leaf with the row
    # (Meinshausen, 2006).
    means, variances = _leaves(members)
    within = np.sqrt(np.average(variances, axis=0, weights=weights))
    return parts._replace(
        total=np.hypot(task.disagreement(means, weights), within),
        is_rough=True,
        is_understated=not getattr(model, "bootstrap", False),
    )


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


def out_of_bag(model: Any, X: TableLike, y: Array | None) -> tuple[Array, Array] | None:
    """Return a forest's predictions by the trees that lacked each row, and the targets.

    That is None unless these are its training rows, in their order. Without ``y``, its
    trees must be fully grown, so that their leaves hold the targets.
    """
    model, X = last_step(model, X)
    if not isinstance(model, (*_FORESTS, *_BAGS)):
        return None
    members, samples = list(_members(model, X)), model.estimators_samples_
    n_rows = members[0][1].shape[0]
    if not all(splits_by_variance(tree) for tree, _ in members):
        return None
    if np.max(samples) >= n_rows or not was_grown_on(*members[0], samples[0]):
        return None
    means, variances = _leaves(members)
    is_in = np.array([np.bincount(rows, minlength=n_rows) > 0 for rows in samples])
    predicted = np.ma.array(means, mask=is_in).mean(axis=0)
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
    if not isinstance(model, (*_FORESTS, *_BAGS)) or not is_tree(model.estimators_[0]):
        return None
    return _leaves(list(_members(model, X)))[0]


def _members(model: Any, X: TableLike) -> Iterator[tuple[Any, TableLike]]:
    """Yield each member with the rows as it was trained to take them."""
    if not isinstance(model, _VOTES):
        dtype = np.float32 if isinstance(model, _FORESTS) else None
        X = check_array(X, "csr", dtype=dtype, ensure_all_finite=False)
    for k, member in enumerate(model.estimators_):
        is_bag = isinstance(model, _BAGS)
        yield member, X[:, model.estimators_features_[k]] if is_bag else X


def _leaves(trees: list[tuple[Any, TableLike]]) -> Array:
    """Return the means and the variances, each (trees, rows), in the rows' leaves."""
    return np.array([leaf_moments(*pair) for pair in trees]).swapaxes(0, 1)


def _has_one_tree(model: Any) -> bool:
    """Tell whether a forest's trees differ only in how they break ties."""
    if not isinstance(model, _FORESTS) or model.bootstrap:
        return False
    tree = model.estimators_[0]
    return tree.splitter == "best" and tree.max_features_ == tree.n_features_in_


def _probabilities(member: Any, X: TableLike, n_classes: int) -> Array:
    own = pruned_values(member, X) if is_tree(member) else member.predict_proba(X)
    if own.shape[1] == n_classes:
        return own.astype(float)
    # Its sample lacked a class. It knows the others by their positions.
    proba = np.zeros((len(own), n_classes))
    proba[:, member.classes_.astype(int)] = own
    return proba


def _means(member: Any, X: TableLike) -> Array:
    own = pruned_values(member, X) if is_tree(member) else member.predict(X)
    return np.ravel(own).astype(float)
