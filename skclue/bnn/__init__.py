"""Bayesian neural networks that say how unsure they are, and why."""

# What is not in __all__ is for the rest of skclue, and may change.
from ._base import BayesianMLP as BayesianMLP
from ._classifier import BayesianMLPClassifier
from ._features import Features as Features, fit_features as fit_features
from ._fitted import FittedNetwork as FittedNetwork
from ._network import (
    Backpropagation as Backpropagation,
    StackedMLP as StackedMLP,
    count_weights as count_weights,
    split_layers as split_layers,
)
from ._posterior import Posterior as Posterior
from ._regressor import BayesianMLPRegressor

__all__ = ["BayesianMLPClassifier", "BayesianMLPRegressor"]
