"""Likelihoods: the distribution of each kind of target, given a network's outputs.

A `Likelihood` scores outputs in training, and pools those of the posterior samples
into the `Predictive` distribution, from which every prediction is read.
"""

from ._base import Likelihood, NumericLikelihood, P, Predictive
from ._categorical import Categorical, ClassProbabilities
from ._choice import LIKELIHOODS, fit_likelihood, likelihood_from_state
from ._distributions import PredictiveMixture
from ._gaussian import Gaussian

__all__ = [
    "LIKELIHOODS",
    "Categorical",
    "ClassProbabilities",
    "Gaussian",
    "Likelihood",
    "NumericLikelihood",
    "P",
    "Predictive",
    "PredictiveMixture",
    "fit_likelihood",
    "likelihood_from_state",
]
