"""The card of one explained row."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .._table import CategoricalColumn
from .._wording import format_pair, one_line
from ._cards import Card, Line, describe_effect
from ._doubts import doubts
from ._phrasing import ClassPhrasing, Phrasing, phrasing_for
from ._pictures import triptych
from ._row_facts import RowFacts

# Percentiles are ratios of counts, so a shift of just the limit must not be lost.
_SLACK = 1e-9
_LEVEL_NOTE = (
    "Most of this drop comes from lowering the prediction, where the model is always "
    "surer."
)


def row_card(row: RowFacts, sides: list[RowFacts], min_shift: float) -> Card:
    """Describe a row, showing the changes of at least ``min_shift`` points."""
    words = phrasing_for(row.task, row.target_name)
    card = _card(row, words, min_shift)
    if not (sides and isinstance(words, ClassPhrasing)):
        return card
    cards = []
    for k, side in zip(row.side_classes, sides, strict=True):
        if side.status == "explained":
            verdict = f"{words.side(side.after, k)}."
            own = replace(_card(side, words, min_shift), cause="", outcomes=[])
            cards.append(replace(own, subject="With these changes", verdict=verdict))
        else:
            subject = f"To be surer of {words.class_name(k)}"
            cards.append(
                Card(subject, "no plausible change was found.", "", [], [], "")
            )
    verdict = f"from both sides: {words.forecast(row.before)}"
    if len(words.task.classes) > 2:
        verdict += f"; it is {words.likelihood(row.before, row.side_classes[1])}"
    cause = doubts(row, words)
    return Card(card.subject, f"{verdict}.", cause, [], [], "", sides=tuple(cards))


def _card(row: RowFacts, words: Phrasing, min_shift: float) -> Card:
    old, new = (side.uncertainty[row.kind] for side in (row.before, row.after))
    verdict = f"{row.status.replace('_', ' ')}: {words.forecast(row.before)}"
    cause = doubts(row, words)
    if row.changed.any():
        verdict += words.new_forecast(row.before, row.after)
        cause += (
            f" With the changes, {words.noun(row.kind)} {describe_effect(old, new)}."
        )
    head = f"Row {one_line(row.label)}", f"{verdict}.", cause, _outcomes(row, words)
    if row.schema.image_shape is not None:
        before, after = row.before.values, row.after.values
        n_up, n_down = np.sum(after > before), np.sum(after < before)
        note = f"{n_up:,} pixels rise, and {n_down:,} fall."
        return Card(*head, [], note, triptych(row.schema, before, after))
    changes = sorted(_changes(row), key=lambda line: -line.shift)
    if new < old:
        changes.sort(key=lambda line: (line.follows, -np.nan_to_num(line.share)))
    shown = [line for line in changes if line.shift >= min_shift - _SLACK]
    note = "" if changes else "Nothing was changed."
    if n_hidden := len(changes) - len(shown):
        subject = "change is" if n_hidden == 1 else "changes are"
        note = (
            f"{n_hidden} smaller {subject} hidden "
            f"(under {min_shift:g} percentile points)."
        )
    if row.level_share > 0.5:
        hint = "relative=True looks for other causes."
        return Card(*head, shown, f"{note} {_LEVEL_NOTE}".strip(), hint=hint)
    return Card(*head, shown, note)


def _outcomes(row: RowFacts, words: Phrasing) -> list[Line]:
    before, after, kind = row.before, row.after, row.kind
    line = words.uncertainty_line(
        kind, before.uncertainty[kind], after.uncertainty[kind]
    )
    ranks = before.uncertainty_percentiles[kind], after.uncertainty_percentiles[kind]
    return [*words.row_lines(before, after), replace(line, percentiles=ranks)]


def _changes(row: RowFacts) -> Iterator[Line]:
    sides = row.before, row.after
    for j in np.flatnonzero(row.changed):
        column = row.schema.columns[j]
        name, share = one_line(column.name), float(row.shares[j])
        old, new = column.cells(np.array([side.values[j] for side in sides]))
        if isinstance(column, CategoricalColumn):
            yield Line(name, one_line(old), one_line(new), None, share, row.follows[j])
        else:
            low, high = (float(side.value_percentiles[j]) for side in sides)
            yield Line(name, *format_pair(old, new), (low, high), share, row.follows[j])
