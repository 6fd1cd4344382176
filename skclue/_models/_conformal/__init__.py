"""Learn a regressor's uncertainty and intervals from its errors on unseen rows."""

from ._error_model import ErrorModel, error_model_from_state
from ._held_out import held_out_predictions
from ._limits import UNLIMITED, natural_limits

__all__ = [
    "UNLIMITED",
    "ErrorModel",
    "error_model_from_state",
    "held_out_predictions",
    "natural_limits",
]
