"""The plain records from which a row's card is written."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._table import Schema
from .._task import Task
from .._typing import Array

#: The probability of the intervals that are shown.
INTERVAL_LEVEL = 0.9


class Gap(NamedTuple):
    """A cell whose value the model does not know."""

    column: Hashable
    is_label: bool
    #: As it was given.
    cell: Any
    #: Whether the model would be surer if it did; None if that was not tried.
    matters: bool | None


class RowState(NamedTuple):
    """A row before or after its change."""

    #: As in `Schema.read`.
    values: Array
    value_percentiles: Array
    prediction: Any
    #: The mean alone, or the probabilities.
    output: Array
    output_percentiles: Array
    #: A regressor's, at `INTERVAL_LEVEL`.
    interval: Array | None
    #: By kind.
    uncertainty: dict[str, float]
    uncertainty_percentiles: dict[str, float]


@dataclass(frozen=True)
class RowFacts:
    """A row and its counterfactual."""

    label: Hashable
    status: str
    kind: str
    task: Task
    target_name: str | None
    schema: Schema
    before: RowState
    after: RowState
    gaps: list[Gap]
    changed: Array
    follows: Array
    #: Each column's share of the drop, and that of a lower prediction.
    shares: Array
    level_share: float
    #: The positions of the classes of `Explanation.sides`, if there are any.
    side_classes: list[int]
