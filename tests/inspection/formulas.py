"""Models whose figures are formulas, so that the right answers are known."""

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.frozen import FrozenEstimator

from skclue import Uncertainty

from ..helpers import quick_explainer, quick_imputer


def one(X):
    return np.ones(len(X))


def zero(X):
    return np.zeros(len(X))


class Regressor(RegressorMixin, BaseEstimator):
    def __init__(self, mean=zero, noise=one, doubt=zero):
        self.mean, self.noise, self.doubt = mean, noise, doubt

    def fit(self, X, y=None):
        self.n_features_in_ = X.shape[1]
        return self

    def predict(self, X):
        return np.asarray(self.mean(X), dtype=float)

    def predict_uncertainty(self, X):
        noise, doubt = (np.asarray(f(X), dtype=float) for f in (self.noise, self.doubt))
        return Uncertainty(np.hypot(noise, doubt), noise, doubt)


class Classifier(ClassifierMixin, BaseEstimator):
    def __init__(self, logit):
        self.logit = logit

    def fit(self, X, y=None):
        self.classes_ = np.array(["no", "yes"])
        return self

    def predict_proba(self, X):
        chance = special.expit(np.asarray(self.logit(X), dtype=float))
        return np.column_stack([1 - chance, chance])

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def normals(n_rows, names="abc", seed=0):
    cells = np.random.default_rng(seed).normal(size=(n_rows, len(names)))
    return pd.DataFrame(cells, columns=list(names))


def explainer_of(model, X, n_steps=30):
    frozen = FrozenEstimator(model.fit(X))
    return quick_explainer(frozen, quick_imputer(n_steps=n_steps)).fit(X)
