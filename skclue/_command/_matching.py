"""Give the user's model the values that it was trained on."""

import warnings
from argparse import Namespace
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from .._models import flatten, task_of, transform
from .._table import CategoricalColumn, listing
from .._typing import Array
from ._model import Levels, input_names, known_levels, takes_spaces
from ._sheet import Sheet, gap_words, narrowed, read_values, tidy

_N_ROWS_PROBED = 5


@dataclass(frozen=True)
class UsersModel:
    """A fitted model, as a reader of files."""

    estimator: Any

    @cached_property
    def names(self) -> list[str] | None:
        return input_names(self.estimator)

    def columns_in(self, sheet: Sheet, without: Collection[str]) -> dict[str, str]:
        """Map the file's names to those by which the model takes its columns."""
        inputs = {}
        for name in self.names or []:
            if (own := sheet.match(name)) is not None and own not in without:
                is_same = own.replace(" ", "_") == name and takes_spaces(self.estimator)
                inputs[own] = own if is_same else name
        if self.names and not inputs:
            sheet.find(self.names[0])  # Then it is the layout that is amiss.
        return inputs

    def read(
        self, sheet: Sheet, inputs: dict[str, str], options: Namespace
    ) -> tuple[pd.DataFrame, pd.Series | None, list[str]]:
        """Return the inputs, the target, and the file's names of those with levels."""
        names = self.names or list(inputs)
        found = {sheet.match(name): name for name in names}
        own = {name: own for own, name in found.items() if own in inputs}
        absent = [name for name in names if name not in own]
        cells = {name: sheet.cells[own[name]] if name in own else "" for name in names}
        known = known_levels(self.estimator, pd.DataFrame(cells, sheet.cells.index))
        levels = {own[name]: known[name] for name in known if name in own}

        target = [options.target] if options.target else []
        # Whatever has text for levels is matched to them as it is written.
        written = [name for name, own in levels.items() if _is_text(own.values)]
        written += target if _is_text(self._own_classes or []) else []
        rest = [name for name in [*inputs, *target] if name not in written]
        table = read_values(sheet, rest, options, as_text=[])
        table[written] = sheet.cells[written]
        for name, column_levels in list(levels.items()):
            if column_levels.values is None:
                table[name] = _spellings(sheet.cells[name])[0]
            elif (column := _fit(table[name], column_levels, sheet, options)) is None:
                table[name] = read_values(sheet, [name], options, as_text=[])[name]
                del levels[name]
            else:
                table[name] = column

        X = table[list(inputs)].rename(columns=inputs)
        self._try(X, absent, [inputs[name] for name in levels])
        for name, column_levels in levels.items():
            if column_levels.values is None:
                spellings = _spellings(sheet.cells[name].rename(inputs[name]))
                X[inputs[name]] = self._best_known(spellings, X, column_levels)
        y = self._target(table[options.target], X, options) if target else None
        return X, y, list(levels)

    @cached_property
    def _own_classes(self) -> list[Any] | None:
        *_, last = flatten(self.estimator)
        classes = getattr(last.estimator, "classes_", None)
        return None if classes is None else np.asarray(classes).tolist()

    def _output(self, X: pd.DataFrame) -> Array:
        """Return a row of probabilities, or of one prediction, for each row."""
        is_classifier = task_of(self.estimator) == "classification"
        *steps, last = flatten(self.estimator)
        model = last.estimator
        with warnings.catch_warnings(action="ignore"):
            predict = model.predict_proba if is_classifier else model.predict
            return np.reshape(predict(transform(steps, X.copy())), (len(X), -1))

    def _try(self, X: pd.DataFrame, absent: list[str], coded: list[str]) -> None:
        """Say what is amiss if the model fails. It may do without what it drops."""
        task_of(self.estimator)
        try:
            self._output(X)
        except Exception as error:  # The user's model may raise anything.
            if absent:
                raise ValueError(
                    f"The model takes {listing(absent)}, which the file lacks, or "
                    "which is the target or passed to --drop."
                ) from None
            if texts := [
                f"{name!r}, such as {listing(_not_numbers(X[name])[:1])}"
                for name in X.select_dtypes(["object", "string"])
                if name not in coded
            ]:
                error.add_note(
                    f"The model names no levels for the text in {'; '.join(texts)}. "
                    "Write it as in training, or see --drop and --na-values."
                )
            raise

    def _best_known(
        self, spellings: list[pd.Series], X: pd.DataFrame, levels: Levels
    ) -> pd.Series:
        """Pick the spelling with the most levels that CatBoost tells from a new one."""
        name, rows = spellings[0].name, X[:_N_ROWS_PROBED]
        tried = pd.Index(["\N{REPLACEMENT CHARACTER}", *pd.concat(spellings).unique()])
        probes = pd.concat([rows] * len(tried), ignore_index=True)
        probes[name] = tried.repeat(len(rows))
        output = self._output(probes).reshape(len(tried), -1)
        known = set(tried[np.any(output != output[0], axis=1)])
        best = max(spellings, key=lambda column: len(known & {*column}))
        if levels.is_binding and not known and best.nunique() > 1:
            raise _unknown(name, best.unique(), "")
        return best

    def _target(self, y: pd.Series, X: pd.DataFrame, options: Namespace) -> pd.Series:
        if task_of(self.estimator) == "regression":
            return y
        proba = self._output(X)
        positions = list(range(proba.shape[1]))
        classes = self._own_classes or positions
        y, is_new = _match(y, classes, gap_words(options))
        labels = y.dropna().unique()
        is_named = is_new.sum() == y.count() and _is_text(labels)
        if classes == positions and is_named and len(labels) == len(classes):
            # A booster knows only positions. Its own probabilities show whose they are.
            means = [proba[y == label].mean(axis=0) for label in labels]
            _, order = linear_sum_assignment(means, maximize=True)
            warnings.warn(
                f"The model's classes {listing(classes)} are taken to be "
                f"{listing(labels[order.argsort()])}, which fits its predictions best.",
                stacklevel=1,
            )
            y = y.map(dict(zip(labels, order, strict=True)))
        return narrowed(y)


def _is_text(levels: Collection[Any] | None) -> bool:
    return levels is None or any(isinstance(level, str) for level in levels)


def _match(
    cells: pd.Series, levels: Sequence[Any], gaps: set[str]
) -> tuple[pd.Series, Array]:
    """Write cells as the levels that they spell, and mark those that spell none."""
    column = CategoricalColumn(cells.name, [x for x in levels if not pd.isna(x)])
    cells = cells.astype(object)
    cells = cells.where(cells.isin(column.levels), _mapped(cells, tidy))
    positions, _ = column.read(cells.to_numpy())
    is_known, is_gap = ~np.isnan(positions), cells.isna() | cells.isin(gaps)
    # To an encoder, None and NaN are two levels.
    gap = None if any(level is None for level in levels) else np.nan
    values = np.where(is_known, column.cells(positions), np.where(is_gap, gap, cells))
    is_new = ~(is_known | is_gap.to_numpy())
    return pd.Series(values, cells.index, object, cells.name), is_new


def _fit(
    cells: pd.Series, levels: Levels, sheet: Sheet, options: Namespace
) -> pd.Series | None:
    """Return a column in the model's levels, or None if those are not of its cells."""
    known = levels.values or []
    column, is_new = _match(cells, known, gap_words(options))
    if is_new.any():
        if not levels.is_binding:
            return None
        new = column[is_new].unique()
        if is_new.sum() == column.count():
            raise _unknown(cells.name, new, f" It knows {listing(known)}.")
        warnings.warn(
            f"Column {cells.name!r} has levels that the model does not know, first on "
            f"{sheet.place(int(is_new.argmax()))}: {listing(new)}.",
            stacklevel=1,
        )
    if levels.needs_category_dtype:
        return column.mask(is_new).astype(pd.CategoricalDtype(known))
    return column if _is_text(known) else narrowed(column)


def _unknown(name: Any, cells: Array, rest: str) -> ValueError:
    return ValueError(
        f"The model knows none of the levels of column {name!r}, such as "
        f"{listing(cells[:3])}.{rest} Write them as in training."
    )


def _spellings(cells: pd.Series) -> list[pd.Series]:
    """Return the ways in which a column may have been read for training, as text."""
    cells = _mapped(cells, lambda cell: "" if pd.isna(cell) else str(cell))
    plain = _mapped(cells, lambda cell: tidy(cell) or "nan")
    spellings = [plain, cells, " " + plain]
    numbers = pd.to_numeric(plain, errors="coerce").astype(float)
    if numbers.count() == plain.ne("nan").sum():
        spellings += [_mapped(numbers, "{:.15g}".format), _mapped(numbers, str)]
    return spellings


def _mapped(cells: pd.Series, function: Callable[[Any], Any]) -> pd.Series:
    return pd.Series(list(map(function, cells)), cells.index, object, cells.name)


def _not_numbers(cells: pd.Series) -> pd.Series:
    return cells[pd.to_numeric(cells, errors="coerce").isna()].dropna()
