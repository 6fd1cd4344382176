"""Boosted models that predict more than a mean: NGBoost's and CatBoost's."""

from typing import Any

import numpy as np
from scipy import special

from ..._task import Task
from ..._typing import Array, TableLike
from ._parts import Parts

_N_VIRTUAL_MEMBERS = 10


def read_ngboost(model: Any, X: TableLike, task: Task) -> Parts | None:
    """Read a regressor's predicted distribution."""
    if not hasattr(model, "pred_dist") or hasattr(model, "predict_proba"):
        return None
    std = np.asarray(model.pred_dist(X).std(), dtype=float)
    return Parts(std) if np.isfinite(std).any() else None  # Some tails are too heavy.


def read_catboost(model: Any, X: TableLike, task: Task) -> Parts | None:
    """Read ``RMSEWithUncertainty``, and the members of ``posterior_sampling``."""
    if not hasattr(model, "virtual_ensembles_predict"):
        return None
    settings, epistemic, members = model.get_all_params(), None, None
    # Without it, the members differ only in how far training had got.
    if (
        settings.get("posterior_sampling")
        and model.tree_count_ > 2 * _N_VIRTUAL_MEMBERS
    ):
        epistemic = task.disagreement(members := _virtual_members(model, X))
    if not predicts_variance_too(model):
        return Parts(epistemic=epistemic, members=members)
    noise = np.sqrt(model.predict(X)[:, 1])
    total = noise if epistemic is None else np.hypot(noise, epistemic)
    return Parts(total, epistemic, members=members)


def predicts_variance_too(model: Any) -> bool:
    """Tell whether a model's ``predict`` gives each row a mean and a variance."""
    settings = model.get_all_params() if hasattr(model, "get_all_params") else {}
    return settings.get("loss_function") == "RMSEWithUncertainty"


def predicts_likeliest(model: Any) -> bool:
    """Tell whether ``predict`` only picks from ``predict_proba``, at the same cost."""
    methods = (getattr(model, name, None) for name in ("predict", "predict_proba"))
    homes = {getattr(method, "__module__", None) for method in methods}
    return homes in ({"lightgbm.sklearn"}, {"xgboost.sklearn"})


def is_one_against_all(model: Any) -> bool:
    """Tell whether a booster gives each class a probability apart from the others."""
    if hasattr(model, "get_all_params"):
        return model.get_all_params()["loss_function"] == "MultiClassOneVsAll"
    objective = getattr(model, "objective_", None)
    return objective in {"multiclassova", "multiclass_ova", "ova", "ovr"}


def _virtual_members(model: Any, X: TableLike) -> Array:
    raw = model.virtual_ensembles_predict(X, "VirtEnsembles", 0, _N_VIRTUAL_MEMBERS)
    raw = raw.swapaxes(0, 1)
    if not hasattr(model, "predict_proba"):
        # These losses predict the exponential of the trees' sum.
        is_log = model.get_all_params()["loss_function"].startswith(
            ("Poisson", "Tweedie")
        )
        return np.exp(raw[..., 0]) if is_log else raw[..., 0]
    if is_one_against_all(model):
        raw = special.log_expit(raw)
    is_binary = raw.shape[-1] == 1
    return special.softmax(np.dstack([0 * raw, raw]) if is_binary else raw, axis=-1)
