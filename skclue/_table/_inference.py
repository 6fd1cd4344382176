"""Decide what each training column is, and refuse those that would be misread."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np

from .._typing import Array, ColumnSpec
from ._cells import check_usable, dates_error, factorise, is_number, read_numbers
from ._columns import (
    CategoricalColumn,
    Column,
    NumericColumn,
    centre_and_scale,
    group_spellings,
)
from ._container import Table
from ._names import listing, select_columns
from ._warnings import quietly, warn
from ._wild import describe_values, find_wild

_MAX_LEVELS = 1000
_MIN_ROWS_OF_AN_IDENTIFIER = 50
_DISTINCT_SHARE_OF_AN_IDENTIFIER = 0.9
# "3rd" and "5G" are labels. Only many distinct ones suggest numbers with a unit.
_MIN_LEVELS_WITH_A_UNIT = 20

_DIGITS = r"[-+\u2212(<>~]?\s*[$€£¥]?\s*[-+]?[.,]?\d[\d.,'\u2019\s]*(e[-+]?\d+)?"
_NUMBER = re.compile(rf"{_DIGITS}\s*[%$€£¥)-]?", re.IGNORECASE)
_QUANTITY = re.compile(rf"{_DIGITS}\s*[^\d\s]{{0,8}}", re.IGNORECASE)
_MONTH = r"(\d\d?|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(\d{{4}}([-/.])\d\d?\2\d\d?|\d\d?([-/. ]){_MONTH}\3(\d\d){{1,2}}"
    rf"|{_MONTH} \d\d?, \d{{4}})([ T]\d\d?:.*)?",
    re.IGNORECASE,
)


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
    are_pixels: bool = False,
) -> list[Column]:
    """Describe every column of a training table."""
    labels = table.labels
    declared = declared_categorical(categorical_features, table)
    whole: list[bool | None]
    if isinstance(integer_features, str) and integer_features == "auto":
        whole = [None] * table.n_columns
    else:
        whole = select_columns(integer_features, labels, "integer_features").tolist()

    columns = [
        _infer_column(table, j, declared[j], whole[j], are_pixels)
        for j in range(table.n_columns)
    ]
    _warn_of_wild_cells(columns)
    return columns


def without_unusable(
    table: Table, declared: Array | None = None
) -> tuple[Table, dict[int, Exception]]:
    """Empty the columns that would be refused, such as identifiers, and say why."""
    refusals: dict[int, Exception] = {}
    for j in range(table.n_columns):
        try:
            with quietly():
                _infer_column(table, j, declared is not None and declared[j])
        except (TypeError, ValueError) as error:
            refusals[j] = error
    return (table.emptied(list(refusals)) if refusals else table), refusals


def _infer_column(
    table: Table,
    j: int,
    is_declared: bool,
    whole: bool | None = None,
    is_pixel: bool = False,
) -> Column:
    name, cells = table.labels[j], table.cells(j)
    if not is_declared and cells.dtype.kind in "iuf":
        return _numeric(name, cells, whole, is_pixel)
    positions, distinct = factorise(name, cells)
    if table.has_category_dtype(j):  # Its levels may be anything, even intervals.
        return _categorical(name, distinct)
    check_usable(name, distinct)
    is_blank_text = not distinct and "str" in table.describe_dtype(j)["name"].lower()
    if is_declared or is_blank_text:
        return _categorical(name, distinct)
    if all(map(is_number, distinct)):
        return _numeric(name, cells, whole, is_pixel)
    _check_text(name, distinct, np.bincount(positions[positions >= 0]))
    return _categorical(name, distinct)


def _warn_of_wild_cells(columns: list[Column]) -> None:
    if found := [
        f"{describe_values(c.wild)} in column {c.name!r}, which otherwise runs from "
        f"{c.low:g} to {c.high:g}"
        for c in columns
        if isinstance(c, NumericColumn) and c.wild
    ]:
        warn(
            f"X has values that look like slips or codes: {'; '.join(found)}. They are "
            "treated as missing, now and later. Replace them with NaN or correct them; "
            "if they are real, take the column's logarithm."
        )


def _numeric(
    name: Hashable, cells: Array, whole: bool | None, is_pixel: bool
) -> NumericColumn:
    numbers = read_numbers(name, cells)
    numbers = numbers[~np.isnan(numbers)]
    if not numbers.size:
        return NumericColumn(name, 0.0, 0.0, 0.0, 0.0, whole=False, empty=True)
    # A pixel that is nearly always dark may well be bright once.
    wild = [] if is_pixel else find_wild(numbers)
    numbers = numbers[~np.isin(numbers, wild)]
    if whole is None:
        whole = bool(np.all(numbers == numbers.round()))
    low, high = float(numbers.min()), float(numbers.max())
    return NumericColumn(name, *centre_and_scale(numbers), low, high, whole, wild=wild)


def _categorical(name: Hashable, distinct: list[Any]) -> CategoricalColumn:
    # Gaps turn integer codes into floats; the levels should not depend on that.
    levels = [
        int(x) if isinstance(x, float) and x.is_integer() else x for x in distinct
    ]
    levels.sort(key=lambda x: (0, x) if is_number(x) else (1, str(x)))
    if alike := [group for group in group_spellings(levels).values() if len(group) > 1]:
        warn(
            f"Column {name!r} has categories that differ only in how they are "
            f"written: {'; '.join(map(listing, alike[:5]))}. They are kept apart. If "
            "they mean the same, clean the column first."
        )
    return CategoricalColumn(name, levels)


def _check_text(name: Hashable, distinct: list[Any], counts: Array) -> None:
    """Raise if undeclared text looks like anything but categories."""
    text = [str(cell).strip() for cell in distinct]
    declare = "If they really are categories, list it in categorical_features."

    def mostly(pattern: re.Pattern[str]) -> Array | None:
        matches = np.array([bool(pattern.fullmatch(cell)) for cell in text])
        share = max(matches.mean(), np.average(matches, weights=counts))
        return matches if share >= 0.5 else None

    if (dates := mostly(_DATE)) is not None:
        raise ValueError(f"{dates_error(name, text[dates.argmax()])} {declare}")
    many = len(distinct) > _MIN_LEVELS_WITH_A_UNIT
    if (numbers := mostly(_QUANTITY if many else _NUMBER)) is not None:
        # Show what stops the conversion: strays first, then the oddest spellings.
        oddness = np.array([len(re.sub(r"[\d.]", "", cell)) for cell in text])
        order = np.lexsort((-oddness, numbers))
        raise ValueError(
            f"Column {name!r} looks like numbers stored as text, such as "
            f"{listing([distinct[i] for i in order[:3]])}. Convert it to numbers "
            f"(pandas.read_csv has decimal=, thousands= and na_values=). {declare}"
        )
    n_cells = counts.sum()
    is_identifier = (
        n_cells >= _MIN_ROWS_OF_AN_IDENTIFIER
        and len(distinct) >= _DISTINCT_SHARE_OF_AN_IDENTIFIER * n_cells
    )
    if is_identifier or len(distinct) > _MAX_LEVELS:
        raise ValueError(
            f"Column {name!r} has {len(distinct):,} different values in {n_cells:,} "
            f"rows, such as {listing(distinct[:3])}. It looks like an identifier or "
            f"free text: drop it, or move it to the index. {declare}"
        )
