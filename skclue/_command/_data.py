"""Choose the inputs, the target and the groups among a file's columns."""

import warnings
from argparse import Namespace
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from .._evidence import Clusters
from .._models import unread_columns
from .._typing import Array
from ._matching import UsersModel
from ._sheet import Sheet, is_unnamed, read_sheet, read_values, tidy

_COLUMN_FLAGS = "drop", "categorical", "by", "immutable", "keep"
_MIN_ROWS_OF_A_TOTAL = 10


@dataclass(frozen=True)
class Data:
    """A file's rows. The lists name columns of ``X``."""

    X: pd.DataFrame
    y: pd.Series | None
    groups: pd.Series | None
    by: pd.DataFrame | None
    #: The file's other columns, whose dates may show an order in time.
    others: pd.DataFrame
    categorical: list[str]
    immutable: list[str]
    keep: list[str]

    def hold_out(self, share: float, seed: int, model: Any = None) -> tuple[Self, Self]:
        """Split the rows into those to fit and those to test."""
        table = pd.concat([self.X, self.others], axis=1, ignore_index=True)
        unread = [] if model is None else unread_columns(model, self.X)
        unread += range(self.X.shape[1], table.shape[1])
        clusters = Clusters.of(table, self.y, self.groups, unread)
        fitted, tested = clusters.hold_out(share, np.random.default_rng(seed))
        return self._take(fitted), self._take(tested)

    def _take(self, rows: Array) -> Self:
        parts = {
            name: getattr(self, name) for name in ("X", "y", "groups", "by", "others")
        }
        return replace(
            self, **{k: v.iloc[rows] for k, v in parts.items() if v is not None}
        )


def read_data(options: Namespace, model: UsersModel | None = None) -> Data:
    """Read the file for the user's model, or else for one that is to be trained."""
    sheet = read_sheet(options)
    options = _with_the_files_names(options, sheet)
    target, groups = options.target, options.groups
    if model is not None and model.names is not None:
        inputs = model.columns_in(sheet, without=[target, *options.drop])
    else:
        # A seed gives the same network only for the same order of columns.
        own = _own_inputs(sheet, options)
        inputs = {name: name for name in (own if model else sorted(own, key=str.lower))}
    if model is None:
        names = [*inputs, target]
        table = read_values(sheet, names, options, as_text=options.categorical)
        X, y, coded = table[list(inputs)], table[target], list[str]()
        y = y.astype("category") if target in options.categorical else y
    else:
        X, y, coded = model.read(sheet, inputs, options)

    def column(name: str) -> pd.Series:
        if name in inputs:
            return X[inputs[name]].rename(name)
        as_text = [groups, *options.categorical]
        return read_values(sheet, [name], options, as_text=as_text)[name]

    def among_inputs(names: list[str]) -> list[str]:
        return [inputs[name] for name in dict.fromkeys(names) if name in inputs]

    row_groups = None if groups is None else column(groups)
    _check_rows(sheet, y, row_groups)
    return Data(
        X,
        y,
        row_groups,
        pd.concat(map(column, options.by), axis=1) if options.by else None,
        sheet.cells.drop(columns=list(inputs)),
        among_inputs([*options.categorical, *coded]),
        among_inputs(options.immutable),
        among_inputs(options.keep),
    )


def _check_rows(sheet: Sheet, y: pd.Series | None, groups: pd.Series | None) -> None:
    for required in (y, groups):
        if required is not None and (is_missing := required.isna()).any():
            raise ValueError(
                f"Column {required.name!r} is missing in {is_missing.sum():,} of "
                f"{len(required):,} rows, first on {sheet.place(is_missing.argmax())}. "
                "Delete those rows; for totals see --skipfooter, and for a class such "
                "as NA, --na-values."
            )
    if y is not None and y.dtype.kind in "if" and len(y) > _MIN_ROWS_OF_A_TOTAL:
        others, last = y.iloc[:-1], y.iloc[-1]
        if last > others.max() and np.isclose(others.sum(), last):
            raise ValueError(
                f"The target on {sheet.place(len(y) - 1)} is the total of those above. "
                "Delete that row, or pass --skipfooter 1."
            )


def _with_the_files_names(options: Namespace, sheet: Sheet) -> Namespace:
    own = Namespace(**vars(options))
    needs_target = options.model is None or options.max_error is not None
    found = sheet.match(options.target)
    if not needs_target and (found is None or _is_blank(sheet.cells[found])):
        problem = "There is no column" if found is None else "Nothing is in column"
        message = f"{problem} {options.target!r}, so the model is not judged."
        warnings.warn(message, stacklevel=1)
        own.target, own.drop = None, [*own.drop, *filter(None, [found])]
    own.target = own.target and sheet.find(own.target)
    own.groups = own.groups and sheet.find(own.groups)
    for flag in _COLUMN_FLAGS:
        setattr(own, flag, list(map(sheet.find, getattr(own, flag))))
    return own


def _is_blank(cells: pd.Series) -> bool:
    return bool(cells.dropna().map(tidy).eq("").all())


def _own_inputs(sheet: Sheet, options: Namespace) -> list[str]:
    """Return the columns that have no other job."""
    others = {options.target, *options.drop, *{options.groups} - {*options.keep}}
    names = []
    for j, name in enumerate(sheet.cells):
        if name in others or j == options.index_col:
            continue
        if not is_unnamed(name):
            names.append(name)
        elif not _is_blank(sheet.cells[name]):
            raise ValueError(
                f"Column {name!r} has no header. If it holds the rows' labels, "
                f"pass --index-col {j}; or else name it, or pass it to --drop."
            )
    return names
