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
    dates_error,
    factorise,
    group_spellings,
    is_number,
    read_numbers,
)
from ._container import Table
from ._names import listing, quietly, select_columns, warn
from ._outliers import describe_values, find_outliers

# How the names of dtypes begin, in any library.
_TEMPORAL = re.compile("date|time|period|duration", re.IGNORECASE)

_MAX_LEVELS = 1000
_MIN_ROWS_OF_AN_IDENTIFIER = 50
_DISTINCT_SHARE_OF_AN_IDENTIFIER = 0.9
#: "2", "3rd" and "5G" are labels. Only more distinct ones than this suggest numbers.
FEW_LEVELS = 20
# With more distinct suffixes than this, as in "6296-DDOOR", they are not units.
_MAX_UNITS = 10

_DIGITS = r"[-+\u2212(<>~]?\s*[$€£¥]?\s*[-+]?[.,]?\d[\d.,'\u2019\s]*(e[-+]?\d+)?"
_CODE = re.compile(r"[-+]?\d+")
_NUMBER = re.compile(rf"{_DIGITS}\s*[%$€£¥)-]?", re.IGNORECASE)
# No unit is joined to its number as the parts of "7000-QXA" are.
_QUANTITY = re.compile(
    rf"{_DIGITS}\s*(?P<unit>(?![-_#:]\w)[^\d\s]{{0,8}})", re.IGNORECASE
)
_MONTH = r"(\d\d?|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(\d{{4}}([-/.])\d\d?\2\d\d?|\d\d?([-/. ]){_MONTH}\3(\d\d){{1,2}}"
    rf"|{_MONTH} \d\d?, \d{{4}})([ T]\d\d?:.*)?",
    re.IGNORECASE,
)

_MAX_ENTRIES = 50_000
# `Layout` has a matrix of entries by categorical columns.
MAX_CATEGORICAL = 5000
# At these, the default number of steps takes about three minutes on one core.
_USUAL_ENTRIES, _USUAL_CATEGORICAL = 10_000, 1000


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
    _check_n_columns(table.n_columns)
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
    _check_levels(columns)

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
    _check_n_columns(table.n_columns)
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
        return bool(distinct) and _are_dates(distinct, counts)

    _check_n_columns(table.n_columns)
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


def are_codes(distinct: list[Any]) -> bool:
    """Tell whether all the cells spell whole numbers."""
    return all(_CODE.fullmatch(str(cell).strip()) for cell in distinct)


def _are_dates(distinct: list[Any], counts: Array) -> bool:
    """Tell whether most of the cells spell dates."""
    return _mostly(_DATE, [str(cell).strip() for cell in distinct], counts) is not None


def _mostly(pattern: re.Pattern[str], text: list[str], counts: Array) -> Array | None:
    """Mark the distinct cells that match, if they or their rows are half of all."""
    matches = np.array([bool(pattern.fullmatch(cell)) for cell in text])
    share = max(matches.mean(), np.average(matches, weights=counts))
    return matches if share >= 0.5 else None


def check_text(subject: str, distinct: list[Any], counts: Array, declare: str) -> None:
    """Raise unless text looks like categories. ``declare`` says how to allow it."""
    text, n_cells = [str(cell).strip() for cell in distinct], counts.sum()
    if len(text) <= min(FEW_LEVELS, max(2, n_cells / 2)) and are_codes(text):
        return
    declare = f"If they really are categories, {declare}."

    if (dates := _mostly(_DATE, text, counts)) is not None:
        raise ValueError(f"{dates_error(subject, text[dates.argmax()])} {declare}")
    units = {found["unit"] for cell in text if (found := _QUANTITY.fullmatch(cell))}
    has_units = len(text) > FEW_LEVELS and len(units) <= _MAX_UNITS
    pattern = _QUANTITY if has_units else _NUMBER
    if (numbers := _mostly(pattern, text, counts)) is not None:
        # Show what stops the conversion: non-numbers first, then the oddest formats.
        oddness = np.array([len(re.sub(r"[\d.]", "", cell)) for cell in text])
        order = np.lexsort((-oddness, numbers))
        raise ValueError(
            f"{subject} looks like numbers stored as text, such as "
            f"{listing([distinct[i] for i in order[:3]])}. Convert it to numbers "
            f"(pandas.read_csv has decimal=, thousands= and na_values=). {declare}"
        )
    is_identifier = (
        n_cells >= _MIN_ROWS_OF_AN_IDENTIFIER
        and len(distinct) >= _DISTINCT_SHARE_OF_AN_IDENTIFIER * n_cells
    )
    if is_identifier or len(distinct) > _MAX_LEVELS:
        raise ValueError(
            f"{subject} has {len(distinct):,} different values in {n_cells:,} "
            f"rows, such as {listing(distinct[:3])}. It looks like an identifier or "
            f"free text: drop it, or move it to the index. {declare}"
        )


def warn_of_spellings(subject: str, levels: list[Any]) -> None:
    """Warn of levels that differ only in how they are written."""
    if alike := [group for group in group_spellings(levels).values() if len(group) > 1]:
        warn(
            f"{subject} has categories that differ only in how they are "
            f"written: {'; '.join(map(listing, alike[:5]))}. They are kept apart. If "
            "they mean the same, clean the column first."
        )


def _check_n_columns(n_columns: int) -> None:
    """Raise before any column is read."""
    if n_columns > _MAX_ENTRIES:
        raise ValueError(
            f"X has {n_columns:,} columns, and the limit is {_MAX_ENTRIES:,}. Select "
            "or compress them first."
        )


def check_default_width(n_entries: int, n_categorical: int) -> None:
    """Raise if the default number of steps would take many minutes."""
    for count, limit, what in [
        (n_entries, _USUAL_ENTRIES, "columns and levels"),
        (n_categorical, _USUAL_CATEGORICAL, "categorical columns"),
    ]:
        if count > limit:
            raise ValueError(
                f"X has {count:,} {what}, and the limit is {limit:,} for the default "
                "length of training. Select or compress them first, or set n_steps on "
                "each network and imputer to what you will wait for."
            )


def _check_levels(columns: list[Column]) -> None:
    """Raise if there are too many categorical columns, or levels in all."""
    if (
        count := sum(isinstance(c, CategoricalColumn) for c in columns)
    ) > MAX_CATEGORICAL:
        raise ValueError(
            f"X has {count:,} categorical columns, and the limit is "
            f"{MAX_CATEGORICAL:,}. Select some, or store flags as the numbers 0 and 1."
        )
    if (count := sum(column.width for column in columns)) > _MAX_ENTRIES:
        widest = max(columns, key=lambda column: column.width)
        raise ValueError(
            f"X has {count:,} numeric columns and levels in all, and the limit is "
            f"{_MAX_ENTRIES:,}. Column {widest.name!r} has the most levels, "
            f"{widest.width:,}: drop it, or group the rare ones."
        )
