"""Searches for counterfactuals, on tensors. Nothing here knows of estimators."""

from ._constraints import CellBounds, Constraints
from ._dense import DenseSearch
from ._descent import Descent
from ._following import TieKeeper
from ._gradient_step import GradientStep, unit_step
from ._interfaces import Generator, Search, Trace
from ._masking import MaskSearch
from ._objective import Goal, Objective
from ._sparse import Exemplars, Preferences, SparseSearch
from ._usual import UsualUncertainty

__all__ = [
    "CellBounds",
    "Constraints",
    "DenseSearch",
    "Descent",
    "Exemplars",
    "Generator",
    "Goal",
    "GradientStep",
    "MaskSearch",
    "Objective",
    "Preferences",
    "Search",
    "SparseSearch",
    "TieKeeper",
    "Trace",
    "UsualUncertainty",
    "unit_step",
]
