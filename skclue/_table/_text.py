"""Refuse text that is really numbers, dates or identifiers rather than categories."""

import re
from typing import Any

import numpy as np

from .._typing import Array
from ._columns import dates_error, group_spellings
from ._names import listing, warn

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


def are_codes(distinct: list[Any]) -> bool:
    """Tell whether all the cells spell whole numbers."""
    return all(_CODE.fullmatch(str(cell).strip()) for cell in distinct)


def are_dates(distinct: list[Any], counts: Array) -> bool:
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
