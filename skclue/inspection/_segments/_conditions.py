"""The conditions that a search for segments tries, and those of a column's groups."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..._table import Condition, level_conditions

_QUANTILES = 0.05, *np.arange(1, 10) / 10, 0.95
_MAX_LEVELS, _MAX_GROUPS = 30, 200
# A number with no more values than this has a group for each.
_FEW_VALUES = 6


def conditions_on(cells: pd.Series, is_label: bool) -> Iterator[Condition]:
    """Yield those that a search tries."""
    if cells.isna().any():
        yield from (Condition(cells.name, test) for test in ("isna", "notna"))
    if is_label or not _is_ordered(cells):
        yield from level_conditions(cells)[:_MAX_LEVELS]
        return
    for cut in _cuts(cells, _QUANTILES):
        yield from (Condition(cells.name, test, cut) for test in ("<=", ">"))


def groups_of(cells: pd.Series, is_label: bool) -> list[list[Condition]]:
    """Return the conditions for each level or quartile, and for the missing cells."""
    if is_label or not _is_ordered(cells) or cells.nunique() <= _FEW_VALUES:
        groups = [[level] for level in level_conditions(cells)]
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
