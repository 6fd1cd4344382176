"""Ensembles that average their members: forests, bagging and voting."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.utils import check_array

from ..._typing import Array, TableLike
from .._steps import last_step
from ._parts import Parts, disagreement
from ._trees import is_tree, leaf_moments, settled_values, splits_by_variance

_FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
_BAGS = ensemble.BaggingClassifier, ensemble.BaggingRegressor
_VOTES = ensemble.VotingClassifier, ensemble.VotingRegressor


def read_ensemble(model: Any, X: TableLike) -> Parts | None:
    """Read the members' disagreement and, of regression trees, their spread."""
    if (
        not isinstance(model, (*_FORESTS, *_BAGS, *_VOTES))
        or len(model.estimators_) < 2
    ):
        return None
    members = [last_step(*pair) for pair in _members(model, X)]
    weights = _weights(model)
    if hasattr(model, "classes_"):
        if not all(hasattr(member, "predict_proba") for member, _ in members):
            return None
        proba = [_probabilities(*pair, len(model.classes_)) for pair in members]
        return Parts(epistemic=disagreement(np.array(proba), weights))

    epistemic = disagreement(np.array([_means(*pair) for pair in members]), weights)
    if not all(splits_by_variance(member) for member, _ in members):
        return Parts(epistemic=epistemic)
    # The variance of the training targets that share a leaf with the row
    # (Meinshausen, 2006).
    means, variances = np.array([leaf_moments(*pair) for pair in members]).swapaxes(
        0, 1
    )
    within = np.sqrt(np.average(variances, axis=0, weights=weights))
    return Parts(np.hypot(disagreement(means, weights), within), epistemic)


def _members(model: Any, X: TableLike) -> Iterator[tuple[Any, TableLike]]:
    """Yield each member with the rows as it was trained to take them."""
    if not isinstance(model, _VOTES):
        dtype = np.float32 if isinstance(model, _FORESTS) else None
        X = check_array(X, "csr", dtype=dtype, ensure_all_finite=False)
    for k, member in enumerate(model.estimators_):
        is_bag = isinstance(model, _BAGS)
        yield member, X[:, model.estimators_features_[k]] if is_bag else X


def _weights(model: Any) -> Array | None:
    if not isinstance(model, _VOTES) or model.weights is None:
        return None
    pairs = zip(model.estimators, model.weights, strict=True)
    return np.array([weight for (_, member), weight in pairs if member != "drop"])


def _probabilities(member: Any, X: TableLike, n_classes: int) -> Array:
    own = settled_values(member, X) if is_tree(member) else member.predict_proba(X)
    if own.shape[1] == n_classes:
        return own.astype(float)
    # Its sample lacked a class. It knows the others by their positions.
    proba = np.zeros((len(own), n_classes))
    proba[:, member.classes_.astype(int)] = own
    return proba


def _means(member: Any, X: TableLike) -> Array:
    own = settled_values(member, X) if is_tree(member) else member.predict(X)
    return np.ravel(own).astype(float)
