"""Read the cells of one column, refusing those that no model can use."""

import datetime
from collections.abc import Hashable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .._typing import Array

_TIMES = (datetime.date, datetime.time, datetime.timedelta, pd.Period)


def is_number(cell: object) -> bool:
    """Tell whether a cell is a real number, and not a truth value."""
    return isinstance(cell, Real | Decimal) and not isinstance(cell, bool)


def factorise(name: Hashable, cells: Array) -> tuple[Array, list[Any]]:
    """Return each cell's code, which is -1 if it is missing, and the distinct cells."""
    try:
        positions, distinct = pd.factorize(cells)
    except TypeError:
        culprit = next(cell for cell in cells if not pd.api.types.is_hashable(cell))
        raise _unusable(name, culprit) from None
    if distinct.dtype.kind in "mM":
        return positions, pd.Index(distinct).tolist()
    return positions, [c.item() if isinstance(c, np.generic) else c for c in distinct]


def check_usable(name: Hashable, distinct: list[Any]) -> None:
    """Raise unless every cell is text, a truth value or a finite number."""
    for cell in distinct:
        if is_number(cell) and abs(cell) == np.inf:
            raise _infinite(name, cell)
        if not (is_number(cell) or isinstance(cell, str | bool)):
            raise _unusable(name, cell)


def read_numbers(name: Hashable, cells: Array) -> Array:
    """Return the cells as new floats, with NaN for the missing ones."""
    if cells.dtype.kind in "biuf":
        numbers = cells.astype(np.float64)
        if (infinite := np.isinf(numbers)).any():
            raise _infinite(name, numbers[infinite][0].item())
        return numbers
    positions, distinct = factorise(name, cells)
    check_usable(name, distinct)
    if text := [cell for cell in distinct if isinstance(cell, str)]:
        example = next((cell for cell in text if not _parses(cell)), text[0])
        raise ValueError(
            f"Column {name!r} held numbers in training, but now holds text such as "
            f"{example!r}. Convert it to numbers, with NaN for missing cells."
        )
    return np.array([*distinct, np.nan], dtype=np.float64)[positions]


def _parses(text: str) -> bool:
    return not pd.isna(pd.to_numeric(text, errors="coerce"))


def _infinite(name: Hashable, cell: object) -> ValueError:
    return ValueError(
        f"Column {name!r} holds infinity ({cell}). Replace it with a finite number, "
        "or with NaN if the value is unknown."
    )


def _unusable(name: Hashable, cell: object) -> Exception:
    if isinstance(cell, complex):
        return ValueError(
            f"Complex data not supported: column {name!r} holds {cell!r}. Split it "
            "into real and imaginary parts."
        )
    if isinstance(cell, _TIMES):
        return dates_error(f"Column {name!r}", str(cell))
    return TypeError(
        f"Column {name!r} holds {cell!r:.60}, but each cell of the X argument must "
        f"be a string or a number, not {type(cell).__name__!r}. Unpack the column or "
        "drop it."
    )


def dates_error(subject: str, example: str) -> ValueError:
    """Make the error for a column of dates or times."""
    return ValueError(
        f"{subject} holds dates or times, such as {example!r}. Turn them into "
        "numbers (days since a start, the month, the weekday) or drop the column."
    )
