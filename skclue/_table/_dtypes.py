"""What a column's dtype can hold, and how to convert new cells to suit it."""

from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from .._typing import Array, State
from ._columns import is_number


def with_nan(cells: Array) -> Array:
    """Write missing cells as NaN, which scikit-learn's transformers look for."""
    return np.where(pd.isna(cells), np.nan, cells) if cells.dtype == object else cells


def wider_dtype(
    dtype: np.dtype[Any], cells: Array, *, exact: bool = False
) -> np.dtype[Any] | None:
    """Return the dtype that a column needs to take ``cells``; None if its own does."""
    if dtype.kind == "O":
        return None
    if (is_missing := pd.isna(cells)).any():
        known = cells[~is_missing]
        wider = wider_dtype(dtype, known, exact=exact) if len(known) else None
        if (kind := (dtype if wider is None else wider).kind) in "fmM":
            return wider
        return np.dtype(np.float64 if kind in "iu" else object)
    content = pd.api.types.infer_dtype(cells, skipna=False)
    if (dtype.kind, content) in {("b", "boolean"), ("U", "string")}:
        return None
    numbers = content in {"integer", "floating", "mixed-integer-float"}
    if not numbers or dtype.kind not in "iuf":
        return np.dtype(np.float64 if numbers and dtype.kind == "b" else object)
    values = cells.astype(np.float64)
    if dtype.kind == "f":
        is_narrow = dtype.itemsize < 8
        is_due = is_narrow and (exact or np.any(np.abs(values) > np.finfo(dtype).max))
        return np.dtype(np.float64) if is_due else None
    if (values == np.rint(values)).all():
        for candidate in (dtype, np.dtype(np.int64)):
            limits = np.iinfo(candidate)
            if limits.min <= int(values.min()) and int(values.max()) <= limits.max:
                return None if candidate is dtype else candidate
    return np.dtype(np.float64)


def describe_objects(cells: Array) -> State:
    """Describe a column of objects, as `Table.describe_dtype`."""
    return {"name": "object", "is_decimal": _are_decimals(cells)}


def _are_decimals(cells: Array) -> bool:
    return cells.dtype == object and pd.api.types.infer_dtype(cells) == "decimal"


def merged(old: Array, rows: Array, new: Array) -> Array:
    """Return a column as objects, with some rows replaced; Decimals stay Decimals."""
    cells = old.astype(object)
    cells[rows] = as_decimals(new) if _are_decimals(old) else with_nan(new)
    return cells


def as_decimals(cells: Array) -> Array:
    """Convert floats to Decimals, without the digits that are only rounding error."""

    def convert(cell: Any) -> Any:
        if pd.isna(cell):
            return None
        return Decimal(f"{cell:.15g}") if isinstance(cell, float | int) else cell

    return np.fromiter(map(convert, cells.tolist()), dtype=object, count=len(cells))


def fit_digits(cells: Array, precision: int, scale: int) -> bool:
    """Tell whether cells, none missing, fit a decimal of this precision and scale."""
    return all(
        is_number(cell)
        and abs(cell) < 10 ** (precision - scale)
        and cell.scaleb(scale) == cell.scaleb(scale).to_integral_value()
        for cell in as_decimals(cells)
    )
