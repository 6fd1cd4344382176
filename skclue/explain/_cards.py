"""What there is to say about one row, ready to be printed, drawn or put in a page."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from .._table import CategoricalColumn
from .._typing import Array
from .._uncertainty import KINDS
from .._wording import format_pair, one_line
from ._pictures import triptych

if TYPE_CHECKING:
    from ._explanation import Explanation

# Percentiles are ratios of counts, so a shift of just the limit must not be lost.
_SLACK = 1e-9
_USUAL_PERCENTILE, _UNFAMILIAR_PERCENTILE = 50, 95


@dataclass(frozen=True)
class Line:
    """A quantity before and after. A label has no percentiles."""

    label: str
    old: str
    new: str
    percentiles: tuple[float, float] | None = None
    #: Of the drop in uncertainty.
    share: float = math.nan

    @property
    def credit(self) -> str:
        """The share as it is shown."""
        return "" if math.isnan(self.share) else f"{self.share:z.0%}"

    @property
    def shift(self) -> float:
        """The move in percentile points; infinite for a label."""
        if self.percentiles is None:
            return math.inf
        return abs(self.percentiles[1] - self.percentiles[0])

    @property
    def ranks(self) -> tuple[str, str]:
        """The percentiles as they are shown."""
        if self.percentiles is None:
            return "", ""
        return f"({self.percentiles[0]:.0f})", f"({self.percentiles[1]:.0f})"


@dataclass(frozen=True)
class Card:
    """The explanation of a row or of a group, in words and figures."""

    #: Which row or group it is.
    subject: str
    verdict: str
    #: Why the model is unsure, in a sentence or two.
    cause: str
    outcomes: list[Line]
    #: The most important first.
    changes: list[Line]
    #: What was left out, if anything.
    note: str
    #: For an image, a `triptych` in place of the changes.
    picture: Array | None = None
    share_heading: str = "share"

    @property
    def title(self) -> str:
        return f"{self.subject}, {self.verdict}"

    def cut_to(self, most: int) -> Self:
        """Keep at most so many changes, and count the rest."""
        if (n_cut := len(self.changes) - most) <= 0:
            return self
        note = f"... and {n_cut:,} more. {self.note}".strip()
        return replace(self, changes=self.changes[:most], note=note)


def make_card(explanation: "Explanation", i: int, min_shift: float) -> Card:
    """Describe row ``i``, showing the changes of at least ``min_shift`` points."""
    words = (
        f"Row {one_line(explanation._rows[i])}",
        _verdict(explanation, i),
        _cause(explanation, i),
        list(_outcomes(explanation, i)),
    )
    if explanation._schema.image_shape is not None:
        before, after = explanation._before.values[i], explanation._after.values[i]
        n_up, n_down = np.sum(after > before), np.sum(after < before)
        note = f"{n_up:,} pixels rise, and {n_down:,} fall."
        return Card(*words, [], note, triptych(explanation._schema, before, after))
    changes = sorted(_changes(explanation, i), key=lambda line: -line.shift)
    if explanation._drop[i] > 0:
        changes.sort(key=lambda line: -line.share)
    shown = [line for line in changes if line.shift >= min_shift - _SLACK]
    note = "" if changes else "Nothing was changed."
    if n_hidden := len(changes) - len(shown):
        subject = "change is" if n_hidden == 1 else "changes are"
        note = (
            f"{n_hidden} smaller {subject} hidden "
            f"(under {min_shift:g} percentile points)."
        )
    return Card(*words, shown, note)


def describe_effect(old: float, new: float) -> str:
    """Say what happens to an uncertainty."""
    if old == 0 or math.isclose(old, new):
        return "rises" if new > 0 == old else "stays the same"
    return f"{'falls' if new < old else 'rises'} by {abs(new / old - 1):.0%}"


def uncertainty_label(explanation: "Explanation") -> str:
    """Name the explained uncertainty, with its unit."""
    unit = "std" if explanation.classes is None else "nats"
    return f"{explanation.kind.capitalize()} uncertainty ({unit})"


def _verdict(explanation: "Explanation", i: int) -> str:
    old = getattr(explanation.uncertainty_before, explanation.kind)[i]
    effect = describe_effect(
        old, getattr(explanation.uncertainty_after, explanation.kind)[i]
    )
    status = explanation.status[i].replace("_", " ")
    return f"{status}: {explanation.kind} uncertainty {effect}."


def _cause(explanation: "Explanation", i: int) -> str:
    aleatoric, epistemic = (part[i] for part in explanation._additive_parts)
    rank = dict(zip(KINDS, explanation._before.figure_percentiles[i], strict=False))
    # On a class boundary, epistemic entropy ranks high even among familiar rows.
    is_rare = rank["epistemic"] >= _UNFAMILIAR_PERCENTILE and epistemic > aleatoric / 3
    if rank["total"] < _USUAL_PERCENTILE and not is_rare:
        return "The model is already surer of it than of most."
    if epistemic > aleatoric:
        return "It is unlike the training data (epistemic uncertainty)."
    if is_rare:
        return "It is ambiguous (aleatoric), and unlike the training data (epistemic)."
    return "It is ambiguous: similar rows have varied outcomes (aleatoric uncertainty)."


def _outcomes(explanation: "Explanation", i: int) -> Iterator[Line]:
    sides = [explanation._before, explanation._after]
    figures = [side.outcome.figures()[i] for side in sides]

    def line(label: str, k: int) -> Line:
        old, new = (float(side.figure_percentiles[i, k]) for side in sides)
        return Line(label, *format_pair(figures[0][k], figures[1][k]), (old, new))

    if (classes := explanation.classes) is None:
        yield line("Prediction", len(KINDS))
    else:
        old, new = (one_line(side.outcome.prediction[i]) for side in sides)
        yield Line("Prediction", old, new)
        winners = dict.fromkeys(int(row[len(KINDS) :].argmax()) for row in figures)
        for k in [1] if len(classes) == 2 else winners:
            yield line(f"Probability of {one_line(classes[k])}", len(KINDS) + k)
    yield line(uncertainty_label(explanation), KINDS.index(explanation.kind))


def _changes(explanation: "Explanation", i: int) -> Iterator[Line]:
    sides = [explanation._before, explanation._after]
    for j in np.flatnonzero(explanation.changed[i]):
        column = explanation._schema.columns[j]
        name, share = one_line(column.name), float(explanation._shares[i, j])
        old, new = column.cells(np.array([side.values[i, j] for side in sides]))
        if isinstance(column, CategoricalColumn):
            yield Line(name, one_line(old), one_line(new), None, share)
        else:
            low, high = (float(side.value_percentiles[i, j]) for side in sides)
            yield Line(name, *format_pair(old, new), (low, high), share)
