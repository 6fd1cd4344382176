"""One number for how well explanations trade uncertainty against distance."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from .._table import Schema, listing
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


def warn_of_new_classes(y: Any, classes: Array | None) -> None:
    """Warn of a fold whose training rows lacked a class."""
    if y is None or classes is None:
        return
    if unseen := set(pd.Series(np.ravel(y)).dropna().tolist()) - {*classes.tolist()}:
        warnings.warn(
            f"y holds {listing(sorted(unseen, key=str))}, which the model was not "
            "trained on. An explainer is no classifier, so cv=k does not stratify: "
            "pass cv=StratifiedKFold(k).",
            UserWarning,
            stacklevel=3,
        )
