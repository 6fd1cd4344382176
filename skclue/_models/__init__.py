"""One interface to a model's prediction and uncertainty, for every kind of model."""

from ._choice import ends_in_network, model_from_state, wrap_model
from ._classifier import UncertaintyClassifier
from ._distillation import distil
from ._errors import curve_of, predicted_values, true_values
from ._external import ExternalModel, blaming
from ._fitting import needs_target, warn_of_retraining
from ._interface import Model, Originals, Outcome, UncertaintyFunction, locations_of
from ._network import NetworkModel
from ._probing import ignores, probe
from ._regressor import UncertaintyRegressor
from ._steps import Step, flatten, fresh_copy, is_frozen, transform, unfreeze
from ._task import task_of
from ._variants import Variants, differ

__all__ = [
    "ExternalModel",
    "Model",
    "NetworkModel",
    "Originals",
    "Outcome",
    "Step",
    "UncertaintyClassifier",
    "UncertaintyFunction",
    "UncertaintyRegressor",
    "Variants",
    "blaming",
    "curve_of",
    "differ",
    "distil",
    "ends_in_network",
    "flatten",
    "fresh_copy",
    "ignores",
    "is_frozen",
    "locations_of",
    "model_from_state",
    "needs_target",
    "predicted_values",
    "probe",
    "task_of",
    "transform",
    "true_values",
    "unfreeze",
    "warn_of_retraining",
    "wrap_model",
]
