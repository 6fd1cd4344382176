"""Bayesian neural networks that say how unsure they are, and why."""

from ._base import BayesianMLP
from ._classifier import BayesianMLPClassifier
from ._features import Features, fit_features
from ._fitted import FittedNetwork
from ._network import Backpropagation, StackedMLP, count_weights, split_layers
from ._posterior import Posterior
from ._regressor import BayesianMLPRegressor

__all__ = [
    "Backpropagation",
    "BayesianMLP",
    "BayesianMLPClassifier",
    "BayesianMLPRegressor",
    "Features",
    "FittedNetwork",
    "Posterior",
    "StackedMLP",
    "count_weights",
    "fit_features",
    "split_layers",
]
