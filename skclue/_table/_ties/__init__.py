"""Ties: rules among columns that the training rows obey, and that new rows should too.

The kinds are one-hot groups (`Dummies`), pairs of levels that never occur together
(`Exclusions`), inequalities (`Ordering`), and sums and products (`Formula`). When a
cell changes, the cells that must change with it are its *followers*.

All of it works on values, as `Schema.read` gives them.
"""

from ._grid_search import commonest
from ._interface import Draft, Tie
from ._ties import Ties

__all__ = ["Draft", "Tie", "Ties", "commonest"]
