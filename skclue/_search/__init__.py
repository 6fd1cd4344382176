"""Searches for counterfactuals. Nothing here knows of estimators."""

from ._constraints import CellBounds, Constraints
from ._examples import Examples
from ._goal import UsualUncertainty
from ._gradient import (
    Generator,
    GradientSearch,
    GradientStep,
    LatentSearch,
    MaskSearch,
    Method,
    objective_for,
    unit_step,
)
from ._rows import Counterfactuals, ExplainedRows, Search
from ._rules import Function, Rules, check_functions, reads
from ._selection import SelectionSearch
from ._witnesses import LabelledRows, ModelAsWitness, Witnesses, confirms, fit_witnesses

__all__ = [
    "CellBounds",
    "Constraints",
    "Counterfactuals",
    "Examples",
    "ExplainedRows",
    "Function",
    "Generator",
    "GradientSearch",
    "GradientStep",
    "LabelledRows",
    "LatentSearch",
    "MaskSearch",
    "Method",
    "ModelAsWitness",
    "Rules",
    "Search",
    "SelectionSearch",
    "UsualUncertainty",
    "Witnesses",
    "check_functions",
    "confirms",
    "fit_witnesses",
    "objective_for",
    "reads",
    "unit_step",
]
