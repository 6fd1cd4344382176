"""One interface to a model's prediction and uncertainty, for every kind of model."""

from ._classifier import UncertaintyClassifier
from ._estimators import (
    Step,
    check_frozen,
    choose_task,
    copy_rows,
    declared_codes,
    flatten,
    fresh_copy,
    is_frozen,
    needs_target,
    parts_within,
    task_of,
    transform,
    unfreeze,
    warn_of_retraining,
)
from ._held_out import HeldOutRows, errors_by_uncertainty
from ._libraries import is_function, unadapted
from ._model import (
    Model,
    Variants,
    check_kind,
    differ,
    ends_in_network,
    noting_model,
    task_state_of,
    wrap_model,
)
from ._probing import probe
from ._regressor import UncertaintyRegressor
from ._slopes import Outputs, UncertaintyFunction, differentiable
from ._sources import nearest_level
from ._surrogate import distil
from ._training_set import RoutesFitParams, TrainingSet
from ._unread import check_unread, unread_columns

__all__ = [
    "HeldOutRows",
    "Model",
    "Outputs",
    "RoutesFitParams",
    "Step",
    "TrainingSet",
    "UncertaintyClassifier",
    "UncertaintyFunction",
    "UncertaintyRegressor",
    "Variants",
    "check_frozen",
    "check_kind",
    "check_unread",
    "choose_task",
    "copy_rows",
    "declared_codes",
    "differ",
    "differentiable",
    "distil",
    "ends_in_network",
    "errors_by_uncertainty",
    "flatten",
    "fresh_copy",
    "is_frozen",
    "is_function",
    "nearest_level",
    "needs_target",
    "noting_model",
    "parts_within",
    "probe",
    "task_of",
    "task_state_of",
    "transform",
    "unadapted",
    "unfreeze",
    "unread_columns",
    "warn_of_retraining",
    "wrap_model",
]
