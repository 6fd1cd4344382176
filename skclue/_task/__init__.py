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

from ._classification import Classification, DecisionRule
from ._error_costs import SavesErrorCosts, cost_matrix, has_explicit_costs
from ._measures import (
    ConcaveMeasure,
    Entropy,
    ExpectedCost,
    Measure,
    Members,
    Numbers,
    StandardDeviation,
    class_max,
    class_sum,
    like,
    namespace,
)
from ._task import Predictions, Regression, Task

__all__ = [
    "Classification",
    "ConcaveMeasure",
    "DecisionRule",
    "Entropy",
    "ExpectedCost",
    "Measure",
    "Members",
    "Numbers",
    "Predictions",
    "Regression",
    "SavesErrorCosts",
    "StandardDeviation",
    "Task",
    "class_max",
    "class_sum",
    "cost_matrix",
    "has_explicit_costs",
    "like",
    "namespace",
]
