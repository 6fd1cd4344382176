"""Tell the copies of a row from rows that are alike by chance.

A join or oversampling repeats rows, and those copies are one observation. But in a
table of a few coarse columns, different customers have the same cells too. Such
coincidences come with *near* ones, rows that differ in one cell, and copies do not.
"""

from collections.abc import Iterable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._typing import Array

# Rows may coincide if their near neighbours lead one to expect this many more of them.
_COINCIDENCES = 0.1
# Fewer distinct rows cannot show whether they are copied, nor how often.
_MIN_DISTINCT = 20
# The columns of a wider table are compared in bundles.
_MAX_COLUMNS = 64


class Duplicates(NamedTuple):
    """What is known of each row's repeats."""

    #: The position of the first of its copies, which may be its own.
    originals: Array
    #: Whether chance would hardly give the same row again.
    is_distinctive: Array
    #: The same for equal rows, in any container and dtype.
    hashes: Array

    @property
    def is_original(self) -> Array:
        """The mask of the rows that are no copy of an earlier one."""
        return self.originals == np.arange(len(self.originals))


def find_duplicates(columns: Iterable[Array]) -> Duplicates:
    """Compare the rows of some columns, the last of which should be any target."""
    bundles: dict[int, Array] = {}
    for j, column in enumerate(columns):
        last = pd.util.hash_array(_hash_cells(column) + np.uint64(j))
        bundles[j % _MAX_COLUMNS] = bundles.get(j % _MAX_COLUMNS, 0) + last
    cells = np.array([*bundles.values()])
    hashes = cells.sum(axis=0)
    _, first, patterns, counts = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    if len(first) < _MIN_DISTINCT or len(first) == len(hashes):
        return Duplicates(np.arange(len(hashes)), counts[patterns] == 1, hashes)
    is_distinctive = _expected_repeats(cells[:, first]) < _COINCIDENCES
    n_originals = (counts / _usual_copies(counts, is_distinctive, last[first])).round()
    n_originals = np.where(is_distinctive, 1, n_originals.clip(min=1).astype(int))
    turns = pd.Series(patterns).groupby(patterns).cumcount().to_numpy()
    parts = turns * n_originals[patterns] // counts[patterns]
    originals = pd.Series(np.arange(len(parts))).groupby([patterns, parts])
    return Duplicates(
        originals.transform("min").to_numpy(), is_distinctive[patterns], hashes
    )


def _usual_copies(counts: Array, is_distinctive: Array, classes: Array) -> Array:
    """Take any row to be copied as often as the distinctive ones of its class."""
    known = pd.Series(counts).where(is_distinctive)
    is_shown = known.count() >= _MIN_DISTINCT
    overall = known.median() if is_shown else np.gcd.reduce(counts)
    by_class = known.groupby(classes)
    is_shown = by_class.transform("count") >= _MIN_DISTINCT
    return np.where(is_shown, by_class.transform("median"), overall).round()


def _expected_repeats(cells: Array) -> Array:
    """Estimate how often chance repeats each of some distinct rows, given as columns.

    Each row that differs from it in one cell had some odds of having that cell too.
    """
    rows, expected = cells.sum(axis=0), np.zeros(cells.shape[1])
    for column in cells:
        n_near, n_same = _n_others(rows - column), _n_others(column)
        odds = n_same / np.maximum(len(rows) - 1 - n_same, 1)
        expected = np.maximum(expected, n_near * odds)
    return expected


def _n_others(values: Array) -> Array:
    codes = pd.factorize(values)[0]
    return np.bincount(codes)[codes] - 1


def _hash_cells(cells: Array) -> Array:
    if cells.dtype.kind in "biuf":
        return _hash_numbers(cells.astype(float))
    try:
        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    except TypeError:  # Such as lists, which a user's pipeline may take.
        codes, distinct = pd.factorize(np.fromiter(map(repr, cells), object))
    distinct = pd.Series(distinct, dtype=distinct.dtype).to_numpy(object)
    numbers = np.array([_as_number(cell) for cell in distinct])
    texts = pd.util.hash_array(np.fromiter(map(str, distinct), object))
    is_text = np.isnan(numbers) & ~pd.isna(distinct)
    return np.where(is_text, texts, _hash_numbers(numbers))[codes]


def _as_number(cell: Any) -> float:
    return float(cell) if isinstance(cell, Real | np.bool_) else np.nan


def _hash_numbers(numbers: Array) -> Array:
    # A CSV file or single precision may have cost a fraction its last digits.
    with np.errstate(over="ignore"):
        single = numbers.astype(np.float32)
    # Large numbers, such as times in seconds, would lose more than that.
    rounded = np.where(abs(numbers) < 2**20, single, numbers)
    # Adding 0 turns -0 into 0, and gaps may differ in their bits.
    return pd.util.hash_array(np.where(np.isnan(numbers), np.inf, rounded + 0.0))
