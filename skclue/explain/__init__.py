"""Explain a model's uncertainty by the changes that would remove it."""

from ._base import Explainer, model_of
from ._clue import CLUEExplainer
from ._explanation import Explanation, cards_of, details_of
from ._score import column_weight, trade_off_score
from ._sensitivity import SensitivityExplainer
from ._ufido import UFIDOExplainer

__all__ = [
    "CLUEExplainer",
    "Explainer",
    "Explanation",
    "SensitivityExplainer",
    "UFIDOExplainer",
    "cards_of",
    "column_weight",
    "details_of",
    "model_of",
    "trade_off_score",
]
