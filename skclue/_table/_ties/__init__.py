"""Ties: rules among columns that the training rows obey, and that new rows should too.

`Dependence` is the general kind. `Formula` and `Ordering` are exact where it is not.
When a cell changes, the cells that must change with it are its *followers*. All of it
works on values, as `Schema.read` gives them.
"""

from ._base import Draft, Tie
from ._dependence_search import find_dummies
from ._ties import Ties, find_ties

__all__ = ["Draft", "Tie", "Ties", "find_dummies", "find_ties"]
