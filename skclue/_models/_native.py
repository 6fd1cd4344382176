"""Give scikit-learn's interface to fitted models that lack it.

An adapter is made whenever it is needed, so what is saved is the user's own object.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.utils.validation import _num_samples

from .._typing import Array, TableLike
from ._objectives import REGRESSION, is_native, library_of, objective_of, xgboost_config

# Those of a CatBoost that say more than its predictions do.
_CATBOOST_ATTRIBUTES = {
    *("get_all_params", "get_metadata", "tree_count_", "virtual_ensembles_predict"),
    "n_features_in_",
}
#: These losses predict the exponential of the trees' sum.
CATBOOST_LOG_LINK = {"Poisson", "Tweedie"}


def adapt(model: Any) -> Any:
    """Return an adapter if the model needs one, and otherwise the model."""
    if isinstance(model, type):
        return model
    if is_native(model):
        regressor, classifier = _BOOSTERS[library_of(model)]
        return (regressor if objective_of(model) in REGRESSION else classifier)(model)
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
        if xgboost_config(self.model)["gradient_booster"]["name"] != "gblinear":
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
