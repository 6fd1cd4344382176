"""Read the objective of LightGBM, XGBoost and CatBoost, and accept only known ones."""

import json
import re
from typing import Any

import numpy as np

_LIBRARIES = {"lightgbm", "xgboost", "catboost"}
_CUSTOM = "custom"
# As LightGBM's documentation lists them, with their aliases.
_LIGHTGBM_PARAMETERS = "objective", "objective_type", "app", "application", "loss"
ONE_AGAINST_ALL = {
    "multiclassova",
    "multiclass_ova",
    "ova",
    "ovr",
    "MultiClassOneVsAll",
}
#: The prediction is on the scale of the target.
REGRESSION = {
    *("regression", "regression_l2", "l2", "mean_squared_error", "mse", "l2_root"),
    *("root_mean_squared_error", "rmse", "regression_l1", "l1", "mean_absolute_error"),
    *("mae", "mape", "mean_absolute_percentage_error", "huber", "fair", "quantile"),
    *("poisson", "gamma", "tweedie"),
    *("reg:squarederror", "reg:linear", "reg:squaredlogerror", "reg:absoluteerror"),
    *("reg:pseudohubererror", "reg:quantileerror", "reg:expectileerror", "reg:gamma"),
    *("reg:tweedie", "count:poisson"),
    *("RMSE", "RMSEWithUncertainty", "RMSPE", "MAE", "MAPE", "Huber", "Lq", "LogCosh"),
    *("Quantile", "Expectile", "Poisson", "Tweedie"),
}
# The prediction is a probability, which a regressor may have as its target too.
_BINARY = {
    *("binary", "cross_entropy", "xentropy", "binary:logistic", "reg:logistic"),
    *("Logloss", "CrossEntropy", "Focal"),
}
_MULTICLASS = {
    *("multiclass", "softmax", "multi:softprob", "multi:softmax", "MultiClass"),
    *ONE_AGAINST_ALL,
}
# With these, LightGBM's first tree adds the optimal constant, unless that is 0.
_START_AT_OPTIMUM = {
    *("regression", "poisson", "gamma", "tweedie", "binary", "cross_entropy"),
    *("multiclass", "multiclassova"),
}
# Other settings than these leave out that constant, or move the tree's root off it.
_PLAIN_SETTINGS = {
    *("boosting: gbdt", "boost_from_average: 1", "data_sample_strategy: bagging"),
    *("bagging_freq: 0", "is_unbalance: 0", "scale_pos_weight: 1"),
    "use_quantized_grad: 0",
}
_ROUNDING = 1e-6


def library_of(model: Any) -> str | None:
    """Name the boosting library of a model, or of the class that it extends."""
    for cls in type(model).__mro__:
        if (home := cls.__module__.partition(".")[0]) in _LIBRARIES:
            return home
    return None


def is_native(model: Any) -> bool:
    """Tell whether it is what a boosting library's ``train`` returns."""
    if (library := library_of(model)) == "catboost":
        return not hasattr(model, "_estimator_type")
    return library is not None and not hasattr(model, "get_params")


def objective_of(model: Any) -> str | None:
    """Name a booster's objective; None for another model, or one that is not set."""
    match library_of(model):
        case "lightgbm":
            objective = _lightgbm_objective(getattr(model, "booster_", model))
        case "xgboost" if is_native(model):
            objective = xgboost_config(model)["objective"]["name"]
        case "xgboost":
            objective = model.objective
        case "catboost":
            # A sum of models is fitted, but has kept no parameters.
            knows_all = model.is_fitted() and "params" in model.get_metadata()
            params = model.get_all_params() if knows_all else model.get_params()
            objective = params.get("loss_function") or params.get("objective")
            if isinstance(objective, str):
                objective = objective.partition(":")[0]
        case _:
            return None
    is_custom = str(objective).startswith(("none", "null", "PythonUserDefined"))
    return _CUSTOM if is_custom or not isinstance(objective, str | None) else objective


def xgboost_config(booster: Any) -> dict[str, Any]:
    """Return the settings of an ``xgboost.Booster``."""
    return json.loads(booster.save_config())["learner"]


def check_objective(model: Any) -> None:
    """Raise if a booster's prediction is not known to be a target or a probability."""
    if (library := library_of(model)) is None:
        return
    name, objective = type(model).__name__, objective_of(model)
    if any(cls.__name__.endswith("Ranker") for cls in type(model).__mro__):
        raise TypeError(
            f"This {name} is a ranker, whose scores are neither probabilities nor on "
            "the scale of a target. Use a classifier or a regressor."
        )
    if objective not in _accepted(model):
        raise TypeError(
            f"This {name} has the objective {objective!r}, with which its prediction "
            "is not known to be a probability or on the scale of one target. Train it "
            "with a usual one, such as the log-loss or the squared error."
        )
    if library == "xgboost":
        _check_xgboost(model)
    elif library == "lightgbm" and _had_init_score(getattr(model, "booster_", model)):
        raise TypeError(
            f"This {name} was trained with init_score, which its predictions leave "
            "out. Train it without, with the offset as a column or a weight."
        )
    elif library == "catboost" and is_native(model) and not model.is_fitted():
        raise TypeError(
            "A plain CatBoost must come fitted. To have it trained, use "
            "CatBoostClassifier or CatBoostRegressor."
        )


def _accepted(model: Any) -> set[str | None]:
    if is_native(model):  # Its adapter turns margins into probabilities.
        return {*REGRESSION, *_BINARY, *_MULTICLASS, "binary:logitraw"}
    if not hasattr(model, "predict_proba"):
        return {*REGRESSION, *_BINARY, _CUSTOM, None}
    # With a custom objective, LightGBM's predict_proba returns margins.
    custom = None if library_of(model) == "lightgbm" else _CUSTOM
    return {*_BINARY, *_MULTICLASS, custom, None}


def _lightgbm_objective(model: Any) -> Any:
    params = model.params if is_native(model) else model.get_params()
    objective = next(filter(None, map(params.get, _LIGHTGBM_PARAMETERS)), None)
    if objective is None and is_native(model):  # A dump is slow, so it comes last.
        objective = model.dump_model(1).get("objective", _CUSTOM)
    return objective.split()[0].lower() if isinstance(objective, str) else objective


def _had_init_score(booster: Any) -> bool:
    """Tell whether training certainly began elsewhere than at the optimal constant."""
    if not is_native(booster):
        return False
    dump = booster.dump_model(1)
    settings = set(re.findall(r"^\[(.*)\]$", booster.model_to_string(1), re.MULTILINE))
    if dump.get("objective", _CUSTOM).split()[0] not in _START_AT_OPTIMUM:
        return False
    trees = dump["tree_info"]
    roots = [tree["tree_structure"].get("internal_value", 0) for tree in trees]
    return (
        settings >= _PLAIN_SETTINGS
        and all(tree["shrinkage"] != 1 for tree in trees)  # Adding it resets this.
        and any(abs(root) > _ROUNDING for root in roots)
    )


def _check_xgboost(model: Any) -> None:
    name = type(model).__name__
    if is_native(model) or model.__sklearn_is_fitted__():
        config = xgboost_config(model if is_native(model) else model.get_booster())
        shape = config["learner_model_param"]
        n_outputs = int(shape["num_target"])
        if not config["objective"]["name"].startswith("multi:"):
            n_outputs *= max(int(shape["num_class"]), 1)
    else:
        n_outputs = np.size(model.get_params().get("quantile_alpha"))
    if n_outputs > 1:
        raise TypeError(
            f"This {name} predicts {n_outputs} labels, targets or quantiles for each "
            "row. Fit a model for each."
        )
    if is_native(model) and _had_custom_objective(model):
        raise TypeError(
            "This Booster was trained with a custom objective, so it is not known what "
            "it predicts. Train it with a built-in one. If it does predict the target, "
            "as those from before XGBoost 2 do, say so with "
            "booster.set_param('base_score', 0.5)."
        )


def _had_custom_objective(booster: Any) -> bool:
    """XGBoost then keeps its default objective, but never estimates the intercept."""
    config = xgboost_config(booster)
    params = config["learner_model_param"]
    if (
        config["objective"]["name"] != "reg:squarederror"
        or config["gradient_booster"]["name"] != "gbtree"
        or params["boost_from_average"] != "1"
        or float(params["base_score"].strip("[]")) != 0.5
    ):
        return False
    # If that is the mean of the target, the first tree's root has nothing to add.
    first = json.loads(booster[:1].save_raw("json"))["learner"]["gradient_booster"]
    return abs(first["model"]["trees"][0]["base_weights"][0]) > _ROUNDING
