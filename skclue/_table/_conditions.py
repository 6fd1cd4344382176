"""Conditions on one column, as masks, as queries and in words."""

import operator
from collections.abc import Hashable
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._typing import Array
from .._wording import one_line
from ._container import Table

_TESTS = {
    "<=": (operator.le, "is at most"),
    ">": (operator.gt, "is above"),
    ">=": (operator.ge, "is at least"),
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


def as_frame(table: Table) -> pd.DataFrame:
    """Return any table as the frame that its conditions are queries of."""
    frame = table.native
    if not isinstance(frame, pd.DataFrame):
        frame = pd.DataFrame({n: table.cells(j) for j, n in enumerate(table.labels)})
    return frame.infer_objects()


def level_conditions(cells: pd.Series) -> list[Condition]:
    """Return a condition for each value, the commonest first."""
    known = cells.dropna()
    types = {*map(type, known.drop_duplicates().tolist())}
    as_text = not types <= {str, int, float, bool}
    counts = (cells.astype(str)[cells.notna()] if as_text else known).value_counts()
    levels = counts.index[counts > 0].tolist()
    return [Condition(cells.name, "==", level, as_text) for level in levels]


@lru_cache(1024, typed=True)
def _reference(name: Hashable) -> str:
    """Return the plainest spelling of a column that this pandas' queries take."""
    frame, text = pd.DataFrame({name: [0]}), str(name)
    for spelling in [text] * text.isidentifier() + [f"`{text.replace('`', '``')}`"]:
        with suppress(Exception):  # Its parser raises errors of many kinds.
            if isinstance(frame.eval(spelling, engine="python"), pd.Series):
                return spelling
    return f"@X[{name!r}]"
