"""The changes that most of a group's rows make together, in words."""

from collections.abc import Iterator

import numpy as np

from .._display import Change
from .._table import CategoricalColumn
from .._typing import Array
from .._wording import one_line
from ..explain import Explanation, details_of

_MAX_CHANGES = 3


def headline(rows: Explanation, changes: list[Change]) -> tuple[list[str], int]:
    """Return some phrases, and the number of rows of which all of them are true."""
    phrases, is_true = list[str](), np.ones(len(rows), dtype=bool)
    for change in [c for c in changes if not c.follows] or changes:
        for words, mask in _descriptions(rows, change):
            if np.mean(is_true & mask) > 0.5 and len(phrases) < _MAX_CHANGES:
                phrases.append(words)
                is_true &= mask
                break
    return phrases, int(is_true.sum()) if phrases else 0


def _descriptions(rows: Explanation, change: Change) -> Iterator[tuple[str, Array]]:
    """Yield ways to put a change, the most exact first, with the rows that they fit."""
    details, j = details_of(rows), change.column
    column, is_changed = details.schema.columns[j], rows.changed[:, j]
    old, new = details.before.values[:, j], details.after.values[:, j]
    name = one_line(column.name)
    if isinstance(column, CategoricalColumn):
        words = f'{name} "{one_line(change.new_value)}"'
        is_new = is_changed & (new == column.levels.index(change.new_value))
        is_old = old == column.levels.index(change.value)
        yield f'{words} in place of "{one_line(change.value)}"', is_new & is_old
        yield words, is_new
    else:
        yield f"higher {name}", new > old
        yield f"lower {name}", new < old
    yield f"a different {name}", is_changed
