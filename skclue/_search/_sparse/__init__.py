"""The masked search that section 6.2 of Antorán (2019) calls for."""

from ._exemplars import Exemplars
from ._search import SparseSearch
from ._settings import Preferences

__all__ = ["Exemplars", "Preferences", "SparseSearch"]
