"""The rows on which the report judges a model."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._evidence import suspected_leaks
from .._models import HeldOutRows
from .._table import as_table
from .._task import Classification, Task
from .._typing import Array, TableLike
from .._wording import one_line
from ..explain import Explanation, details_of, model_of


def positive_class(task: Task, truth: Array | None) -> int | None:
    """Of two classes, return the one that a threshold is on, or else a rare one."""
    if not isinstance(task, Classification) or len(task.classes) != 2:
        return None
    if task.rule.costs is None and truth is not None and np.mean(truth == 0) < 1 / 3:
        return 0
    return task.rule.positive


@dataclass(frozen=True, kw_only=True)
class HeldOut(HeldOutRows):
    """Those rows, with what several parts of the report work out from them."""

    #: Of the kind that was explained.
    amounts: Array
    #: Numbers, or positions among the classes.
    decisions: Array
    #: Of two classes, the position of the one whose catch and calibration are shown.
    positive: int | None

    @classmethod
    def of(
        cls, e: Explanation, X: TableLike, y: Any, groups: Any, held_out: bool | str
    ) -> Self:
        details = details_of(e)
        details.schema.check_columns(table := as_table(X), "The explainer")
        details.schema.read(table)  # For its errors and warnings.
        rows = HeldOutRows.read(model_of(e), table, y, groups=groups, held_out=held_out)
        return cls(
            **vars(rows),
            amounts=getattr(rows.predictions.uncertainty, details.kind),
            decisions=details.task.to_decisions(rows.predictions.prediction),
            positive=positive_class(details.task, rows.truth),
        )

    @property
    def leaks(self) -> list[str]:
        """The names of the model's columns that seem to give the target away."""
        found = [] if self.target is None else suspected_leaks(self.table, self.target)
        read = (j for j in found if j not in self.clusters.unread)
        return [one_line(self.table.labels[j]) for j in read]

    def independent_share(self, values: Array) -> float:
        """Return the share of their number that the rows count for, in a mean."""
        rows = np.flatnonzero(self.counts)
        return self.clusters.effective_size(rows, values[rows]) / len(values)

    def has_at_its_top(self, amounts: Array) -> bool:
        """Tell whether some amounts are those of the most uncertain of these rows."""
        top = np.sort(self.amounts)[-len(amounts) :]
        return len(top) < len(self.amounts) and np.allclose(
            top, np.sort(amounts), atol=0
        )
