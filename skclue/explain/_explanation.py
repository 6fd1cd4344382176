"""The result of `explain`."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from .._saving import Versioned
from .._table import Schema, wrap
from .._typing import Array, State, TableLike
from .._uncertainty import Uncertainty
from ._cards import Card, make_card
from ._model import Model
from ._outcome import Snapshot
from ._shares import compute_shares
from ._text import render_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MIN_SHIFT = 15.0
_MAX_ROWS, _MAX_LINES, _MAX_PICTURES = 5, 20, 10
_PRIVATE_PARTS: dict[str, Any] = {
    "_schema": Schema,
    "_model": Model,
    "_before": Snapshot,
    "_after": Snapshot,
}


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Versioned):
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
        ``"no_improvement"``, or ``"no_alternative"`` from ``explain_diverse``. Later
        releases may add values.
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
    _model: Model
    _is_sparse: bool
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

    @property
    def _explained(self) -> Array:
        return self.status == "explained"

    @property
    def _drop(self) -> Array:
        before = getattr(self.uncertainty_before, self.kind)
        return before - getattr(self.uncertainty_after, self.kind)

    @property
    def _additive_parts(self) -> tuple[Array, Array]:
        """The aleatoric and epistemic entropies before, or else the variances."""
        before, power = self.uncertainty_before, 2 if self.classes is None else 1
        return before.aleatoric**power, before.epistemic**power

    @property
    def _min_shift(self) -> float:
        """The percentile points by which a change must move to matter."""
        return 0.0 if self._is_sparse else _MIN_SHIFT

    @cached_property
    def _shares(self) -> Array:
        return compute_shares(self)

    def __len__(self) -> int:
        return len(self.status)

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Self:
        if isinstance(key, str):
            raise TypeError(
                f"An explanation is indexed by the positions of rows; got {key!r}. For "
                "labels and columns, use to_frame() or counterfactuals."
            )
        if not isinstance(key, slice):
            key = np.asarray(key) if np.size(key) else slice(0)
        rows = np.atleast_1d(np.arange(len(self))[key])
        return replace(
            self,
            original=wrap(self.original).take(rows),
            counterfactuals=wrap(self.counterfactuals).take(rows),
            paths=None if self.paths is None else [self.paths[i] for i in rows],
            status=self.status[rows],
            changed=self.changed[rows],
            delta=self.delta[rows],
            _rows=self._rows[rows],
            _before=self._before.take(rows),
            _after=self._after.take(rows),
        )

    def to_frame(self, *, shares: bool = True) -> pd.DataFrame:
        """List every changed cell.

        Parameters
        ----------
        shares : bool, default=True
            Whether to work out ``share``. That asks the model about up to 256 variants
            of each row, which takes a while for many rows with many changes.

        Returns
        -------
        pandas.DataFrame
            A line per change: ``row`` (the index label, or else the position in the
            explained table), ``feature``, ``value``, ``new_value``, the training
            ``percentile`` and ``new_percentile``, which are NaN for a category, and
            the change's ``share`` of the row's drop in uncertainty. Shares are Shapley
            values, exact for up to 8 changes. A row's add up to 1, or are NaN if its
            uncertainty did not fall.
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
                "share": self._shares[rows, columns] if shares else np.nan,
            }
        )

    def to_string(
        self, *, min_shift: float | None = None, max_rows: int | None = _MAX_ROWS
    ) -> str:
        """Describe each row and its main changes, in the user's own units.

        Parameters
        ----------
        min_shift : float, default=None
            Changes of fewer percentile points are counted, but not shown. A change
            of category is always shown. None shows every change of the sparse method,
            and is 15 for the others.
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
        self, *, min_shift: float | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw one row's changes as arrows between training percentiles.

        It needs matplotlib, and an explanation of a single row, such as ``e[0]``.
        Images are drawn before and after, with the difference, for the first 10 rows.

        Parameters
        ----------
        min_shift : float, default=None
            As in `to_string`.
        ax : matplotlib.axes.Axes, default=None
            Where to draw; by default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            What was drawn on.
        """
        from ..plot._changes import plot_changes, plot_pictures

        if self._schema.image_shape is not None and len(self):
            return plot_pictures(self._cards(None, _MAX_PICTURES), ax)
        if len(self) != 1:
            raise ValueError(
                f"plot draws one row, but this explanation has {len(self)}. Pick one, "
                "as in explanation[0].plot()."
            )
        return plot_changes(self._cards(min_shift, 1)[0], ax)

    def __repr__(self) -> str:
        return self.to_string()

    def _repr_html_(self) -> str:
        from .._report import render_cards

        cards = [card.cut_to(_MAX_LINES) for card in self._cards(None, _MAX_ROWS)]
        return render_cards(cards, n_omitted=len(self) - len(cards))

    def _cards(self, min_shift: float | None, max_rows: int | None) -> list[Card]:
        min_shift = self._min_shift if min_shift is None else min_shift
        shown = self[:max_rows]
        return [make_card(shown, i, min_shift) for i in range(len(shown))]

    def _to_state(self) -> State:
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return state | {name: state[name].to_state() for name in _PRIVATE_PARTS}

    def _from_state(self, state: State) -> State:
        return state | {
            k: part.from_state(state[k]) for k, part in _PRIVATE_PARTS.items()
        }
