"""Conditions on one column, as masks, as queries and in words."""

import math
import operator
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._typing import Array
from ..._wording import one_line

_QUANTILES = 0.05, *np.arange(1, 10) / 10, 0.95
_MAX_LEVELS, _MAX_GROUPS = 30, 200
# A number with no more values than this has a group for each.
_FEW_VALUES = 6
_TESTS = {
    "<=": (operator.le, "is at most"),
    ">": (operator.gt, "is above"),
    "==": (operator.eq, "is"),
    "isna": (lambda cells, _: cells.isna(), "is missing"),
    "notna": (lambda cells, _: cells.notna(), "is known"),
}


class Condition(NamedTuple):
    """A test of a column's cells. A missing cell passes only ``"isna"``."""

    column: Hashable
    test: str
    value: Any = None
    #: Whether the cells are compared as text, since no query could spell the value.
    as_text: bool = False

    def mask(self, frame: pd.DataFrame) -> Array:
        cells = frame[self.column].astype(str) if self.as_text else frame[self.column]
        return _TESTS[self.test][0](cells, self.value).to_numpy(bool, na_value=False)

    def query(self) -> str:
        name = _reference(self.column) + ".astype('str')" * self.as_text
        if self.value is None:
            return f"{name}.{self.test}()"
        return f"{name} {self.test} {self.value!r}"

    def words(self) -> str:
        value = "" if self.value is None else f" {one_line(self.value)}"
        return f"{one_line(self.column)} {_TESTS[self.test][1]}{value}"


def meeting_all(conditions: list[Condition], frame: pd.DataFrame) -> Array:
    """Mark the rows that meet every one of some conditions."""
    return np.all([condition.mask(frame) for condition in conditions], axis=0)


def conditions_on(cells: pd.Series, is_label: bool) -> Iterator[Condition]:
    """Yield those that a search tries."""
    if cells.isna().any():
        yield from (Condition(cells.name, test) for test in ("isna", "notna"))
    if is_label or not _is_ordered(cells):
        yield from _levels(cells)[:_MAX_LEVELS]
        return
    for cut in _cuts(cells, _QUANTILES):
        yield from (Condition(cells.name, test, cut) for test in ("<=", ">"))


def groups_of(cells: pd.Series, is_label: bool) -> list[list[Condition]]:
    """Return the conditions for each level or quartile, and for the missing cells."""
    if is_label or not _is_ordered(cells) or cells.nunique() <= _FEW_VALUES:
        groups = [[level] for level in _levels(cells)]
    else:
        cuts = _cuts(cells, (0.25, 0.5, 0.75))
        below, above = (
            [[Condition(cells.name, t, c)] for c in cuts] for t in ("<=", ">")
        )
        pairs = zip([[], *above], [*below, []], strict=True)
        groups = [low + high or [Condition(cells.name, "notna")] for low, high in pairs]
    if len(groups) > _MAX_GROUPS:
        raise ValueError(
            f"by lists {cells.name!r}, which has {len(groups):,} groups. At most "
            f"{_MAX_GROUPS} can be compared: merge the rare ones."
        )
    return groups + [[Condition(cells.name, "isna")]] * bool(cells.isna().any())


def _is_ordered(cells: pd.Series) -> bool:
    return cells.dtype.kind in "iufM" and cells.nunique() > 2


def _levels(cells: pd.Series) -> list[Condition]:
    """Return a condition for each value, the commonest first."""
    known = cells.dropna()
    types = {*map(type, known.drop_duplicates().tolist())}
    as_text = not types <= {str, int, float, bool}
    counts = (cells.astype(str)[cells.notna()] if as_text else known).value_counts()
    levels = counts.index[counts > 0].tolist()
    return [Condition(cells.name, "==", level, as_text) for level in levels]


def _cuts(cells: pd.Series, quantiles: tuple[float, ...]) -> list[Any]:
    """Return quantiles below the maximum, rounded to a hundredth of their spread."""
    known = cells[cells.notna() & ~cells.isin([-np.inf, np.inf])].sort_values()
    cuts = known.iloc[np.multiply(quantiles, len(known) - 1).astype(int)].unique()
    cuts = [cut for cut in cuts.tolist() if cut < known.iloc[-1]]
    if cells.dtype.kind == "M":
        return list(map(str, cuts))
    gaps = np.diff([*cuts, known.iloc[-1]]).astype(float)
    digits = [1 - math.floor(math.log10(gap)) for gap in gaps]
    # Upwards, so that the cells which equal a cut stay below it.
    return [
        cut
        if isinstance(cut, int)
        else round(math.ceil(round(cut * 10.0**n, 6)) / 10.0**n, n)
        for cut, n in zip(cuts, digits, strict=True)
    ]


def _reference(name: Hashable) -> str:
    """Return the plainest spelling of a column that this pandas' queries take."""
    frame, text = pd.DataFrame({name: [0]}), str(name)
    for spelling in [text] * text.isidentifier() + [f"`{text.replace('`', '``')}`"]:
        with suppress(Exception):  # Its parser raises errors of many kinds.
            if isinstance(frame.eval(spelling, engine="python"), pd.Series):
                return spelling
    return f"@X[{name!r}]"
