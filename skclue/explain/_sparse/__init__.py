"""The masked search that section 6.2 of Antorán (2019) calls for."""

from ._exemplars import Exemplars, collect_exemplars
from ._judge import Terms
from ._search import SparseSearch

__all__ = ["Exemplars", "SparseSearch", "Terms", "collect_exemplars"]
