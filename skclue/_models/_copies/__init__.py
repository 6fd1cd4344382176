"""Fit copies of a user's model to parts of the rows, as the model was fitted."""

from ._resampling import Resampling
from ._template import CannotRefitError, template_of
from ._training_set import RoutesFitParams, TrainingSet

__all__ = [
    "CannotRefitError",
    "Resampling",
    "RoutesFitParams",
    "TrainingSet",
    "template_of",
]
