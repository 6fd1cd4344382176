"""The result of `attribute`."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import compress
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from .._display import Bars, plot_bars, render_bars_as_html, render_bars_as_text
from .._saving import Versioned
from .._table import Table, pick_rows, wrap
from .._typing import Array, TableLike
from .._wording import format_cell, format_number, one_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Attribution(Versioned):
    """Each column's part in each row's uncertainty or prediction.

    Index it by position, slice or mask for some of the rows. Printed or drawn, one row
    shows its values, and several show their `importance`.

    Attributes
    ----------
    values : ndarray of shape (n_samples, n_features)
        The Shapley values, in the units of what was attributed.
    base_values : ndarray of shape (n_samples,)
        The model's mean answer for the background rows. With a row's values, it adds up
        to the answer for that row.
    data : array or DataFrame of shape (n_samples, n_features)
        A copy of the rows.
    feature_names : list
        The columns' names.
    of : str
        What was attributed.
    target_class : ndarray of shape (n_samples,) or None
        For a classifier's prediction, the class whose probability that is.
    """

    values: Array
    base_values: Array
    data: TableLike
    feature_names: list[Hashable]
    of: str
    target_class: Array | None
    _labels: pd.Index
    #: What is shown of the rows, whatever the user does to `data`.
    _cells: Array
    #: Whether it was picked by one position, which shap tells from a slice of one row.
    _is_single: bool = False
    #: The positions of each group of one-hot columns.
    _groups: Sequence[list[int]] = ()

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Self:
        if isinstance(key, str | tuple):
            raise TypeError(
                f"An attribution is indexed by the positions of rows; got {key!r}. For "
                "labels and columns, use to_frame()."
            )
        rows = np.atleast_1d(picked := pick_rows(key, self._labels))
        return replace(
            self,
            values=self.values[rows],
            base_values=self.base_values[rows],
            data=wrap(self.data).take(rows),
            target_class=None if self.target_class is None else self.target_class[rows],
            _labels=self._labels[rows],
            _cells=self._cells[rows],
            _is_single=picked.ndim == 0,
        )

    def to_frame(self) -> pd.DataFrame:
        """Label the values.

        Returns
        -------
        pandas.DataFrame
            `values`, with the rows' labels and the columns' names.
        """
        columns = pd.Index(self.feature_names)
        return pd.DataFrame(self.values, self._labels, columns, copy=True)

    def importance(self) -> pd.Series:
        """Rank the columns.

        Returns
        -------
        pandas.Series
            Each column's mean absolute value, the greatest first. A group of one-hot
            columns has one entry, such as ``"plan_a | plan_b"``.
        """
        names, values, _ = self._by_group()
        means = (
            pd.DataFrame(abs(values), columns=pd.Index(names))
            .mean()
            .rename("importance")
        )
        return means.sort_values(ascending=False, kind="stable")

    def to_shap(self) -> Any:
        """Convert for shap's plots. It needs shap.

        Returns
        -------
        shap.Explanation
            Of all the rows, for ``beeswarm``; or of ``attribution[i]``, for
            ``waterfall``.
        """
        try:
            shap = import_module("shap")
        except ImportError as error:
            raise ImportError("to_shap needs shap: pip install shap") from error
        names = [str(name) for name in self.feature_names]
        # shap colours by numbers, and shows the cells themselves where it writes any.
        numbers = np.column_stack([_as_numbers(cells) for cells in self._cells.T])
        arrays = (
            self.values.copy(),
            self.base_values.copy(),
            numbers,
            self._cells.copy(),
        )
        explanation = shap.Explanation(*arrays, feature_names=names)
        return explanation[0] if self._is_single else explanation

    def plot(self, *, max_display: int = 10, ax: "Axes | None" = None) -> "Axes":
        """Draw one row's values, or several rows' `importance`. It needs matplotlib.

        Parameters
        ----------
        max_display : int, default=10
            The most columns to show on their own.
        ax : matplotlib.axes.Axes, default=None
            Where to draw; by default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            What was drawn on.
        """
        return plot_bars(self._bars().cut_to(max_display), ax)

    def __repr__(self) -> str:
        return render_bars_as_text(self._bars().cut_to(10))

    def _repr_html_(self) -> str:
        return render_bars_as_html(self._bars().cut_to(10))

    def _by_group(self) -> tuple[list[Hashable], Array, Array]:
        """Return the names, values and cells, with each one-hot group as one column."""
        names, values = list(self.feature_names), self.values.copy()
        cells, is_kept = self._cells.astype(object), np.ones(len(names), bool)
        for first, *rest in self._groups:
            own = np.array([str(names[j]) for j in [first, *rest]] + ["none"], object)
            is_on = np.column_stack([cells[:, [first, *rest]] == 1, np.ones(len(self))])
            names[first], cells[:, first] = " | ".join(own[:-1]), own[is_on.argmax(1)]
            values[:, first] += values[:, rest].sum(axis=1)
            is_kept[rest] = False
        return list(compress(names, is_kept)), values[:, is_kept], cells[:, is_kept]

    def _bars(self) -> Bars:
        what = "prediction" if self.of == "prediction" else f"{self.of} uncertainty"
        if self.target_class is not None:
            labels = set(self.target_class.tolist())
            label = one_line(*labels) if len(labels) == 1 else "the predicted class"
            what = f"probability of {label}"
        columns, values, cells = self._by_group()
        names = [one_line(name) for name in columns]
        if len(self) != 1:
            sizes = np.abs(values).sum(axis=0) / max(len(self), 1)
            title = f"What moves the {what}, over {len(self):,} rows"
            return Bars.largest_first(title, "Mean absolute value", names, sizes)
        (base,), (values,), (cells,) = self.base_values, values, cells
        title = (
            f"Row {one_line(self._labels.to_flat_index()[0])}: the {what} is "
            f"{format_number(base + values.sum())}, and on average "
            f"{format_number(base)}"
        )
        lines = [f"{n} = {format_cell(c)}" for n, c in zip(names, cells, strict=True)]
        return Bars.largest_first(title, "What it adds", lines, values, is_signed=True)


def _as_numbers(cells: Array) -> Array:
    """Return a column as floats, with a code for each label."""
    if all(isinstance(cell, Real | np.bool_) for cell in cells):
        return cells.astype(float)
    codes = pd.factorize(cells)[0]
    return np.where(codes < 0, np.nan, codes)


def cells_of(table: Table) -> Array:
    """Return the rows as floats if all are numbers, and else as objects."""
    columns = [table.cells(j) for j in range(table.n_columns)]
    is_numeric = all(column.dtype.kind in "iuf" for column in columns)
    cells = np.array(columns, dtype=float if is_numeric else object).T
    cells[pd.isna(cells)] = np.nan
    return cells
