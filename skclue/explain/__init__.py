"""Explain a model's uncertainty by the changes that would remove it."""

from ._clue import CLUEExplainer
from ._explanation import Explanation

__all__ = ["CLUEExplainer", "Explanation"]
