"""The card of a summary's group of rows."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._table import Schema
from .._task import Task
from .._typing import Array
from .._wording import class_name, format_pair, in_a_list, one_line
from ._cards import Card, Line, describe_effect, triptych
from ._phrasing import phrasing_for

_NEARLY_ALL = 0.9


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
    #: Of the rows that take up a category, the share that had ``value``.
    value_share: float = 1.0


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
    typical_label: Hashable
    #: Changes, in words, and the number of rows that make them all. That is most or 0.
    headline: list[str]
    n_headline: int
    #: The mean uncertainties of those rows, or else of all.
    headline_uncertainties: tuple[float, float]
    #: Whether most of those rows also make a change that the headline does not name.
    has_other_changes: bool
    #: What sets the rows apart, in words, and the number that have it all; likewise.
    traits: list[str]
    n_traits: int
    #: How many end in the commonest class; 0 for a regressor.
    n_led: int
    #: Whether most drops are those that a lower prediction would usually bring.
    is_owed_to_level: bool

    @property
    def n_rows(self) -> int:
        return len(self.values[0])


def group_card(group: GroupFacts) -> Card:
    """Describe a group."""
    size = f"{group.n_rows:,} row{'s' * (group.n_rows != 1)}"
    names = [one_line(group.schema.names[change.column]) for change in group.changes]
    share = f"{group.share:.0%}" if group.share >= 0.01 else "under 1%"
    means = (np.ma.masked_invalid(v).mean(axis=0).filled(np.nan) for v in group.values)
    return Card(
        subject := f"Group {group.label}",
        f"{subject}, {size}: explains {share} of all the uncertainty.",
        sentence(group),
        list(_outcomes(group)),
        list(map(_line, names, group.changes)),
        " ".join(_notes(group)),
        picture=triptych(group.schema, *means) if group.schema.image_shape else None,
        share_heading="of rows",
    )


def sentence(group: GroupFacts) -> str:
    """Say in plain words what would make the model surer about a group."""
    effect = describe_effect(*group.headline_uncertainties)
    noun = phrasing_for(group.task).noun(group.kind).capitalize()
    count = f" (in {group.n_headline:,} of {group.n_rows:,} rows)"
    is_partial = 0 < group.n_headline < group.n_rows
    others = ", among other changes" * group.has_other_changes
    return f"{noun} {effect} with {remedy(group)}{others}{count * is_partial}."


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
    line = Line(name, "", "", None, change.frequency, change.follows)
    if not np.isnan(change.percentile):
        old, new = format_pair(change.value, change.new_value)
        ranks = change.percentile, change.new_percentile
        return replace(line, old=old, new=new, percentiles=ranks)
    old = one_line(change.value)
    if change.value_share < 1:
        old = f"mostly {old}" if change.value_share > 0.5 else "various"
    return replace(line, old=old, new=one_line(change.new_value))


def _notes(group: GroupFacts) -> Iterator[str]:
    """Say what the rows are like, and what the means in the table would hide."""
    if group.traits and group.n_rows > 1:
        count = (
            "All" if group.n_traits == group.n_rows else f"{group.n_traits:,} of them"
        )
        yield f"{count} have {in_a_list(group.traits)}."
    if 0 < group.n_led < _NEARLY_ALL * group.n_rows:
        label = class_name(group.predictions[1], group.target_name)
        yield f"The changes lead only {group.n_led:,} of them to {label}."
    if group.is_owed_to_level:
        yield "Most gain mainly as the model is usually surer of lower predictions."
    yield f"A typical row is {one_line(group.typical_label)}."
