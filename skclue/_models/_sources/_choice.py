"""Find the source that suits a model."""

from typing import Any

from sklearn.compose import TransformedTargetRegressor

from ..._task import Task
from ..._typing import TableLike
from .._steps import last_step
from ._boosting import read_catboost, read_ngboost
from ._ensembles import read_ensemble
from ._gaussian import read_gaussian
from ._intervals import read_width
from ._own import read_own, read_skclue
from ._parts import Parts
from ._target import in_target_units

_SOURCES = (
    read_skclue,
    read_own,
    read_ensemble,
    read_gaussian,
    read_ngboost,
    read_catboost,
    read_width,
)


def read_parts(estimator: Any, X: TableLike, task: Task) -> Parts:
    """Return all that a fitted model, or a pipeline that ends in one, can tell."""
    model, X = last_step(estimator, X)
    if isinstance(model, TransformedTargetRegressor):
        return in_target_units(model, X, read_parts(model.regressor_, X, task))
    answers = (source(model, X, task) for source in _SOURCES)
    return next((parts for parts in answers if parts is not None), Parts())
