"""The plain records from which a row's card is written."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from .._table import Schema
from .._task import Task
from .._typing import Array


class Interval(NamedTuple):
    """A range for a regressor's target, and the probability that it lies within."""

    low: float
    high: float
    level: float

    @classmethod
    def of_rows(cls, ends: Array, level: float) -> list[Self]:
        """Return one for each row of a (rows, 2) array."""
        return [cls(low, high, level) for low, high in ends]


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
    interval: Interval | None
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
