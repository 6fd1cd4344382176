"""One interface to a model's prediction and uncertainty, for every kind of model."""

from ._interface import Model, Originals, Outcome, UncertaintyFunction
from ._network import NetworkModel
from ._probing import probe
from ._steps import Step, flatten, transform, unfreeze

__all__ = [
    "Model",
    "NetworkModel",
    "Originals",
    "Outcome",
    "Step",
    "UncertaintyFunction",
    "flatten",
    "probe",
    "transform",
    "unfreeze",
]
