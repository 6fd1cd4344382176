"""The rows on which the report judges a model."""

from dataclasses import dataclass
from typing import Any, Self

from .._models import Outcome, predicted_values, true_values
from .._table import Table, as_table, read_target
from .._typing import Array, TableLike
from ..explain import Details, most_uncertain

#: The share of the rows that count as uncertain.
UNCERTAIN_SHARE = 0.2


@dataclass(frozen=True)
class HeldOut:
    """Some rows, what the model says of them, and perhaps what was so."""

    table: Table
    outcome: Outcome
    #: Of the kind that was explained.
    amounts: Array
    #: Both are numbers, or places among the classes.
    predicted: Array
    truth: Array | None
    target_name: str | None

    @classmethod
    def read(cls, details: Details, X: TableLike, y: Any) -> Self:
        details.schema.check_columns(table := as_table(X), "The explainer")
        details.schema.read(table)  # For its errors and warnings.
        outcome = details.model.predict(table)
        predicted = predicted_values(outcome, details.model.classes)
        amounts = getattr(outcome.uncertainty, details.kind)
        if y is None:
            return cls(table, outcome, amounts, predicted, None, None)
        target = read_target(y, table, "write_report")
        truth = true_values(target, details.model.classes)
        return cls(table, outcome, amounts, predicted, truth, target.name)

    @property
    def uncertain(self) -> Array:
        """The positions of the most uncertain rows, in that order."""
        return most_uncertain(self.amounts, UNCERTAIN_SHARE)
