"""Questions about a fitted model, wrapper or explainer, and its uncertainty."""

from ._attribute import attribute
from ._attribution import Attribution
from ._compare import compare
from ._inspected import Inspected as Inspected
from ._labelling import select_for_labelling
from ._measuring import value_of_measuring
from ._review import review_curve

__all__ = [
    "Attribution",
    "attribute",
    "compare",
    "review_curve",
    "select_for_labelling",
    "value_of_measuring",
]
