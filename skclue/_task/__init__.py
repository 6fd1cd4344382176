"""What a model predicts (the task), and how its uncertainty is measured (the measure).

A prediction has three forms:

output
    What the user's model returns: means, (rows,), or probabilities, (rows, classes).
raw
    What networks and searches work with, (rows, outputs): the standardised mean, or
    the log-probabilities.
decision
    The mean, or the position of the predicted class.
"""

from ._classification import Classification
from ._measures import ConcaveMeasure, Entropy, Measure, Members, StandardDeviation
from ._predictions import Predictions
from ._regression import Regression
from ._task import Task

__all__ = [
    "Classification",
    "ConcaveMeasure",
    "Entropy",
    "Measure",
    "Members",
    "Predictions",
    "Regression",
    "StandardDeviation",
    "Task",
]
