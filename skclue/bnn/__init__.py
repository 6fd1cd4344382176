"""Bayesian neural networks that say how unsure they are, and why."""

from ._base import BayesianMLP
from ._classifier import BayesianMLPClassifier
from ._fitted import FittedNetwork
from ._posterior import Posterior
from ._regressor import BayesianMLPRegressor

__all__ = [
    "BayesianMLP",
    "BayesianMLPClassifier",
    "BayesianMLPRegressor",
    "FittedNetwork",
    "Posterior",
]
