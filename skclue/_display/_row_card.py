"""What there is to say about one row."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .._table import CategoricalColumn
from .._uncertainty import KINDS
from .._wording import class_name, format_chance, format_pair, format_range, one_line
from ._cards import Card, Line, describe_effect, uncertainty_line
from ._doubts import doubts
from ._pictures import triptych
from ._row_facts import INTERVAL_LEVEL, RowFacts, RowState

# Percentiles are ratios of counts, so a shift of just the limit must not be lost.
_SLACK = 1e-9
_LEVEL_NOTE = (
    "Most of this drop comes from lowering the prediction, where the model is always "
    "surer."
)


def row_card(row: RowFacts, sides: list[RowFacts], min_shift: float) -> Card:
    """Describe a row, showing the changes of at least ``min_shift`` points."""
    card = _card(row, min_shift)
    if not sides or row.classes is None:
        return card
    cards = []
    for k, (side, label) in enumerate(zip(sides, row.classes, strict=True)):
        name = class_name(label)
        if side.status == "explained":
            verdict = f"it would be {_chance(side.after, k)} likely to be {name}."
            own = replace(_card(side, min_shift), cause="", outcomes=[])
            cards.append(replace(own, subject="With these changes", verdict=verdict))
        else:
            verdict = "no plausible change was found."
            cards.append(Card(f"To be surer of {name}", verdict, "", [], [], ""))
    verdict = f"from both sides: {_forecasts(row)[0]}."
    return Card(card.subject, verdict, doubts(row), [], [], "", sides=tuple(cards))


def _card(row: RowFacts, min_shift: float) -> Card:
    old, new = (side.figures[KINDS.index(row.kind)] for side in (row.before, row.after))
    now, then = _forecasts(row)
    verdict, cause = f"{row.status.replace('_', ' ')}: {now}", doubts(row)
    if row.changed.any():
        verdict += f", and would be {then}"
        cause += (
            f" With the changes, {row.kind} uncertainty {describe_effect(old, new)}."
        )
    words = f"Row {one_line(row.label)}", f"{verdict}.", cause, list(_outcomes(row))
    if row.schema.image_shape is not None:
        before, after = row.before.values, row.after.values
        n_up, n_down = np.sum(after > before), np.sum(after < before)
        note = f"{n_up:,} pixels rise, and {n_down:,} fall."
        return Card(*words, [], note, triptych(row.schema, before, after))
    changes = sorted(_changes(row), key=lambda line: -line.shift)
    if new < old:
        changes.sort(key=lambda line: (line.follows, -line.share))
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
        return Card(*words, shown, f"{note} {_LEVEL_NOTE}".strip(), hint=hint)
    return Card(*words, shown, note)


def _forecasts(row: RowFacts) -> tuple[str, str]:
    """Say in everyday terms what the model expects, and what it would."""
    if row.classes is None:
        assert row.intervals is not None
        now, then = (format_range(*ends) for ends in row.intervals)
        name = one_line(row.target_name or "the outcome")
        return f"{name} is {INTERVAL_LEVEL:.0%} likely to be {now}", then
    old, new = _classes_shown(row)
    name = f"{one_line(row.target_name)} is " if row.target_name else ""
    now = f"{_chance(row.before, old)} likely to be {class_name(row.classes[old])}"
    other = "" if new == old else f" likely to be {class_name(row.classes[new])}"
    return name + now, _chance(row.after, new) + other


def _classes_shown(row: RowFacts) -> list[int]:
    """Return, before and after, the second of two classes or else the likeliest."""
    chances = (side.figures[len(KINDS) :] for side in (row.before, row.after))
    return [1 if len(each) == 2 else int(each.argmax()) for each in chances]


def _chance(state: RowState, k: int) -> str:
    return format_chance(state.figures[len(KINDS) + k])


def _outcomes(row: RowFacts) -> Iterator[Line]:
    before, after = row.before, row.after

    def ranked(line: Line, k: int) -> Line:
        ranks = float(before.figure_percentiles[k]), float(after.figure_percentiles[k])
        return replace(line, percentiles=ranks)

    if row.classes is None:
        means = format_pair(before.figures[-1], after.figures[-1])
        yield ranked(Line("Prediction", *means), len(KINDS))
    else:
        yield Line(
            "Prediction", one_line(before.prediction), one_line(after.prediction)
        )
        for k in dict.fromkeys(_classes_shown(row)):
            label = f"Probability of {one_line(row.classes[k])}"
            chances = _chance(before, k), _chance(after, k)
            yield ranked(Line(label, *chances), len(KINDS) + k)
    k = KINDS.index(row.kind)
    amounts = before.figures[k], after.figures[k]
    yield ranked(uncertainty_line(row.kind, row.classes, *amounts), k)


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
