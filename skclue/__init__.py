"""Find out why a model is unsure about a row."""

from . import pipeline
from .bnn import BayesianMLPClassifier, BayesianMLPRegressor, Uncertainty
from .explain import CLUEExplainer, Explanation
from .generative import VAEImputer

__version__ = "0.1.0.dev0"

__all__ = [
    "BayesianMLPClassifier",
    "BayesianMLPRegressor",
    "CLUEExplainer",
    "Explanation",
    "Uncertainty",
    "VAEImputer",
    "pipeline",
]
