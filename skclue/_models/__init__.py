"""One interface to a model's prediction and uncertainty, for every kind of model."""

from ._choice import (
    as_model,
    ends_in_network,
    model_from_state,
    task_state_of,
    wrap_model,
)
from ._classifier import UncertaintyClassifier
from ._copies import RoutesFitParams, TrainingSet
from ._distillation import distil
from ._errors import errors_by_uncertainty
from ._estimator_type import task_of
from ._external import ExternalModel, noting_model
from ._fitting import check_frozen, needs_target, warn_of_retraining
from ._interface import Model, Originals, Outputs, UncertaintyFunction, check_kind
from ._network import NetworkModel
from ._probing import check_unread, probe
from ._regressor import UncertaintyRegressor
from ._sources import nearest_level
from ._steps import Step, flatten, fresh_copy, is_frozen, transform, unfreeze
from ._variants import Variants, differ

__all__ = [
    "ExternalModel",
    "Model",
    "NetworkModel",
    "Originals",
    "Outputs",
    "RoutesFitParams",
    "Step",
    "TrainingSet",
    "UncertaintyClassifier",
    "UncertaintyFunction",
    "UncertaintyRegressor",
    "Variants",
    "as_model",
    "check_frozen",
    "check_kind",
    "check_unread",
    "differ",
    "distil",
    "ends_in_network",
    "errors_by_uncertainty",
    "flatten",
    "fresh_copy",
    "is_frozen",
    "model_from_state",
    "nearest_level",
    "needs_target",
    "noting_model",
    "probe",
    "task_of",
    "task_state_of",
    "transform",
    "unfreeze",
    "warn_of_retraining",
    "wrap_model",
]
