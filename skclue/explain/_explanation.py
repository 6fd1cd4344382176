"""The result of `explain`."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from .._table import Schema, wrap
from .._typing import Array, TableLike
from .._uncertainty import Uncertainty
from ._cards import Card, make_card
from ._outcome import Snapshot
from ._text import render_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MIN_SHIFT = 15.0
_MAX_ROWS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Counterfactuals for some rows, with the model's verdict before and after.

    Explainers make it. Print it to read it. Indexing is by position, with an
    integer, a slice, a list or a mask, and always gives an `Explanation`.

    Attributes
    ----------
    original, counterfactuals : array or DataFrame of shape (n_samples, n_features)
        The rows as given and as changed, with the same container, columns, dtypes
        and index. A dtype widens only if it cannot hold a new cell.
    kind : {"total", "aleatoric", "epistemic"}
        The uncertainty that was explained.
    uncertainty_before, uncertainty_after : Uncertainty
        The estimator's uncertainty about `original` and about `counterfactuals`.
    prediction_before, prediction_after : ndarray of shape (n_samples,)
        Its predictions.
    proba_before, proba_after : ndarray of shape (n_samples, n_classes) or None
        Its class probabilities; None for regression.
    classes : ndarray of shape (n_classes,) or None
        The labels of those.
    status : ndarray of shape (n_samples,)
        ``"explained"`` if the uncertainty fell by the fraction ``min_drop``, else
        ``"no_improvement"``. Later releases may add values.
    changed : ndarray of shape (n_samples, n_features)
        The mask of cells that differ. A missing cell never does.
    delta : ndarray of shape (n_samples, n_encoded)
        The change in standard deviations, with categories one-hot.
    delta_names : ndarray of shape (n_encoded,)
        The names of its columns.
    distance : ndarray of shape (n_samples,)
        ``sum(|delta|) / n_features``.
    paths : list of Bunch or None
        With ``keep_paths``, each row's search: its ``uncertainty`` and ``loss`` at the
        start and after every step, and where it was. That is a ``latent`` code for
        CLUE, a ``mask`` of replaced columns for U-FIDO, and a ``delta`` for
        sensitivity analysis.
    """

    original: TableLike
    counterfactuals: TableLike
    kind: str
    classes: Array | None
    status: Array
    changed: Array
    delta: Array
    delta_names: Array
    paths: list[Bunch] | None
    _schema: Schema
    #: Index labels, or the positions that the rows had in the explained table.
    _rows: pd.Index
    _before: Snapshot
    _after: Snapshot

    @property
    def uncertainty_before(self) -> Uncertainty:
        """The uncertainty about the original rows."""
        return self._before.outcome.uncertainty

    @property
    def uncertainty_after(self) -> Uncertainty:
        """The uncertainty about the counterfactuals."""
        return self._after.outcome.uncertainty

    @property
    def prediction_before(self) -> Array:
        """The predictions for the original rows."""
        return self._before.outcome.prediction

    @property
    def prediction_after(self) -> Array:
        """The predictions for the counterfactuals."""
        return self._after.outcome.prediction

    @property
    def proba_before(self) -> Array | None:
        """The class probabilities of the original rows."""
        return self._before.outcome.proba

    @property
    def proba_after(self) -> Array | None:
        """The class probabilities of the counterfactuals."""
        return self._after.outcome.proba

    @property
    def distance(self) -> Array:
        """The mean change per column, in standard deviations."""
        return np.abs(self.delta).sum(axis=1) / self.changed.shape[1]

    def __len__(self) -> int:
        return len(self.status)

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Self:
        if not isinstance(key, slice):
            key = np.asarray(key) if np.size(key) else slice(0)
        rows = np.atleast_1d(np.arange(len(self))[key])
        return replace(
            self,
            original=wrap(self.original).take(rows),
            counterfactuals=wrap(self.counterfactuals).take(rows),
            paths=None if self.paths is None else [self.paths[i] for i in rows],
            **{
                name: _take(getattr(self, name), rows)
                for name in ("status", "changed", "delta", "_rows", "_before", "_after")
            },
        )

    def to_frame(self) -> pd.DataFrame:
        """List every changed cell.

        Returns
        -------
        pandas.DataFrame
            A line per change: ``row`` (the index label, or else the position in the
            explained table), ``feature``, ``value``, ``new_value``, and the training
            ``percentile`` and ``new_percentile``, which are NaN for a category.
        """
        rows, columns = np.nonzero(self.changed)

        def cells(snapshot: Snapshot) -> Array:
            table = np.empty(self.changed.shape, dtype=object)
            for j, column in enumerate(self._schema.columns):
                table[:, j] = column.cells(snapshot.values[:, j])
            has_labels = self._schema.categorical.any()
            return table[rows, columns].astype(object if has_labels else float)

        return pd.DataFrame(
            {
                "row": self._rows[rows],
                "feature": [self._schema.names[j] for j in columns],
                "value": cells(self._before),
                "new_value": cells(self._after),
                "percentile": self._before.value_percentiles[rows, columns],
                "new_percentile": self._after.value_percentiles[rows, columns],
            }
        )

    def to_string(
        self, *, min_shift: float = _MIN_SHIFT, max_rows: int | None = _MAX_ROWS
    ) -> str:
        """Describe each row and its main changes, in the user's own units.

        Parameters
        ----------
        min_shift : float, default=15
            Changes of fewer percentile points are counted, but not shown. A change
            of category is always shown.
        max_rows : int or None, default=5
            The most rows to describe; None for all.

        Returns
        -------
        str
            A small table per row.
        """
        cards = self._cards(min_shift, max_rows)
        return render_text(cards, n_omitted=len(self) - len(cards))

    def plot(
        self, *, min_shift: float = _MIN_SHIFT, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw one row's changes as arrows between training percentiles.

        It needs matplotlib, and an explanation of a single row, such as ``e[0]``.

        Parameters
        ----------
        min_shift : float, default=15
            As in `to_string`.
        ax : matplotlib.axes.Axes, default=None
            Where to draw; by default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            What was drawn on.
        """
        if len(self) != 1:
            raise ValueError(
                f"plot draws one row, but this explanation has {len(self)}. Pick one, "
                "as in explanation[0].plot()."
            )
        from ..plot._changes import plot_changes

        return plot_changes(self._cards(min_shift, 1)[0], ax)

    def __repr__(self) -> str:
        return self.to_string()

    def _repr_html_(self) -> str:
        from .._report import render_cards

        cards = self._cards(_MIN_SHIFT, _MAX_ROWS)
        return render_cards(cards, n_omitted=len(self) - len(cards))

    def _cards(self, min_shift: float, max_rows: int | None) -> list[Card]:
        return [make_card(self, i, min_shift) for i in range(len(self))[:max_rows]]


def _take(item: Any, rows: Array) -> Any:
    """Select rows of an array or an index, or of every array within a dataclass."""
    if is_dataclass(item) and not isinstance(item, type):
        taken = {f.name: _take(getattr(item, f.name), rows) for f in fields(item)}
        return replace(item, **taken)
    return None if item is None else item[rows]
