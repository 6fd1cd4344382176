"""Find the columns of numbers that a booster was told are categories."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._table import Table, as_table
from .._typing import Array
from ._native import unadapted
from ._objectives import is_native, library_of
from ._steps import flatten, model_inputs, parts_within

_MAX_ROWS = 10_000


def declared_codes(estimator: Any, table: Table) -> list[int]:
    """Return the positions of the numeric columns that reach a model as categories."""
    if not _has_categories(estimator):
        return []
    rows = as_table(table.thin(_MAX_ROWS))
    codes = [
        _numbers(inputs.cells(k))
        for model, X in model_inputs(estimator, rows.native)
        for inputs in [as_table(X.toarray() if sparse.issparse(X) else X)]
        for k in _categorical_inputs(model, inputs.labels)
    ]

    def is_among_codes(cells: Array) -> bool:
        is_known = ~pd.isna(cells)  # An imputer may have filled the rest.
        own = _numbers(cells[is_known])
        return own.size > 0 and any(np.array_equal(own, c[is_known]) for c in codes)

    return [j for j in range(rows.n_columns) if is_among_codes(rows.cells(j))]


def _has_categories(estimator: Any) -> bool:
    *_, last = flatten(estimator)
    parts = parts_within(last.estimator)
    return bool(_categorical_inputs(last.estimator, [])) or any(
        map(_has_categories, parts)
    )


def _categorical_inputs(model: Any, labels: list[Any]) -> list[int]:
    """Return the positions, among a fitted model's own columns, of its categories."""
    model = unadapted(model)
    mask: Any
    match library_of(model):
        case "lightgbm":
            columns = getattr(model, "booster_", model).dump_model(1)
            infos, names = columns["feature_infos"], columns["feature_names"]
            mask = [bool(infos.get(name, {}).get("values")) for name in names]
        case "xgboost":
            booster = model if is_native(model) else model.get_booster()
            mask = [kind == "c" for kind in booster.feature_types or []]
        case "catboost":  # It finds its columns by name, in any order.
            own = {k: model.feature_names_[k] for k in model.get_cat_feature_indices()}
            return [labels.index(n) if n in labels else k for k, n in own.items()]
        case _:
            mask = getattr(model, "is_categorical_", None)
    return [] if mask is None else np.flatnonzero(mask).tolist()


def _numbers(cells: Array) -> Array:
    """Read codes that are written as text too; any other text is NaN."""
    return pd.to_numeric(pd.Series(cells).astype(str), errors="coerce").to_numpy(float)
