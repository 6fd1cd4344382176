"""Models that have a ``predict_uncertainty`` of their own."""

from typing import Any

import numpy as np

from ..._task import Entropy, StandardDeviation, Task
from ..._typing import Array, TableLike
from ...bnn import BayesianMLP, FittedNetwork
from ._parts import Parts


def read_skclue(model: Any, X: TableLike, task: Task) -> Parts | None:
    """Ask one of skclue's networks or wrappers, which can use any measure."""
    if isinstance(model, BayesianMLP) and task.classes is not None:
        return Parts(**vars(FittedNetwork(model).predict(X, task).uncertainty))
    if not hasattr(model, "_uncertainty_parts"):
        return None
    return model._uncertainty_parts(X, task)


def read_own(model: Any, X: TableLike, task: Task) -> Parts | None:
    """Take anything with the attributes of an `Uncertainty`, or else just the total."""
    is_usual_measure = isinstance(task.measure, Entropy | StandardDeviation)
    if not (is_usual_measure and hasattr(model, "predict_uncertainty")):
        return None
    answer = model.predict_uncertainty(X)
    if not hasattr(answer, "total"):
        return Parts(np.asarray(answer, dtype=float))

    def part(kind: str) -> Array | None:
        values = np.asarray(getattr(answer, kind, np.nan), dtype=float)
        return None if np.isnan(values).all() else values

    total = np.asarray(answer.total, dtype=float)
    return Parts(total, part("epistemic"), part("aleatoric"))
