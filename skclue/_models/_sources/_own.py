"""Models that have a ``predict_uncertainty`` of their own."""

from typing import Any

import numpy as np

from ..._task import Task
from ..._typing import Array, TableLike
from ._parts import Parts


def read_own(model: Any, X: TableLike, task: Task) -> Parts | None:
    """Take anything with the attributes of an `Uncertainty`, or else just the total."""
    if not hasattr(model, "predict_uncertainty"):
        return None
    answer = model.predict_uncertainty(X)
    if not hasattr(answer, "total"):
        return Parts(np.asarray(answer, dtype=float))

    def part(kind: str) -> Array | None:
        values = np.asarray(getattr(answer, kind, np.nan), dtype=float)
        return None if np.isnan(values).all() else values

    total = np.asarray(answer.total, dtype=float)
    return Parts(total, part("epistemic"), part("aleatoric"))
