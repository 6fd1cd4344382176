"""The two kinds of column, and how each maps cells to numbers and back."""

import datetime
import math
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Real
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from .._parameters import check_count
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


def centre_and_scale(numbers: Array) -> tuple[float, float]:
    """Return the mean and standard deviation; the latter is 0 only if constant."""
    low, high = numbers.min(), numbers.max()
    if low == high:
        return float(low), 0.0
    # Dividing by a power of two is exact, and keeps the squares within range.
    unit = 2.0 ** np.floor(np.log2(max(-low, high)))
    scaled = numbers / unit
    return float(scaled.mean() * unit), float(scaled.std() * unit)


@dataclass(frozen=True)
class NumericColumn:
    """Measurements, encoded in standard deviations from their mean."""

    name: Hashable
    centre: float
    scale: float
    #: The training range.
    low: float
    high: float
    #: Whether new cells are rounded.
    whole: bool
    #: Whether training saw no cell at all. Such a column is ignored.
    empty: bool = False
    #: The gross outliers of training (see `find_outliers`). They are read as missing.
    wild: list[float] = field(default_factory=list)

    width = 1

    @classmethod
    def unbounded(cls, name: Hashable, centre: float = 0.0, scale: float = 1.0) -> Self:
        """Describe real numbers that have no training range."""
        return cls(name, centre, scale, -math.inf, math.inf, whole=False)

    @property
    def constant(self) -> bool:
        return self.scale == 0

    @property
    def limits(self) -> tuple[float, float]:
        """The range of new cells: that of training, rounded inwards if ``whole``."""
        if self.whole and math.ceil(self.low) <= math.floor(self.high):
            return float(math.ceil(self.low)), float(math.floor(self.high))
        return self.low, self.high

    def read(self, cells: Array) -> tuple[Array, list[Any]]:
        """Return the cells as floats, and an empty list of unseen categories."""
        if self.empty:
            return np.where(pd.isna(cells), np.nan, 0.0), []
        numbers = read_numbers(self.name, cells)
        if self.wild:
            numbers[np.isin(numbers, self.wild)] = np.nan
        return numbers, []

    def cells(self, values: Array) -> Array:
        return values

    def encode(self, values: Array) -> Array:
        if self.empty:
            return np.zeros((len(values), 1))
        return (values[:, None] - self.centre) / (self.scale or np.inf)

    def decode(self, encoded: Array, *, clip: bool = True) -> Array:
        values = encoded[:, 0] * self.scale + self.centre
        return values.clip(*self.limits) if clip else values


@dataclass(frozen=True)
class CategoricalColumn:
    """Labels, encoded one-hot over the levels seen in training."""

    name: Hashable
    levels: list[Any]

    @property
    def width(self) -> int:
        return len(self.levels)

    @property
    def constant(self) -> bool:
        return len(self.levels) < 2

    def read(self, cells: Array) -> tuple[Array, list[Any]]:
        """Return the cells' positions among the levels, and those that match none."""
        positions, distinct = factorise(self.name, cells)
        exact = {level: i for i, level in enumerate(self.levels)}
        unseen = []
        if unmatched := [cell for cell in distinct if cell not in exact]:
            if all(isinstance(x, str | int | float) for x in self.levels):
                check_usable(self.name, unmatched)
            alike = group_spellings(self.levels)
            for cell in unmatched:
                matches = alike.get(_normalised(cell), [])
                if len(matches) == 1:
                    exact[cell] = exact[matches[0]]
                else:
                    unseen.append(cell)
        lookup = [exact.get(cell, np.nan) for cell in distinct]
        return np.array([*lookup, np.nan])[positions], unseen

    def cells(self, values: Array) -> Array:
        levels = np.fromiter([*self.levels, None], dtype=object)
        return levels[np.fmax(values, -1).astype(np.intp)]  # NaN becomes -1.

    def encode(self, values: Array) -> Array:
        one_hot = (values[:, None] == np.arange(self.width)).astype(np.float64)
        one_hot[np.isnan(values)] = np.nan
        return one_hot

    def decode(self, encoded: Array, *, clip: bool = True) -> Array:
        if not self.levels:
            return np.full(len(encoded), np.nan)
        return np.where(np.isnan(encoded[:, 0]), np.nan, encoded.argmax(axis=1))


Column: TypeAlias = NumericColumn | CategoricalColumn


def group_spellings(levels: Iterable[Any]) -> dict[Hashable, list[Any]]:
    """Group the levels that differ only in how they are written."""
    groups = defaultdict(list)
    for level in levels:
        groups[_normalised(level)].append(level)
    return groups


def _normalised(cell: object) -> Hashable:
    """Return a key that ignores case, spacing and how a number is written."""
    if is_number(cell):
        return cell
    text = unicodedata.normalize("NFKC", str(cell)).casefold()
    text = " ".join(text.split()).removesuffix(".")
    for parse in (int, float):
        try:
            return parse(text)
        except ValueError:
            continue
    return text


def check_image_shape(shape: object, n_columns: int) -> list[int] | None:
    """Return the height, the width and perhaps the channels, if there is a shape."""
    if shape is None:
        return None
    if not isinstance(shape, Sequence | np.ndarray) or len(shape) not in (2, 3):
        raise ValueError(
            "image_shape must be None, (height, width) or (height, width, channels); "
            f"got {shape!r}."
        )
    sizes = [check_count("Each of image_shape", size) for size in shape]
    if math.prod(sizes) != n_columns:
        raise ValueError(
            f"image_shape={tuple(sizes)} makes {math.prod(sizes)} pixels, but X has "
            f"{n_columns} columns. Each row must be one flattened image."
        )
    return sizes


def as_pixels(
    columns: list[Column], values: Array, *, whole_together: bool
) -> list[Column]:
    """Pool the columns' centres and scales. Each keeps its own training range."""
    pixels = [column for column in columns if isinstance(column, NumericColumn)]
    if len(pixels) < len(columns):
        name = next(c.name for c in columns if not isinstance(c, NumericColumn))
        raise ValueError(
            f"With image_shape, every column must hold numbers, but {name!r} is "
            "categorical. Convert it, or leave image_shape=None."
        )
    centre, scale = centre_and_scale(values[~np.isnan(values)])
    are_whole = not whole_together or all(p.whole or p.empty for p in pixels)
    return [
        p
        if p.empty
        else replace(p, centre=centre, scale=scale, whole=p.whole and are_whole)
        for p in pixels
    ]
