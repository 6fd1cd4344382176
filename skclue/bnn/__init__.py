"""Bayesian neural networks that say how unsure they are, and why."""

from ._classifier import BayesianMLPClassifier
from ._regressor import BayesianMLPRegressor

__all__ = ["BayesianMLPClassifier", "BayesianMLPRegressor"]
