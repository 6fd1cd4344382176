"""A line for each explained row, for a reviewer's spreadsheet."""

from typing import Any

import numpy as np
import pandas as pd

from .._display import Card, reason
from .._table import wrap
from .._task import Classification
from .._typing import Array
from ._details import Details


def queue(details: Details, status: Array, cards: list[Card]) -> pd.DataFrame:
    """Return the frame of ``Explanation.to_frame(per="row")``."""
    before, after, task = (
        details.before.predictions,
        details.after.predictions,
        details.task,
    )
    columns: dict[str, Any] = {"prediction": before.prediction}
    if isinstance(task, Classification):
        shown = task.to_decisions(before.prediction)
        if len(task.classes) == 2:
            shown = np.full(len(shown), task.rule.positive)
        columns["probability"] = before.output[np.arange(len(shown)), shown]
        columns["probability_of"] = task.classes[shown]
    else:
        columns["interval_low"], columns["interval_high"] = details.intervals.T
    columns |= {
        "uncertainty_before": getattr(before.uncertainty, details.kind),
        "uncertainty_after": getattr(after.uncertainty, details.kind),
        "status": status,
        "reason": np.array(list(map(reason, cards)), dtype=str),
    }
    own = wrap(details.table).own_index
    index = details.labels if own is None else own
    if index.nlevels == 1 and index.inferred_type.startswith("mixed"):
        index = index.astype(str)
    if index.names == [None] or index.name in columns:
        index = index.rename("row")
    return pd.DataFrame(columns, index).infer_objects()
