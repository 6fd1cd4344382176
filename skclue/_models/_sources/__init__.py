"""What each kind of model can tell of its own uncertainty, a file for each.

A source takes a fitted estimator, the rows that it gets, and the task. It returns
`Parts`, or None if the estimator is not of its kind. Models of other libraries than
scikit-learn are known by what they offer, so none of those is imported.
"""

from ._boosting import predicts_variance_too
from ._choice import read_parts
from ._ensembles import out_of_bag
from ._parts import Parts
from ._residuals import ResidualModel

__all__ = [
    "Parts",
    "ResidualModel",
    "out_of_bag",
    "predicts_variance_too",
    "read_parts",
]
