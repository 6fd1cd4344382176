"""What there is to say about one row, ready to be printed, drawn or put in a page."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._table import CategoricalColumn
from .._uncertainty import KINDS

if TYPE_CHECKING:
    from ._explanation import Explanation

_SIGNIFICANT_DIGITS = 3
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
    """One row's explanation in words and figures."""

    title: str
    #: Why the model is unsure, in a sentence or two.
    cause: str
    outcomes: list[Line]
    #: The most important first.
    changes: list[Line]
    #: What was left out, if anything.
    note: str


def make_card(explanation: "Explanation", i: int, min_shift: float) -> Card:
    """Describe row ``i``, showing the changes of at least ``min_shift`` points."""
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
    outcomes = list(_outcomes(explanation, i))
    return Card(_title(explanation, i), _cause(explanation, i), outcomes, shown, note)


def _title(explanation: "Explanation", i: int) -> str:
    old = getattr(explanation.uncertainty_before, explanation.kind)[i]
    new = getattr(explanation.uncertainty_after, explanation.kind)[i]
    if old == 0 or math.isclose(old, new):
        effect = "rises" if new > 0 == old else "stays the same"
    else:
        effect = f"{'falls' if new < old else 'rises'} by {abs(new / old - 1):.0%}"
    row, status = (
        _one_line(explanation._rows[i]),
        explanation.status[i].replace("_", " "),
    )
    return f"Row {row}, {status}: {explanation.kind} uncertainty {effect}."


def _cause(explanation: "Explanation", i: int) -> str:
    uncertainty = explanation.uncertainty_before
    rank = dict(zip(KINDS, explanation._before.figure_percentiles[i], strict=False))
    is_rare = rank["epistemic"] >= _UNFAMILIAR_PERCENTILE
    if rank["total"] < _USUAL_PERCENTILE and not is_rare:
        return "The model is already surer of it than of most."
    if uncertainty.epistemic[i] > uncertainty.aleatoric[i]:
        return "It is unlike the training data (epistemic uncertainty)."
    if is_rare:
        return "It is ambiguous (aleatoric), and unlike the training data (epistemic)."
    return "It is ambiguous: similar rows have varied outcomes (aleatoric uncertainty)."


def _outcomes(explanation: "Explanation", i: int) -> Iterator[Line]:
    sides = [explanation._before, explanation._after]
    figures = [side.outcome.figures()[i] for side in sides]

    def line(label: str, k: int) -> Line:
        old, new = (float(side.figure_percentiles[i, k]) for side in sides)
        return Line(label, *_numbers(figures[0][k], figures[1][k]), (old, new))

    if (classes := explanation.classes) is None:
        yield line("Prediction", len(KINDS))
    else:
        old, new = (_one_line(side.outcome.prediction[i]) for side in sides)
        yield Line("Prediction", old, new)
        winners = dict.fromkeys(int(row[len(KINDS) :].argmax()) for row in figures)
        for k in [1] if len(classes) == 2 else winners:
            yield line(f"Probability of {_one_line(classes[k])}", len(KINDS) + k)
    unit = "std" if classes is None else "nats"
    kind = explanation.kind
    yield line(f"{kind.capitalize()} uncertainty ({unit})", KINDS.index(kind))


def _changes(explanation: "Explanation", i: int) -> Iterator[Line]:
    sides = [explanation._before, explanation._after]
    for j in np.flatnonzero(explanation.changed[i]):
        column = explanation._schema.columns[j]
        name, share = _one_line(column.name), float(explanation._shares[i, j])
        old, new = column.cells(np.array([side.values[i, j] for side in sides]))
        if isinstance(column, CategoricalColumn):
            yield Line(name, _one_line(old), _one_line(new), None, share)
        else:
            low, high = (float(side.value_percentiles[i, j]) for side in sides)
            yield Line(name, *_numbers(old, new), (low, high), share)


def _numbers(old: float, new: float) -> tuple[str, str]:
    """Write two numbers alike, with enough digits to tell them apart."""
    size = max(abs(old), abs(new))
    if old.is_integer() and new.is_integer() and size < 1e15:
        # Years and codes read better without a separator.
        style = ",.0f" if size >= 10_000 else ".0f"
        return format(old, style), format(new, style)
    for digits in range(_SIGNIFICANT_DIGITS, 13):
        if 1e-4 <= size < 1e15:
            decimals = max(0, digits - 1 - math.floor(math.log10(size)))
            style = f"{',' if size >= 10_000 else ''}.{decimals}f"
        else:
            style = f".{digits}g"
        if math.isclose(old, new, rel_tol=1e-11) or format(old, style) != format(
            new, style
        ):
            break
    return format(old, style), format(new, style)


def _one_line(item: object) -> str:
    """Spell out the characters that would break a table or steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(item))
