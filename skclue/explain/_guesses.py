"""Tell an explainer which of its cells the steps before it have made up.

scikit-learn's pipeline hands a step nothing but the table, so this goes beside it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from .._base import read_like
from .._models import unfreeze
from .._table import Table, as_table, quietly
from .._typing import Array, TableLike
from ..generative import Imputer

#: Returns the mask of the cells that were once missing, or None if that is not known.
Finder = Callable[[], Array | None]
_FINDER: ContextVar[Finder | None] = ContextVar("finder", default=None)
_PLAIN_PIPELINES = "sklearn.pipeline", "skclue.pipeline"


@contextmanager
def guessing(find: Finder) -> Iterator[None]:
    """Have an explainer that is given rows meanwhile take some cells for guesses."""
    token = _FINDER.set(find)
    try:
        yield
    finally:
        _FINDER.reset(token)


def guessed_cells(values: Array) -> Array:
    """Mark the guesses among the values of the rows that an explainer was given."""
    mask = None if (find := _FINDER.get()) is None else find()
    if mask is None or mask.shape != values.shape:
        return np.zeros(values.shape, dtype=bool)
    return mask & ~np.isnan(values)


def trace_gaps(
    steps: list[Any], X: TableLike, gaps: Array | None = None
) -> tuple[TableLike, Array | None]:
    """Transform rows, and mark the cells that were missing at any step on the way."""
    for step in steps:
        inner = unfreeze(step)
        # Someone else's subclass may transform in its own way.
        if isinstance(inner, Pipeline) and type(inner).__module__ in _PLAIN_PIPELINES:
            parts = [part for _, part in inner.steps if hasattr(part, "transform")]
            X, gaps = trace_gaps(parts, X, gaps)
            continue
        # The step may overwrite its rows, so they are read first.
        source, filled = _table(X), None
        if source is not None:
            filled = _gaps_for(inner, source) | (False if gaps is None else gaps)
        X, gaps = step.transform(X), None
        result = _table(X) if filled is not None and filled.any() else None
        if source and result and filled is not None and result.n_rows == len(filled):
            origins = _origins(inner, source, result)
            gaps = filled[:, origins] & (origins >= 0)
    return X, gaps


def _table(X: Any) -> Table | None:
    """Return None for what is no table, such as texts or a sparse matrix."""
    with suppress(TypeError, ValueError):
        return as_table(X)
    return None


def _gaps_for(step: Any, table: Table) -> Array:
    """Mark the cells that are missing, or that an imputer takes to be."""
    gaps = table.missing()
    if isinstance(step, Imputer):
        with quietly():
            schema, _, values = read_like(step, table.native)
        return gaps | (np.isnan(values) & ~schema.categorical)
    if pd.isna(code := getattr(step, "missing_values", None)):
        return gaps
    is_code = [pd.Index(table.cells(j)).isin([code]) for j in range(table.n_columns)]
    return gaps | np.column_stack(is_code)


def _origins(step: Any, source: Table, result: Table) -> Array:
    """Return the column that each of a step's new ones comes from, or else -1."""
    old, new, names_them = source.labels, result.names, False
    # Without names of its own, it calls its columns x0, x1 and so on, as we do.
    with suppress(AttributeError, TypeError, ValueError):
        new, names_them = [*step.get_feature_names_out()], True
        made_up = [f"x{j}" for j in range(source.n_columns)]
        old = [*getattr(step, "feature_names_in_", made_up)]
    places = {str(name): j for j, name in enumerate(old)}
    origins = np.array([_place(str(name), places) for name in new or []], dtype=int)
    if len(origins) == result.n_columns and (names_them or np.any(origins >= 0)):
        return origins
    keeps_places = result.n_columns == source.n_columns
    return np.where(keeps_places, np.arange(result.n_columns), -1)


def _place(name: str, places: dict[str, int]) -> int:
    """Look a name up, also without the prefixes of any ``ColumnTransformer``."""
    while name and name not in places:
        name = name.partition("__")[2]
    return places.get(name, -1)
