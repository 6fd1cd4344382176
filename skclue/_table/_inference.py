"""Decide what each training column is, and refuse those that would be misread."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._typing import Array, ColumnSpec
from ._columns import (
    CategoricalColumn,
    Column,
    NumericColumn,
    centre_and_scale,
    check_usable,
    factorise,
    is_number,
    read_numbers,
)
from ._container import Table
from ._limits import check_levels, check_n_columns
from ._names import quietly, select_columns, warn
from ._outliers import describe_values, find_outliers
from ._text import are_dates, check_text, warn_of_spellings

# How the names of dtypes begin, in any library.
_TEMPORAL = re.compile("date|time|period|duration", re.IGNORECASE)


def declared_categorical(spec: ColumnSpec, table: Table) -> Array:
    """Return the mask of the columns that ``categorical_features`` lists."""
    if isinstance(spec, str) and spec == "from_dtype":
        spec = None
    return select_columns(spec, table.labels, "categorical_features")


def infer_columns(
    table: Table,
    categorical_features: ColumnSpec,
    integer_features: ColumnSpec,
    *,
    drop_outliers: bool = True,
    target: Array | None = None,
) -> list[Column]:
    """Describe every column of a training table. A target tells alike rows apart."""
    check_n_columns(table.n_columns)
    labels = table.labels
    declared = declared_categorical(categorical_features, table)
    whole: list[bool | None]
    if isinstance(integer_features, str) and integer_features == "auto":
        whole = [None] * table.n_columns
    else:
        whole = select_columns(integer_features, labels, "integer_features").tolist()

    columns = [
        _infer_column(table, j, declared[j], whole[j]) for j in range(table.n_columns)
    ]
    check_levels(columns)

    def all_cells() -> list[Array]:
        cells = [table.cells(j) for j in range(table.n_columns)]
        return cells if target is None else [*cells, target]

    for j, column in enumerate(columns):
        if drop_outliers and isinstance(column, NumericColumn):
            numbers = column.read(table.cells(j))[0]
            if wild := find_outliers(numbers, all_cells):
                columns[j] = _numeric(labels[j], numbers, whole[j], wild)
    _warn_of_outliers(columns)
    return columns


def without_unusable(
    table: Table, declared: Array | None = None
) -> tuple[Table, dict[int, Exception]]:
    """Empty the columns that would be refused, such as identifiers, and say why."""
    check_n_columns(table.n_columns)
    refusals: dict[int, Exception] = {}
    for j in range(table.n_columns):
        try:
            with quietly():
                _infer_column(table, j, declared is not None and declared[j])
        except (TypeError, ValueError) as error:
            refusals[j] = error
    return (table.emptied(list(refusals)) if refusals else table), refusals


def date_columns(table: Table, categorical_features: ColumnSpec) -> list[int]:
    """Find the columns of dates or times, in any dtype, that are not categories."""

    def holds_dates(j: int) -> bool:
        content = pd.api.types.infer_dtype(cells := table.cells(j))
        if _TEMPORAL.match(content) or _TEMPORAL.match(table.describe_dtype(j)["name"]):
            return True
        if content != "string":
            return False
        positions, distinct = factorise(table.labels[j], cells)
        counts = np.bincount(positions[positions >= 0])
        return bool(distinct) and are_dates(distinct, counts)

    check_n_columns(table.n_columns)
    undeclared = np.flatnonzero(~declared_categorical(categorical_features, table))
    return [
        j
        for j in undeclared.tolist()
        if not table.has_category_dtype(j) and holds_dates(j)
    ]


def _infer_column(
    table: Table, j: int, is_declared: bool, whole: bool | None = None
) -> Column:
    name, cells = table.labels[j], table.cells(j)
    if not is_declared and cells.dtype.kind in "iuf":
        return _numeric(name, cells, whole)
    positions, distinct = factorise(name, cells)
    if table.has_category_dtype(j):  # Its levels may be anything, even intervals.
        return _categorical(name, distinct)
    check_usable(name, distinct)
    is_blank_text = not distinct and "str" in table.describe_dtype(j)["name"].lower()
    if is_declared or is_blank_text:
        return _categorical(name, distinct)
    if all(map(is_number, distinct)):
        return _numeric(name, cells, whole)
    counts = np.bincount(positions[positions >= 0])
    check_text(f"Column {name!r}", distinct, counts, "list it in categorical_features")
    return _categorical(name, distinct)


def _warn_of_outliers(columns: list[Column]) -> None:
    if found := [
        f"{describe_values(c.wild)} in column {c.name!r}, which otherwise runs from "
        f"{c.low:g} to {c.high:g}"
        for c in columns
        if isinstance(c, NumericColumn) and c.wild
    ]:
        warn(
            f"X has values that look like slips or codes: {'; '.join(found)}. They are "
            "treated as missing, now and later. Replace them with NaN or correct them; "
            "if they are real, set drop_outliers=False."
        )


def _numeric(
    name: Hashable, cells: Array, whole: bool | None, wild: Sequence[float] = ()
) -> NumericColumn:
    numbers = read_numbers(name, cells)
    numbers = numbers[~np.isnan(numbers)]
    if not numbers.size:
        return NumericColumn(name, 0.0, 0.0, 0.0, 0.0, whole=False, empty=True)
    numbers = numbers[~np.isin(numbers, wild)]
    if whole is None:
        whole = bool(np.all(numbers == numbers.round()))
    low, high = float(numbers.min()), float(numbers.max())
    return NumericColumn(
        name, *centre_and_scale(numbers), low, high, whole, wild=[*wild]
    )


def _categorical(name: Hashable, distinct: list[Any]) -> CategoricalColumn:
    # Missing cells turn integer codes into floats; levels should not depend on that.
    levels = [
        int(x) if isinstance(x, float) and x.is_integer() else x for x in distinct
    ]
    levels.sort(key=lambda x: (0, x) if is_number(x) else (1, str(x)))
    warn_of_spellings(f"Column {name!r}", levels)
    return CategoricalColumn(name, levels)
