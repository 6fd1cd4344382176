"""Put a row's diagnosis into words, and name its odd cells."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._details import Details
from .._table import NumericColumn
from .._typing import Array
from .._wording import first_few, format_cell, format_number, in_a_list, one_line
from ._phrasing import ClassPhrasing, Phrasing

# A cell is far out beyond this many standard deviations, or this share of the range.
_FAR, _FAR_IN_RANGES = 2.0, 0.5
_MOST_CELLS = 3


class Cause(NamedTuple):
    """The words for a cause of `Explanation.diagnosis`."""

    name: str
    meaning: str
    action: str


CAUSES = {
    "missing": Cause(
        "A value is missing",
        "Knowing it would remove much of the doubt.",
        "Ask for it.",
    ),
    "unfamiliar": Cause(
        "The row is unfamiliar",
        "The model has seen hardly anything like it.",
        "Check it for slips, and label more like it.",
    ),
    "conflict": Cause(
        "The evidence conflicts",
        "Strong evidence points both ways.",
        "Have a person weigh it.",
    ),
    "weak_evidence": Cause(
        "The evidence is too weak to settle it",
        "Nothing in the columns speaks strongly enough for one outcome.",
        "Look for new columns.",
    ),
    "noise": Cause(
        "The outcome is noisy",
        "It scatters more widely than usual in such cases.",
        "Plan with the interval.",
    ),
    "none": Cause(
        "No cause was found",
        "It is no more uncertain than usual, or no cause holds up.",
        "",
    ),
}


def doubts(details: Details, i: int, words: Phrasing) -> str:
    """Give a row's cause, the cells that it rests on, and what to do about it."""
    assert details.diagnosis is not None
    cause, odd = details.diagnosis["cause"][i], dict(_odd_cells(details, i))
    columns = _strongest(details.diagnosis["rests_on"][i])
    lead, notes = f"{CAUSES[cause].name}.", [*odd.values()]
    if (n_more := len(notes) - _MOST_CELLS) > 1:
        notes[_MOST_CELLS:] = [f"{n_more:,} more cells are as odd."]
    if cause == "missing":
        matters, it = ("matters", "it") if len(columns) == 1 else ("matter", "them")
        lead = f"{_names(details, columns)} missing, and {matters} here. Ask for {it}."
    elif cause == "unfamiliar":
        cells = _cells(details, i, [j for j in columns if j not in odd])
        lead = "It is unlike the training data" + (f", as {cells}." if cells else ".")
    elif cause == "noise":
        lead = f"The outcome scatters widely where {_cells(details, i, columns)}."
    elif cause == "none":
        is_usual = details.before.percentiles["total"][i].item() <= 50
        lead = f"It is {'no ' * is_usual}more uncertain than usual"
        lead += "." if is_usual else ", but no cause was confirmed."
    elif isinstance(words, ClassPhrasing):
        lead += "".join(_evidence(details, i, words))
    is_guess = details.gaps[i] & ~np.isnan(details.before.values[i])
    if guesses := np.flatnonzero(is_guess).tolist():
        ending = "a guess" if len(guesses) == 1 else "guesses"
        notes.append(f"{_names(details, guesses)} only {ending} of the imputer.")
    action = "" if cause == "missing" else CAUSES[cause].action
    return " ".join(filter(None, [lead, *notes, action]))


def _evidence(details: Details, i: int, words: ClassPhrasing) -> Iterator[str]:
    """List the cells that speak for each of the two leading classes."""
    assert details.diagnosis is not None
    own, rival = details.leading_classes[i]
    evidence = details.diagnosis["evidence"][i]
    for k in words.sides_shown(details.before[i], rival):
        if columns := _strongest(evidence if k == own else -evidence):
            yield f" For {words.class_name(k)}: {_cells(details, i, columns)}."
        elif evidence.any() and details.diagnosis["commoner"][i] == k:
            yield f" For {words.class_name(k)}: only that it is commoner."


def _strongest(sizes: Array) -> list[int]:
    return np.argsort(-sizes, kind="stable")[: np.sum(sizes > 0)].tolist()


def _names(details: Details, columns: list[int]) -> str:
    """Write "a is", or "a and b are"."""
    names = [one_line(details.schema.names[j]) for j in columns]
    verb = "is" if len(names) == 1 else "are"
    return f"{in_a_list(first_few(names, _MOST_CELLS))} {verb}"


def _cells(details: Details, i: int, columns: list[int]) -> str:
    """Write "a is 1 and b is high", for the first few columns."""
    phrases = []
    for j in columns[:_MOST_CELLS]:
        column = details.schema.columns[j]
        (cell,) = column.cells(details.before.values[[i], j])
        phrases.append(f"{one_line(column.name)} is {format_cell(cell)}")
    return in_a_list(phrases)


def _odd_cells(details: Details, i: int) -> Iterator[tuple[int, str]]:
    """Describe the cells that may be slips, whether or not they are the cause."""
    schema, far = details.schema, []
    is_unread = details.gaps[i] & np.isnan(details.before.values[i])
    for j in np.flatnonzero(is_unread).tolist():
        if not pd.isna(cell := details.gap_cells[j][i]):
            is_label = schema.categorical[j]
            reason = "unseen in training" if is_label else "like a slip or a code"
            name = one_line(schema.names[j])
            yield j, f"{name} is {format_cell(cell)}, which is {reason}."
    for j in np.flatnonzero(
        details.is_shown & ~schema.pixels & ~schema.constant
    ).tolist():
        column, value = schema.columns[j], details.before.values[i, j]
        if isinstance(column, NumericColumn):
            beyond = max(column.low - value, value - column.high)
            span = column.high - column.low
            if beyond > min(_FAR_IN_RANGES * span, _FAR * column.scale):
                far.append((-beyond / column.scale, j, value, column))
    for _, j, value, column in sorted(far):
        low, high, shown = map(format_number, (column.low, column.high, value))
        yield (
            j,
            (
                f"{one_line(column.name)} is {shown}, far outside the training range "
                f"({low} to {high})."
            ),
        )
