"""Boosted models that predict more than a mean: NGBoost's and CatBoost's."""

from typing import Any

import numpy as np
from scipy import special

from ..._task import Task
from ..._typing import Array, TableLike
from .._native import CATBOOST_LOG_LINK, BoosterClassifier, Function, unadapted
from .._objectives import ONE_AGAINST_ALL, objective_of
from ._intervals import read_width
from ._parts import Parts

_N_VIRTUAL_MEMBERS = 10
# The modules of such a ``predict`` and ``predict_proba``. An override has another.
_LIKELIEST = (
    {"lightgbm.sklearn"},
    {"xgboost.sklearn"},
    {"sklearn.ensemble._forest"},
    {"sklearn.ensemble._hist_gradient_boosting.gradient_boosting"},
    {"sklearn.linear_model._base", "sklearn.linear_model._logistic"},
)


def read_ngboost(model: Any, X: TableLike, task: Task) -> Parts:
    """Read a regressor's predicted distribution."""
    std = np.asarray(model.pred_dist(X).std(), dtype=float)
    # Some tails are too heavy for a standard deviation.
    return Parts(std) if np.isfinite(std).any() else read_width(model, X, task)


def has_virtual_members(model: Any) -> bool:
    """Tell whether it is a CatBoost whose early rounds are posterior samples."""
    return (
        hasattr(model, "virtual_ensembles_predict")
        # Without it, the members differ only in how far training had got.
        and bool(model.get_all_params().get("posterior_sampling"))
        and model.tree_count_ > 2 * _N_VIRTUAL_MEMBERS
    )


def read_catboost(model: Any, X: TableLike, task: Task) -> Parts:
    """Read ``RMSEWithUncertainty``, and the members of ``posterior_sampling``."""
    epistemic, members = None, None
    if has_virtual_members(model):
        epistemic = task.disagreement(members := _virtual_members(model, X))
    if not predicts_variance_too(model):
        return Parts(epistemic=epistemic, members=members)
    noise = np.sqrt(model.predict(X)[:, 1])
    total = noise if epistemic is None else np.hypot(noise, epistemic)
    return Parts(total, epistemic, members=members)


def predicts_variance_too(model: Any) -> bool:
    """Tell whether a model's ``predict`` gives each row a mean and a variance."""
    return objective_of(unadapted(model)) == "RMSEWithUncertainty"


def predicts_likeliest(model: Any) -> bool:
    """Tell whether ``predict`` only picks from ``predict_proba``, at the same cost."""
    methods = (getattr(model, name, None) for name in ("predict", "predict_proba"))
    homes = {getattr(method, "__module__", None) for method in methods}
    return homes in _LIKELIEST or isinstance(model, BoosterClassifier | Function)


def is_one_against_all(model: Any) -> bool:
    """Tell whether a booster gives each class a probability apart from the others."""
    return objective_of(unadapted(model)) in ONE_AGAINST_ALL


def _virtual_members(model: Any, X: TableLike) -> Array:
    raw = model.virtual_ensembles_predict(X, "VirtEnsembles", 0, _N_VIRTUAL_MEMBERS)
    raw = raw.swapaxes(0, 1)
    if not hasattr(model, "predict_proba"):
        is_log = objective_of(unadapted(model)) in CATBOOST_LOG_LINK
        return np.exp(raw[..., 0]) if is_log else raw[..., 0]
    if is_one_against_all(model):
        raw = special.log_expit(raw)
    is_binary = raw.shape[-1] == 1
    return special.softmax(np.dstack([0 * raw, raw]) if is_binary else raw, axis=-1)
