"""What there is to say about a group, ready to be printed or put in a page."""

from collections.abc import Iterator

import numpy as np

from .._wording import format_pair, in_a_list, one_line
from ..explain import Explanation
from ..explain._cards import Card, Line, describe_effect, uncertainty_label
from ..explain._pictures import triptych
from ._groups import Change, Group

_MAX_CHANGES_IN_A_SENTENCE = 3


def group_card(group: Group, everything: Explanation) -> Card:
    """Describe a group of the rows in ``everything``."""
    rows, schema = group.rows, everything._schema
    size = f"{len(rows):,} row{'s' * (len(rows) != 1)}"
    extents = "; ".join(_extent(group, change.column) for change in group.changes)
    note = f"A typical row is {one_line(everything._rows[group.typical])}."
    means = (
        np.ma.masked_invalid(side.values).mean(axis=0).filled(np.nan)
        for side in (rows._before, rows._after)
    )
    return Card(
        f"Group {group.label}",
        f"{size}: explains {group.share:z.0%} of all the uncertainty.",
        sentence(group),
        list(_outcomes(group)),
        [_line(group, change) for change in group.changes],
        f"Most have {extents}. {note}" if extents else note,
        picture=triptych(schema, *means) if schema.image_shape else None,
        share_heading="of rows",
    )


def sentence(group: Group) -> str:
    """Say in plain words what would make the model surer about a group."""
    effect = describe_effect(*group.uncertainties())
    return f"{group.rows.kind.capitalize()} uncertainty {effect} with {remedy(group)}."


def remedy(group: Group) -> str:
    """Name a group's main changes."""
    phrases = []
    for change in group.changes[:_MAX_CHANGES_IN_A_SENTENCE]:
        name = one_line(group.rows._schema.names[change.column])
        if np.isnan(change.percentile):
            old, new = one_line(change.value), one_line(change.new_value)
            phrases.append(f"{name} {new} in place of {old}")
        else:
            phrases.append(
                f"{'higher' if change.new_value > change.value else 'lower'} {name}"
            )
    return (
        in_a_list(phrases)
        or f"{group.rows.changed.sum(axis=1).mean():.0f} pixels redrawn"
    )


def _outcomes(group: Group) -> Iterator[Line]:
    rows, (old, new) = group.rows, group.predictions()
    if rows.classes is None or rows.proba_before is None or rows.proba_after is None:
        yield Line("Mean prediction", *format_pair(old, new))
    else:
        yield Line("Commonest prediction", one_line(old), one_line(new))
        k = 1 if len(rows.classes) == 2 else rows.classes.tolist().index(new)
        chances = (
            float(rows.proba_before[:, k].mean()),
            float(rows.proba_after[:, k].mean()),
        )
        yield Line(
            f"Probability of {one_line(rows.classes[k])}", *format_pair(*chances)
        )
    yield Line(uncertainty_label(rows), *format_pair(*group.uncertainties()))


def _line(group: Group, change: Change) -> Line:
    name = one_line(group.rows._schema.names[change.column])
    if np.isnan(change.percentile):
        old, new = one_line(change.value), one_line(change.new_value)
        return Line(name, old, new, None, change.frequency)
    ranks = change.percentile, change.new_percentile
    return Line(
        name, *format_pair(change.value, change.new_value), ranks, change.frequency
    )


def _extent(group: Group, j: int) -> str:
    name = one_line(group.rows._schema.names[j])
    low, high, categories = group.extent(j)
    if categories is not None:
        return f"{name} {in_a_list([one_line(c) for c in categories], 'or')}"
    least, most = format_pair(low, high)
    return f"{name} {least}" if low == high else f"{name} from {least} to {most}"
