"""One number for how well explanations trade uncertainty against distance."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._table import Schema
from .._typing import Array

# Or a wide table would make any change look small.
_MAX_COLUMNS = 25


def column_weight(schema: Schema) -> float:
    """Return the distance that a move of one standard deviation counts for."""
    if schema.image_shape is not None:
        return 1 / len(schema.columns)
    return 1 / min(max(schema.n_varying, 1), _MAX_COLUMNS)


def trade_off_score(
    before: Array,
    after: Array,
    delta: Array,
    weight: float,
    average: Callable[[Array], Any] = np.mean,
) -> float:
    """Return ``1 - hypot(remaining uncertainty, distance)``.

    Changing nothing scores 0, and removing all uncertainty without moving scores 1.
    The distance of a row counts in proportion to its uncertainty before, and
    ``weight`` is the `column_weight`.
    """
    was_uncertain = before.sum() > 0
    remaining = average(after) / average(before) if was_uncertain else 1.0
    moved = np.average(
        np.abs(delta).sum(axis=1), weights=before if was_uncertain else None
    )
    return float(1 - np.hypot(remaining, moved * weight))
