"""The rows on which the report judges a model."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._table import Table, as_table, read_target
from .._task import Classification, Predictions, Task
from .._typing import Array, TableLike
from ..explain import Details, most_uncertain

#: The share of the rows that count as uncertain.
UNCERTAIN_SHARE = 0.2


def positive_class(task: Task, truth: Array | None) -> int | None:
    """Of two classes, return the one that a threshold is on, or else a rare one."""
    if not isinstance(task, Classification) or len(task.classes) != 2:
        return None
    if task.rule.costs is None and truth is not None and np.mean(truth == 0) < 1 / 3:
        return 0
    return task.rule.positive


@dataclass(frozen=True)
class HeldOut:
    """Some rows, the model's predictions, and perhaps the true targets."""

    table: Table
    predictions: Predictions
    #: Of the kind that was explained.
    amounts: Array
    #: Both are numbers, or positions among the classes.
    decisions: Array
    truth: Array | None
    target_name: str | None
    #: Of two classes, the position of the one that the report speaks of.
    positive: int | None

    @classmethod
    def read(cls, details: Details, X: TableLike, y: Any) -> Self:
        details.schema.check_columns(table := as_table(X), "The explainer")
        details.schema.read(table)  # For its errors and warnings.
        predictions = details.model.predict(table)
        decisions = details.task.to_decisions(predictions.prediction)
        amounts = getattr(predictions.uncertainty, details.kind)
        truth = name = None
        if y is not None:
            target = read_target(y, table, "write_report")
            truth, name = details.task.read_truth(target), target.name
        positive = positive_class(details.task, truth)
        return cls(table, predictions, amounts, decisions, truth, name, positive)

    @property
    def uncertain(self) -> Array:
        """The positions of the most uncertain rows, in that order."""
        return most_uncertain(self.amounts, UNCERTAIN_SHARE)
