"""Explain a model's uncertainty by the changes that would remove it."""

# What is not in __all__ is for the rest of skclue, and may change.
from ._base import (
    Explainer as Explainer,
    model_of as model_of,
    most_uncertain as most_uncertain,
    trade_off_grid as trade_off_grid,
)
from ._clue import CLUEExplainer
from ._explanation import (
    Explanation,
    cards_of as cards_of,
    details_of as details_of,
    outcomes_on as outcomes_on,
)
from ._fitted import (
    FittedExplainer as FittedExplainer,
    fitted_explainer as fitted_explainer,
)
from ._generative import GenerativeExplainer as GenerativeExplainer
from ._guesses import guessing as guessing, trace_gaps as trace_gaps
from ._score import column_weight as column_weight, trade_off_score as trade_off_score
from ._sensitivity import SensitivityExplainer
from ._ufido import UFIDOExplainer

__all__ = ["CLUEExplainer", "Explanation", "SensitivityExplainer", "UFIDOExplainer"]
