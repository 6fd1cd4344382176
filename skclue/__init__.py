"""Find out why a model is unsure about a row."""

import importlib
from types import ModuleType

from . import datasets, inspection, metrics, pipeline
from ._models import UncertaintyClassifier, UncertaintyRegressor
from ._report import write_report
from ._uncertainty import Uncertainty
from .bnn import BayesianMLPClassifier, BayesianMLPRegressor
from .explain import CLUEExplainer, Explanation, SensitivityExplainer, UFIDOExplainer
from .generative import GroundTruth, VAEACImputer, VAEImputer
from .summary import CLUESummariser, Summary

__version__ = "0.1.0.dev0"

__all__ = [
    "BayesianMLPClassifier",
    "BayesianMLPRegressor",
    "CLUEExplainer",
    "CLUESummariser",
    "Explanation",
    "GroundTruth",
    "SensitivityExplainer",
    "Summary",
    "UFIDOExplainer",
    "Uncertainty",
    "UncertaintyClassifier",
    "UncertaintyRegressor",
    "VAEACImputer",
    "VAEImputer",
    "datasets",
    "inspection",
    "metrics",
    "pipeline",
    "write_report",
]


def __getattr__(name: str) -> ModuleType:
    # Only plots need matplotlib, so they load on demand.
    if name == "plot":
        return importlib.import_module(".plot", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
