"""Explain a model's uncertainty by the changes that would remove it."""

from ._clue import CLUEExplainer
from ._explanation import Explanation
from ._sensitivity import SensitivityExplainer
from ._ufido import UFIDOExplainer

__all__ = ["CLUEExplainer", "Explanation", "SensitivityExplainer", "UFIDOExplainer"]
