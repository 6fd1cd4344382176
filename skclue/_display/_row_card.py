"""What there is to say about one row."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._table import CategoricalColumn, NumericColumn, Schema
from .._typing import Array
from .._uncertainty import KINDS
from .._wording import format_number, format_pair, one_line
from ._cards import Card, Line, describe_effect, uncertainty_label
from ._pictures import triptych

# Percentiles are ratios of counts, so a shift of just the limit must not be lost.
_SLACK = 1e-9
_USUAL_PERCENTILE, _UNFAMILIAR_PERCENTILE = 50, 95
# A cell is far out beyond this many standard deviations, or this share of the range.
_FAR, _FAR_IN_RANGES, _MOST_FAR_CELLS = 2.0, 0.5, 3
_LEVEL_NOTE = (
    "Most of this drop comes from lowering the prediction, where the model is always "
    "surer. relative=True looks for other causes."
)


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
    schema: Schema
    before: RowState
    after: RowState
    #: The aleatoric and the epistemic part, on the scale on which they add up.
    parts: tuple[float, float]
    changed: Array
    follows: Array
    #: Each column's share of the drop, and that of a lower prediction.
    shares: Array
    level_share: float


def row_card(row: RowFacts, min_shift: float) -> Card:
    """Describe a row, showing the changes of at least ``min_shift`` points."""
    old, new = (side.figures[KINDS.index(row.kind)] for side in (row.before, row.after))
    status = row.status.replace("_", " ")
    words = (
        f"Row {one_line(row.label)}",
        f"{status}: {row.kind} uncertainty {describe_effect(old, new)}.",
        " ".join([*_far_cells(row), _cause(row)]),
        list(_outcomes(row)),
    )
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
        note = f"{note} {_LEVEL_NOTE}".strip()
    return Card(*words, shown, note)


def _far_cells(row: RowFacts) -> Iterator[str]:
    """Name the cells that lie far outside the training range, the furthest first."""
    if row.schema.image_shape is not None:
        return
    found = []
    for column, value in zip(row.schema.columns, row.before.values, strict=True):
        if isinstance(column, NumericColumn) and not column.constant:
            beyond = max(column.low - value, value - column.high)
            if beyond > min(
                _FAR_IN_RANGES * (column.high - column.low), _FAR * column.scale
            ):
                found.append((beyond / column.scale, float(value), column))
    found.sort(key=lambda cell: -cell[0])
    for _, value, column in found[:_MOST_FAR_CELLS]:
        low, high, shown = map(format_number, (column.low, column.high, value))
        yield (
            f"{one_line(column.name)} is {shown}, far outside the training range "
            f"({low} to {high})."
        )
    if (n_more := len(found) - _MOST_FAR_CELLS) > 0:
        yield f"So {'is' if n_more == 1 else 'are'} {n_more:,} more."


def _cause(row: RowFacts) -> str:
    aleatoric, epistemic = row.parts
    rank = dict(zip(KINDS, row.before.figure_percentiles, strict=False))
    # On a class boundary, epistemic entropy ranks high even among familiar rows.
    is_rare = rank["epistemic"] >= _UNFAMILIAR_PERCENTILE and epistemic > aleatoric / 3
    if rank["total"] < _USUAL_PERCENTILE and not is_rare:
        return "The model is already surer of it than of most."
    if np.isnan(epistemic):
        return "The model is less sure of it than of most."
    if epistemic > aleatoric:
        return "It is unlike the training data (epistemic uncertainty)."
    if is_rare:
        return "It is ambiguous (aleatoric), and unlike the training data (epistemic)."
    return "It is ambiguous: similar rows have varied outcomes (aleatoric uncertainty)."


def _outcomes(row: RowFacts) -> Iterator[Line]:
    sides = row.before, row.after

    def line(label: str, k: int) -> Line:
        old, new = (float(side.figure_percentiles[k]) for side in sides)
        return Line(label, *format_pair(*(s.figures[k] for s in sides)), (old, new))

    if row.classes is None:
        yield line("Prediction", len(KINDS))
    else:
        old, new = (one_line(side.prediction) for side in sides)
        yield Line("Prediction", old, new)
        winners = dict.fromkeys(int(s.figures[len(KINDS) :].argmax()) for s in sides)
        for k in [1] if len(row.classes) == 2 else winners:
            yield line(f"Probability of {one_line(row.classes[k])}", len(KINDS) + k)
    yield line(uncertainty_label(row.kind, row.classes), KINDS.index(row.kind))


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
