"""Learn a regressor's uncertainty and intervals from its errors on unseen rows."""

from ._error_model import ErrorModel, error_model_from_state
from ._forest import tree_from_state, tree_to_state
from ._limits import UNLIMITED, natural_limits
from ._predictions import held_out_predictions

__all__ = [
    "UNLIMITED",
    "ErrorModel",
    "error_model_from_state",
    "held_out_predictions",
    "natural_limits",
    "tree_from_state",
    "tree_to_state",
]
