"""Questions about a fitted model, wrapper or explainer, and its uncertainty."""

# What is not in __all__ is for the rest of skclue, and may change.
from ._attribute import attribute
from ._attribution import Attribution
from ._compare import compare
from ._inspected import Inspected as Inspected
from ._labelling import select_for_labelling
from ._measuring import value_of_measuring
from ._review import review_curve, review_threshold, threshold_for as threshold_for
from ._segments import Evidence as Evidence, find_segments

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
