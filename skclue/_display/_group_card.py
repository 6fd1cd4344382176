"""The card of a summary's group of rows."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._table import Schema
from .._task import Task
from .._typing import Array
from .._wording import format_pair, in_a_list, one_line
from ._cards import Card, Line, describe_effect
from ._phrasing import phrasing_for
from ._pictures import triptych


class Change(NamedTuple):
    """A typical change of one column, among the rows that make one."""

    column: int
    #: The share of the group's rows that do.
    frequency: float
    value: Any
    new_value: Any
    percentile: float
    new_percentile: float
    #: Whether it mostly moves only to keep a tie.
    follows: bool


class Extent(NamedTuple):
    """The bulk of a group's cells in one column: a range, or the common categories."""

    low: float
    high: float
    categories: list[Any] | None


@dataclass(frozen=True)
class GroupFacts:
    """Some rows with similar changes. Each pair is before and after."""

    label: int
    kind: str
    task: Task
    target_name: str | None
    schema: Schema
    #: Of all the summarised rows' uncertainty, what this group's changes remove.
    share: float
    #: As in `Schema.read`.
    values: tuple[Array, Array]
    #: Means over the rows, or else their commonest class.
    uncertainties: tuple[float, float]
    predictions: tuple[Any, Any]
    outputs: tuple[Array, Array]
    n_changed: float
    changes: list[Change]
    #: One for each change.
    extents: list[Extent]
    typical_label: Hashable
    #: Changes, in words, and the number of rows that make them all. That is most or 0.
    headline: list[str]
    n_headline: int

    @property
    def n_rows(self) -> int:
        return len(self.values[0])


def group_card(group: GroupFacts) -> Card:
    """Describe a group."""
    size = f"{group.n_rows:,} row{'s' * (group.n_rows != 1)}"
    names = [one_line(group.schema.names[change.column]) for change in group.changes]
    extents = "; ".join(map(_extent, names, group.extents))
    note = f"A typical row is {one_line(group.typical_label)}."
    means = (np.ma.masked_invalid(v).mean(axis=0).filled(np.nan) for v in group.values)
    return Card(
        f"Group {group.label}",
        f"{size}: explains {group.share:z.0%} of all the uncertainty.",
        sentence(group),
        list(_outcomes(group)),
        list(map(_line, names, group.changes)),
        f"Most have {extents}. {note}" if extents else note,
        picture=triptych(group.schema, *means) if group.schema.image_shape else None,
        share_heading="of rows",
    )


def sentence(group: GroupFacts) -> str:
    """Say in plain words what would make the model surer about a group."""
    effect = describe_effect(*group.uncertainties)
    noun = phrasing_for(group.task).noun(group.kind).capitalize()
    count = f" (in {group.n_headline:,} of {group.n_rows:,} rows)"
    is_partial = 0 < group.n_headline < group.n_rows
    return f"{noun} {effect} with {remedy(group)}{count * is_partial}."


def remedy(group: GroupFacts) -> str:
    """Name the changes that most of a group's rows make."""
    if group.schema.image_shape is not None:
        return f"{group.n_changed:.0f} pixels redrawn"
    return in_a_list(group.headline) or "changes that differ from row to row"


def _outcomes(group: GroupFacts) -> Iterator[Line]:
    words = phrasing_for(group.task, group.target_name)
    yield from words.group_lines(group.predictions, group.outputs)
    yield words.uncertainty_line(group.kind, *group.uncertainties)


def _line(name: str, change: Change) -> Line:
    if np.isnan(change.percentile):
        old, new = one_line(change.value), one_line(change.new_value)
        return Line(name, old, new, None, change.frequency)
    ranks = change.percentile, change.new_percentile
    return Line(
        name, *format_pair(change.value, change.new_value), ranks, change.frequency
    )


def _extent(name: str, extent: Extent) -> str:
    low, high, categories = extent
    if categories is not None:
        return f"{name} {in_a_list([one_line(c) for c in categories], 'or')}"
    least, most = format_pair(low, high)
    return f"{name} {least}" if low == high else f"{name} from {least} to {most}"
