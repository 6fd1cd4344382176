"""What is known of one explained row."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._table import Schema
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
    #: Each kind of uncertainty, then the mean or the probabilities.
    figures: Array
    figure_percentiles: Array


@dataclass(frozen=True)
class RowFacts:
    """A row and its counterfactual."""

    label: Hashable
    status: str
    kind: str
    classes: Array | None
    target_name: str | None
    schema: Schema
    before: RowState
    after: RowState
    #: A regressor's, before and after.
    intervals: Array | None
    #: The aleatoric and the epistemic part, on the scale on which they add up.
    parts: tuple[float, float]
    gaps: list[Gap]
    changed: Array
    follows: Array
    #: Each column's share of the drop, and that of a lower prediction.
    shares: Array
    level_share: float
