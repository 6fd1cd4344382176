"""The rows on which the report judges a model."""

from dataclasses import dataclass
from typing import Any, Self

from .._table import Table, as_table, read_target
from .._task import Predictions
from .._typing import Array, TableLike
from ..explain import Details, most_uncertain

#: The share of the rows that count as uncertain.
UNCERTAIN_SHARE = 0.2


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

    @classmethod
    def read(cls, details: Details, X: TableLike, y: Any) -> Self:
        details.schema.check_columns(table := as_table(X), "The explainer")
        details.schema.read(table)  # For its errors and warnings.
        predictions = details.model.predict(table)
        decisions = details.task.to_decisions(predictions.prediction)
        amounts = getattr(predictions.uncertainty, details.kind)
        if y is None:
            return cls(table, predictions, amounts, decisions, None, None)
        target = read_target(y, table, "write_report")
        truth = details.task.read_truth(target)
        return cls(table, predictions, amounts, decisions, truth, target.name)

    @property
    def uncertain(self) -> Array:
        """The positions of the most uncertain rows, in that order."""
        return most_uncertain(self.amounts, UNCERTAIN_SHARE)
