"""Explain a model's uncertainty by the changes that would remove it."""

from ._base import Explainer, model_of
from ._clue import CLUEExplainer
from ._details import Details
from ._explanation import Explanation, cards_of, details_of
from ._generative import GenerativeExplainer
from ._parts import ExplainerParts, parts_of
from ._rows import most_uncertain
from ._score import column_weight, trade_off_score
from ._sensitivity import SensitivityExplainer
from ._ufido import UFIDOExplainer

__all__ = [
    "CLUEExplainer",
    "Details",
    "Explainer",
    "ExplainerParts",
    "Explanation",
    "GenerativeExplainer",
    "SensitivityExplainer",
    "UFIDOExplainer",
    "cards_of",
    "column_weight",
    "details_of",
    "model_of",
    "most_uncertain",
    "parts_of",
    "trade_off_score",
]
