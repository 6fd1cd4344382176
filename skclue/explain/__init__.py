"""Explain a model's uncertainty by the changes that would remove it."""

from ._base import Explainer, model_of, most_uncertain, trade_off_grid
from ._clue import CLUEExplainer
from ._explanation import Explanation, cards_of, details_of, outcomes_on
from ._generative import GenerativeExplainer
from ._guesses import guessing, trace_gaps
from ._parts import ExplainerParts, parts_of
from ._score import column_weight, trade_off_score
from ._sensitivity import SensitivityExplainer
from ._ufido import UFIDOExplainer

__all__ = [
    "CLUEExplainer",
    "Explainer",
    "ExplainerParts",
    "Explanation",
    "GenerativeExplainer",
    "SensitivityExplainer",
    "UFIDOExplainer",
    "cards_of",
    "column_weight",
    "details_of",
    "guessing",
    "model_of",
    "most_uncertain",
    "outcomes_on",
    "parts_of",
    "trace_gaps",
    "trade_off_grid",
    "trade_off_score",
]
