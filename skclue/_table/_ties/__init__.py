"""Rules that a table's rows keep, and how to keep them in new rows.

All of it works on values, as `Schema.read` gives them.
"""

from ._grid_search import commonest
from ._interface import Draft, Tie
from ._ties import Ties

__all__ = ["Draft", "Tie", "Ties", "commonest"]
