"""Some of the explained rows, one by one."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._display import Card
from .._table import quietly, wrap
from .._task import Classification
from .._wording import one_line
from ..explain import Explanation, cards_of, details_of

_MAX_LINES = 12
# These keep the page small, whatever the table.
_MAX_CHARACTERS, _MAX_CELL = 250_000, 200


class Case(NamedTuple):
    """A card, and the whole row behind it."""

    card: Card
    #: The changes towards each of its two leading classes, if those are known.
    sides: tuple[Card, ...]
    #: Each column's name and cell; as many as there is room for.
    cells: list[tuple[str, str]]
    n_left_out: int


def cases(rows: Explanation, explainer: Any, target_name: str | None) -> list[Case]:
    """Describe a few rows; a classifier's from both sides, given an explainer."""
    details = details_of(rows)
    is_classifier = isinstance(details.task, Classification)
    two_sided = rows
    if explainer is not None and rows.sides is None and is_classifier:
        with quietly():
            sides = explainer.explain(details.table, both_sides=True).sides
        two_sided = replace(rows, sides=sides)
    # A row's own change comes first, since its outcomes are those of that change.
    cards, others = (
        [card.cut_to(_MAX_LINES) for card in cards_of(e, target_name=target_name)]
        for e in (replace(rows, sides=None), two_sided)
    )
    table, found = wrap(details.table), []
    columns = (
        [] if details.schema.image_shape else np.flatnonzero(details.is_shown).tolist()
    )
    cells = {j: table.cells(j) for j in columns}
    for i, card in enumerate(cards):
        lines = [(_text(details.schema.names[j]), _text(cells[j][i])) for j in columns]
        sizes = np.cumsum([len(name + cell) + 20 for name, cell in lines])
        n_shown = int(np.sum(sizes <= _MAX_CHARACTERS / len(rows)))
        found.append(Case(card, others[i].sides, lines[:n_shown], len(lines) - n_shown))
    return found


def _text(cell: Any) -> str:
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return "missing"
    text = f"{cell:.12g}" if isinstance(cell, float) else one_line(cell)
    return text if len(text) <= _MAX_CELL else f"{text[:_MAX_CELL]}…"
