"""Bayesian neural networks that say how unsure they are, and why."""

from ._classifier import BayesianMLPClassifier
from ._regressor import BayesianMLPRegressor
from ._uncertainty import Uncertainty

__all__ = ["BayesianMLPClassifier", "BayesianMLPRegressor", "Uncertainty"]
