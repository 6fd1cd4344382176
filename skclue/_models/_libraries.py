"""What is particular to LightGBM, XGBoost, CatBoost, MAPIE and plain functions.

A library whose models follow scikit-learn's interface needs nothing here. Otherwise:

- `adapt` gives a model that interface;
- `objective_of` and `check_objective` accept only outputs on the scale of the target;
- `categorical_inputs` names the columns of numbers that it reads as categories;
- `learnt_settings` lets a copy be trained as the model was.
"""

import json
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.utils.validation import _num_samples

from .._typing import Array, State, TableLike

# Those of a CatBoost that say more than its predictions do.
_CATBOOST_ATTRIBUTES = {
    *("get_all_params", "get_metadata", "tree_count_", "virtual_ensembles_predict"),
    "n_features_in_",
}
#: These losses predict the exponential of the trees' sum.
CATBOOST_LOG_LINK = {"Poisson", "Tweedie"}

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
_REGRESSION = {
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

# As the libraries' documentation lists them, with all their synonyms.
_ROUNDS = {
    *("iterations", "max_iter", "n_estimators", "n_iter", "nrounds", "num_boost_round"),
    *("num_iteration", "num_iterations", "num_round", "num_rounds"),
    *("num_tree", "num_trees"),
}
_PATIENCE = {"early_stopping_round", "early_stopping_rounds"}
_LIGHTGBM_PATIENCE = _PATIENCE | {"early_stopping", "n_iter_no_change"}
# The modules of such a ``predict`` and ``predict_proba``. An override has another.
_LIKELIEST = (
    {"lightgbm.sklearn"},
    {"xgboost.sklearn"},
    {"sklearn.ensemble._forest"},
    {"sklearn.ensemble._hist_gradient_boosting.gradient_boosting"},
    {"sklearn.linear_model._base", "sklearn.linear_model._logistic"},
)


def adapt(model: Any) -> Any:
    """Return an adapter if the model needs one, and otherwise the model.

    An adapter is made whenever it is needed, so what is saved is the user's own object.
    """
    if isinstance(model, type):
        return model
    if is_native(model):
        regressor, classifier = _BOOSTERS[library_of(model)]
        return (regressor if objective_of(model) in _REGRESSION else classifier)(model)
    if hasattr(model, "predict_set") and hasattr(model, "_mapie_classifier"):
        return MapieClassifier(model)
    return Function(model) if is_function(model) else model


def is_function(model: Any) -> bool:
    """Tell whether a model can only be called. A torch module would want tensors."""
    methods = "predict", "predict_proba", "fit", "transform", "forward"
    return (
        callable(model)
        and not isinstance(model, type)
        and not any(hasattr(model, name) for name in methods)
    )


@dataclass(frozen=True)
class Adapter:
    """A view of a fitted model."""

    model: Any


def unadapted(model: Any) -> Any:
    """Undo `adapt`."""
    return model.model if isinstance(model, Adapter) else model


class Function(Adapter):
    """A plain function of a table. Its wrapper knows which of the two it returns."""

    def predict(self, X: TableLike) -> Array:
        n_rows = _num_samples(X)
        return self._numbers(self.model(X), n_rows)

    def predict_proba(self, X: TableLike, classes: Array | None = None) -> Array:
        n_rows = _num_samples(X)
        answer = self.model(X)
        if isinstance(answer, pd.DataFrame) and classes is not None:
            is_labelled = set(answer.columns) == set(classes)
            answer = answer.reindex(columns=classes) if is_labelled else answer
        proba = self._numbers(answer, n_rows)
        return np.column_stack([1 - proba, proba]) if proba.ndim == 1 else proba

    def _numbers(self, answer: Any, n_rows: int) -> Array:
        """Return (rows,) for one number in each row, and otherwise (rows, numbers)."""
        problem = "The function must return probabilities or numbers, "
        try:
            numbers = np.asarray(answer).astype(float)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"{problem}not labels: for a classifier, use predict_proba. {error}"
            ) from None
        if numbers.ndim not in {1, 2} or len(numbers) != n_rows:
            raise ValueError(
                f"{problem}one or a list of them for each row; got the shape "
                f"{numbers.shape} for {n_rows:,} rows."
            )
        return numbers[:, 0] if numbers.shape[1:] == (1,) else numbers


class BoosterClassifier(ABC):
    """A booster whose classes are the positions of its probabilities."""

    @abstractmethod
    def probabilities(self, X: TableLike) -> Array:
        """Return those of each class, or of the second of two."""

    def predict_proba(self, X: TableLike) -> Array:
        proba = self.probabilities(X)
        if proba.ndim == 1:
            return np.column_stack([1 - proba, proba])
        return proba / proba.sum(axis=1, keepdims=True)  # One against all needs it.

    def predict(self, X: TableLike) -> Array:
        return self.predict_proba(X).argmax(axis=1)


class LightGBMBooster(Adapter):
    """A ``lightgbm.Booster``. It stops at its best round by itself."""

    @property
    def feature_names_in_(self) -> Array:
        return np.array(self.model.feature_name(), dtype=object)

    @property
    def n_features_in_(self) -> int:
        return self.model.num_feature()

    def predict(self, X: TableLike) -> Array:
        return self.model.predict(X)


class LightGBMClassifier(BoosterClassifier, LightGBMBooster):
    """One that was trained on classes."""

    def probabilities(self, X: TableLike) -> Array:
        return self.model.predict(X)


class XGBoostBooster(Adapter):
    """An ``xgboost.Booster``, with all its rounds, as its own ``predict`` has it."""

    @property
    def feature_names_in_(self) -> Array:
        if self.model.feature_names is None:
            raise AttributeError("This Booster was trained without column names.")
        return np.array(self.model.feature_names, dtype=object)

    @property
    def n_features_in_(self) -> int:
        return self.model.num_features()

    def predict(self, X: TableLike) -> Array:
        return self._predict(X, "value")

    def _predict(self, X: TableLike, kind: str) -> Array:
        if _xgboost_config(self.model)["gradient_booster"]["name"] != "gblinear":
            return self.model.inplace_predict(X, predict_type=kind)
        rows = import_module("xgboost").DMatrix(X)
        return self.model.predict(rows, output_margin=kind == "margin")


class XGBoostClassifier(BoosterClassifier, XGBoostBooster):
    """One that was trained on classes."""

    def probabilities(self, X: TableLike) -> Array:
        # Margins, since multi:softmax and binary:logitraw predict no probabilities.
        margins = self._predict(X, "margin")
        if margins.ndim == 1:
            return special.expit(margins)
        return special.softmax(margins, axis=1)


class CatBoostBooster(Adapter):
    """A plain ``catboost.CatBoost``, whose own ``predict`` gives the trees' sum."""

    def __getattr__(self, name: str) -> Any:
        if name not in _CATBOOST_ATTRIBUTES:
            raise AttributeError(name)
        return getattr(self.model, name)

    @property
    def feature_names_in_(self) -> Array:
        return np.array(self.model.feature_names_, dtype=object)

    def predict(self, X: TableLike) -> Array:
        if (loss := objective_of(self.model)) == "RMSEWithUncertainty":
            return self.model.predict(X, loss)
        is_log = loss in CATBOOST_LOG_LINK
        return self.model.predict(X, "Exponent" if is_log else "RawFormulaVal")


class CatBoostClassifier(CatBoostBooster):
    """One that was trained on classes."""

    @property
    def classes_(self) -> Array:
        own = self.model.classes_  # CrossEntropy has none.
        return own if len(own) else np.arange(2)

    def predict(self, X: TableLike) -> Array:
        return self.model.predict(X, "Class")

    def predict_proba(self, X: TableLike) -> Array:
        return self.model.predict(X, "Probability")


class MapieClassifier(Adapter):
    """One of MAPIE's classifiers, with the probabilities of the model inside."""

    @property
    def classes_(self) -> Array:
        return self._inner.classes_

    def predict(self, X: TableLike) -> Array:
        return self.model.predict(X)

    def predict_proba(self, X: TableLike) -> Array:
        return self._inner.estimator_.single_estimator_.predict_proba(X)

    @property
    def _inner(self) -> Any:
        """What its ``predict`` asks, which has no public name."""
        return vars(self.model)["_mapie_classifier"]


_BOOSTERS: dict[str | None, tuple[type[Adapter], type[Adapter]]] = {
    "lightgbm": (LightGBMBooster, LightGBMClassifier),
    "xgboost": (XGBoostBooster, XGBoostClassifier),
    "catboost": (CatBoostBooster, CatBoostClassifier),
}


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
            objective = _xgboost_config(model)["objective"]["name"]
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


def _xgboost_config(booster: Any) -> dict[str, Any]:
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
        return {*_REGRESSION, *_BINARY, *_MULTICLASS, "binary:logitraw"}
    if not hasattr(model, "predict_proba"):
        return {*_REGRESSION, *_BINARY, _CUSTOM, None}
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
        config = _xgboost_config(model if is_native(model) else model.get_booster())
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
    config = _xgboost_config(booster)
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


def categorical_inputs(model: Any, labels: list[Any]) -> list[int]:
    """Return the positions, among a fitted model's own columns, of its categories."""
    model = unadapted(model)
    mask: Any
    match library_of(model):
        case "lightgbm":
            columns = getattr(model, "booster_", model).dump_model(1)
            infos, names = columns["feature_infos"], columns["feature_names"]
            mask = [bool(infos.get(name, {}).get("values")) for name in names]
        case "xgboost":
            booster = model if is_native(model) else model.get_booster()
            mask = [kind == "c" for kind in booster.feature_types or []]
        case "catboost":  # It finds its columns by name, in any order.
            own = {k: model.feature_names_[k] for k in model.get_cat_feature_indices()}
            return [labels.index(n) if n in labels else k for k, n in own.items()]
        case _:
            mask = getattr(model, "is_categorical_", None)
    return [] if mask is None else np.flatnonzero(mask).tolist()


def learnt_settings(model: Any, given: set[str]) -> State:
    """Return the parameters with which a copy is trained as a fitted model was.

    With a validation set, each copy stops by itself. Without one, it stops where the
    model did.
    """
    params = model.get_params(deep=False)
    has_validation_set = bool(given & {"eval_set", "eval_X", "X_val"})

    def stop_at(n_rounds: int, patience: set[str] = _PATIENCE) -> State:
        names = _ROUNDS & params.keys() or {"iterations"}
        return dict.fromkeys(names, n_rounds) | dict.fromkeys(patience & params.keys())

    if getattr(model, "tree_count_", None):
        rounds = stop_at(model.tree_count_, set()) | {"use_best_model": False}
        return _catboost_settings(model, given | params.keys()) | (
            {} if has_validation_set else rounds
        )
    if hasattr(model, "best_iteration"):  # XGBoost's, only if it stopped early.
        callbacks = params.get("callbacks") or []
        # A callback that has stopped once remembers the best score, and stops at once.
        kept = [c for c in callbacks if not hasattr(c, "stopping_history")]
        if has_validation_set and kept == callbacks:
            return {}
        return stop_at(model.best_iteration + 1) | {"callbacks": kept}
    if has_validation_set:
        return {}
    if getattr(model, "best_iteration_", 0):
        return stop_at(model.best_iteration_, _LIGHTGBM_PATIENCE)
    # These hold out rows of their own. In a resample those have twins among the rest,
    # so that a copy would never stop.
    if "validation_fraction" in params:
        for name in ("n_iter_", "n_estimators_"):
            if hasattr(model, name):
                return stop_at(int(getattr(model, name)))
    if getattr(model, "base_models", None):  # NGBoost's.
        return stop_at(len(model.base_models), set())
    return {}


def _catboost_settings(model: Any, known: set[str]) -> State:
    """Return its automatic learning rate, and the columns that its fit was told of."""
    rate = "eta" if "eta" in known else "learning_rate"
    columns = {
        "cat_features": model.get_cat_feature_indices(),
        "text_features": model.get_text_feature_indices(),
    }
    told = {
        name: found for name, found in columns.items() if found and name not in known
    }
    return {rate: model.learning_rate_} | told
