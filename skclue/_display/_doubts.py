"""Say why a model is unsure about a row: odd cells, gaps, noise or novelty."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from .._table import NumericColumn
from .._wording import first_few, format_cell, format_number, in_a_list, one_line
from ._phrasing import Phrasing
from ._row_facts import Gap, RowFacts

_USUAL_PERCENTILE, _UNFAMILIAR_PERCENTILE = 50, 95
# A cell is far out beyond this many standard deviations, or this share of the range.
_FAR, _FAR_IN_RANGES = 2.0, 0.5
_MOST_CELLS = 3


def doubts(row: RowFacts, words: Phrasing) -> str:
    """Say how close a call a row is, name its odd cells, and then the kind of doubt."""
    closeness = words.closeness(row.before)
    cause = _cause(row) or ("" if closeness else _rank(row))
    return " ".join(filter(None, [closeness, *_far_cells(row), *_gaps(row), cause]))


def _gaps(row: RowFacts) -> Iterator[str]:
    endings = {
        True: ", which adds to the doubt",
        None: "",
        False: ", which adds little to the doubt",
    }
    for matters, ending in endings.items():
        gaps = [gap for gap in row.gaps if gap.matters == matters]
        for gap in [gap for gap in gaps if not pd.isna(gap.cell)][:_MOST_CELLS]:
            yield f"{_strange(gap)} and counts as missing{ending}."
        if names := [one_line(gap.column) for gap in gaps if pd.isna(gap.cell)]:
            verb = "is" if len(names) == 1 else "are"
            yield f"{in_a_list(first_few(names, _MOST_CELLS))} {verb} missing{ending}."


def _strange(gap: Gap) -> str:
    reason = "unseen in training" if gap.is_label else "like a slip or a code"
    return f"{one_line(gap.column)} is {format_cell(gap.cell)}. That is {reason},"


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
    for _, value, column in found[:_MOST_CELLS]:
        low, high, shown = map(format_number, (column.low, column.high, value))
        yield (
            f"{one_line(column.name)} is {shown}, far outside the training range "
            f"({low} to {high})."
        )
    if (n_more := len(found) - _MOST_CELLS) > 0:
        yield f"So {'is' if n_more == 1 else 'are'} {n_more:,} more."


def _rank(row: RowFacts) -> str:
    if row.before.uncertainty_percentiles["total"] < _USUAL_PERCENTILE:
        return "The model is already surer of it than of most."
    return "The model is less sure of it than of most."


def _cause(row: RowFacts) -> str:
    """Name the greater part of the uncertainty, if that is known and worth a word."""
    amounts, rank = row.before.uncertainty, row.before.uncertainty_percentiles
    aleatoric, epistemic = (
        amounts[kind] ** row.task.measure.power for kind in ("aleatoric", "epistemic")
    )
    # On a class boundary, epistemic entropy ranks high even among familiar rows.
    is_rare = rank["epistemic"] >= _UNFAMILIAR_PERCENTILE and epistemic > aleatoric / 3
    if np.isnan(epistemic) or (rank["total"] < _USUAL_PERCENTILE and not is_rare):
        return ""
    if epistemic > aleatoric:
        return "It is unlike the training data (epistemic uncertainty)."
    if is_rare:
        return "It is ambiguous (aleatoric), and unlike the training data (epistemic)."
    return "It is ambiguous: similar rows have varied outcomes (aleatoric uncertainty)."
