"""Choose how an estimator is explained: by its own slopes, or through a wrapper."""

from typing import Any

from sklearn.frozen import FrozenEstimator

from .._table import Table
from .._typing import Seed, State
from ..bnn import BayesianMLP
from ._classifier import UncertaintyClassifier
from ._estimator_type import task_of
from ._external import ExternalModel
from ._interface import Model
from ._network import NetworkModel
from ._regressor import UncertaintyRegressor
from ._steps import flatten, is_frozen, unfreeze
from ._wrapper import Wrapper


def ends_in_network(estimator: Any) -> bool:
    """Tell whether it is one of skclue's networks that predicts."""
    steps = list(flatten(estimator))
    return bool(steps) and isinstance(steps[-1].estimator, BayesianMLP)


def wrap_model(estimator: Any, error_costs: Any, random_state: Seed) -> Wrapper:
    """Return the unfitted wrapper for a model's task."""
    if task_of(estimator) == "regression":
        return UncertaintyRegressor(estimator, random_state=random_state)
    return UncertaintyClassifier(
        estimator, error_costs=error_costs, random_state=random_state
    )


def task_state_of(wrapper: Wrapper) -> State | None:
    """Return the measure and the decision rule that a classifier's wrapper chose."""
    return getattr(wrapper, "_task_state", None)


def as_model(estimator: Any, table: Table) -> Model:
    """Return a fitted estimator or wrapper as a model, given rows that it takes."""
    if ends_in_network(estimator):
        return NetworkModel.with_costs(estimator, "auto")
    if not isinstance(wrapper := unfreeze(estimator), Wrapper):
        frozen = estimator if is_frozen(estimator) else FrozenEstimator(estimator)
        wrapper = wrap_model(frozen, "auto", random_state=0).fit(table.native)
    return ExternalModel.of(wrapper, table)


def model_from_state(state: State) -> Model:
    """Undo `Model.to_state`."""
    if "network" in state:
        return NetworkModel.from_state(state)
    return ExternalModel(**state)
