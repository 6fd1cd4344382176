"""The rows on which the report judges a model."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._models import Outcome
from .._table import Table, as_table, read_target
from .._typing import Array, TableLike
from ..explain import Details
from ..inspection import true_values

#: The share of the rows that count as uncertain.
UNCERTAIN_SHARE = 0.2


@dataclass(frozen=True)
class HeldOut:
    """Some rows, what the model says of them, and perhaps what was so."""

    table: Table
    values: Array
    outcome: Outcome
    #: Of the kind that was explained.
    amounts: Array
    #: Numbers, or places among the classes.
    truth: Array | None
    target_name: str | None

    @classmethod
    def read(cls, details: Details, X: TableLike, y: Any) -> Self:
        details.schema.check_columns(table := as_table(X), "The explainer")
        values, outcome = details.schema.read(table), details.model.predict(table)
        amounts = getattr(outcome.uncertainty, details.kind)
        if y is None:
            return cls(table, values, outcome, amounts, None, None)
        target = read_target(y, table, "write_report")
        truth = true_values(target, details.model.classes)
        return cls(table, values, outcome, amounts, truth, target.name)

    @property
    def uncertain(self) -> Array:
        """The positions of the most uncertain rows, in that order."""
        n_uncertain = max(1, round(UNCERTAIN_SHARE * len(self.amounts)))
        return np.argsort(-self.amounts, kind="stable")[:n_uncertain]
