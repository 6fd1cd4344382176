"""Rules that a table's rows keep, and how to keep them in new rows.

All of it works on values, as `Schema.read` gives them.
"""

from ._interface import Draft, Tie
from ._steps import Steps, commonest
from ._ties import Ties

__all__ = ["Draft", "Steps", "Tie", "Ties", "commonest"]
