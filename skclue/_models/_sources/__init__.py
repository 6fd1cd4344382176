"""What each kind of model can tell of its own uncertainty, a file for each.

A source takes a fitted estimator, the rows that it gets, and the task. It returns
`Parts`, and `find_source` says which suits an estimator. Models of other libraries than
scikit-learn are known by what they offer, so none of those is imported.
"""

from ._boosting import is_one_against_all, predicts_likeliest, predicts_variance_too
from ._choice import Source, find_source, gives_output, read_parts
from ._ensembles import leaf_means, member_weights, out_of_bag
from ._gaussian import takes_return_std
from ._intervals import (
    USUAL_LEVEL,
    has_intervals,
    interval_levels,
    nearest_level,
    normal_interval,
    read_interval,
)
from ._parts import Parts

__all__ = [
    "USUAL_LEVEL",
    "Parts",
    "Source",
    "find_source",
    "gives_output",
    "has_intervals",
    "interval_levels",
    "is_one_against_all",
    "leaf_means",
    "member_weights",
    "nearest_level",
    "normal_interval",
    "out_of_bag",
    "predicts_likeliest",
    "predicts_variance_too",
    "read_interval",
    "read_parts",
    "takes_return_std",
]
