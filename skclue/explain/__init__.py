"""Explain a model's uncertainty by the changes that would remove it."""

from ._base import Explainer, check_kind, model_of
from ._clue import CLUEExplainer
from ._details import Details
from ._explanation import Explanation, cards_of, details_of
from ._parts import FittedExplainer
from ._rows import most_uncertain
from ._score import column_weight, trade_off_score
from ._sensitivity import SensitivityExplainer
from ._shares import shapley_design
from ._ufido import UFIDOExplainer

__all__ = [
    "CLUEExplainer",
    "Details",
    "Explainer",
    "Explanation",
    "FittedExplainer",
    "SensitivityExplainer",
    "UFIDOExplainer",
    "cards_of",
    "check_kind",
    "column_weight",
    "details_of",
    "model_of",
    "most_uncertain",
    "shapley_design",
    "trade_off_score",
]
