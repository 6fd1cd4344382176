"""Searches for counterfactuals. Nothing here knows of estimators."""

from ._base import Counterfactuals, ExplainedRows, Search, UncertaintyTrend
from ._constraints import CellBounds, Constraints, read_change_costs
from ._examples import Examples
from ._gradient import Generator, GradientSearch, Method, objective_for
from ._latent import LatentSearch
from ._rules import Function, Rules, check_functions, reads
from ._selection import SelectionSearch
from ._sensitivity import GradientStep, unit_step
from ._ufido import MaskSearch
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
    "UncertaintyTrend",
    "Witnesses",
    "check_functions",
    "confirms",
    "fit_witnesses",
    "objective_for",
    "read_change_costs",
    "reads",
    "unit_step",
]
