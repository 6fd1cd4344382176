"""Questions about a fitted model, wrapper or explainer, and its uncertainty."""

from ._attribute import attribute
from ._attribution import Attribution
from ._compare import compare
from ._inspected import Inspected
from ._labelling import select_for_labelling
from ._measuring import value_of_measuring
from ._review import review_curve, review_threshold, threshold_for
from ._segments import Evidence, find_segments

# For the report and the plots, under names that promise nothing.
_Evidence, _Inspected, _threshold_for = Evidence, Inspected, threshold_for
del Evidence, Inspected, threshold_for

__all__ = [
    "Attribution",
    "attribute",
    "compare",
    "find_segments",
    "review_curve",
    "review_threshold",
    "select_for_labelling",
    "value_of_measuring",
]
