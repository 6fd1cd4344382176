"""Models that have a ``predict_uncertainty`` of their own."""

from typing import Any

import numpy as np

from ..._task import Task
from ..._typing import Array, TableLike
from ...bnn import FittedNetwork
from ._parts import Parts


def read_network(model: Any, X: TableLike, task: Task) -> Parts:
    """Ask one of skclue's classifiers, which can use any measure."""
    return Parts(**vars(FittedNetwork(model).predict(X, task).uncertainty))


def read_wrapper(model: Any, X: TableLike, task: Task, *, split: bool) -> Parts:
    """Ask one of skclue's wrappers, which can too."""
    return model._uncertainty_parts(X, task, split=split)


def read_own(model: Any, X: TableLike, task: Task) -> Parts:
    """Take anything with the attributes of an `Uncertainty`, or else just the total."""
    answer = model.predict_uncertainty(X)
    if not hasattr(answer, "total"):
        return Parts(np.asarray(answer, dtype=float))

    def part(kind: str) -> Array | None:
        values = np.asarray(getattr(answer, kind, np.nan), dtype=float)
        return None if np.isnan(values).all() else values

    total = np.asarray(answer.total, dtype=float)
    return Parts(total, part("epistemic"), part("aleatoric"))
