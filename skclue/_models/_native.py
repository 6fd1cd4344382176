"""Give scikit-learn's interface to fitted models that lack it.

An adapter is made whenever it is needed, so what is saved is the user's own object.
"""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from .._typing import Array, TableLike

_LIGHTGBM_BINARY = {"binary", "cross_entropy", "xentropy"}


def adapt(model: Any) -> Any:
    """Return an adapter if the model needs one, and otherwise the model."""
    if isinstance(model, type):
        return model
    if hasattr(model, "num_model_per_iteration"):
        return _adapt_lightgbm(model)
    if hasattr(model, "inplace_predict"):
        return _adapt_xgboost(model)
    if hasattr(model, "predict_set") and hasattr(model, "_mapie_classifier"):
        return MapieClassifier(model)
    return model


@dataclass(frozen=True)
class Adapter:
    """A view of a fitted model."""

    model: Any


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
    """An ``xgboost.Booster``, up to its best round, as its own wrapper has it."""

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
        n_rounds = int(self.model.attr("best_iteration") or -1) + 1  # 0 means all.
        return self.model.inplace_predict(
            X, iteration_range=(0, n_rounds), predict_type=kind
        )


class XGBoostClassifier(BoosterClassifier, XGBoostBooster):
    """One that was trained on classes."""

    def probabilities(self, X: TableLike) -> Array:
        # Margins, since multi:softmax and binary:logitraw predict no probabilities.
        margins = self._predict(X, "margin")
        if margins.ndim == 1:
            return special.expit(margins)
        return special.softmax(margins, axis=1)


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


def _adapt_lightgbm(booster: Any) -> Adapter:
    is_binary = booster.params.get("objective") in _LIGHTGBM_BINARY
    if is_binary or booster.num_model_per_iteration() > 1:
        return LightGBMClassifier(booster)
    return LightGBMBooster(booster)


def _adapt_xgboost(booster: Any) -> Adapter:
    objective = json.loads(booster.save_config())["learner"]["objective"]["name"]
    if objective.startswith(("binary:", "multi:")):
        return XGBoostClassifier(booster)
    return XGBoostBooster(booster)
