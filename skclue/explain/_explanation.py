"""The result of `explain`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from .._display import (
    Card,
    Interval,
    RowFacts,
    plot_changes,
    plot_pictures,
    render_cards,
    render_text,
    row_card,
)
from .._parameters import check_option
from .._saving import Versioned
from .._table import pick_rows, wrap
from .._task import Classification, Regression
from .._typing import Array, State, TableLike
from .._uncertainty import Uncertainty
from ._details import Details
from ._gaps import gaps_of
from ._queue import queue
from ._shares import compute_shares
from ._snapshot import Snapshot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_ROWS, _MAX_LINES, _MAX_PICTURES = 5, 20, 10


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Versioned):
    """Counterfactuals for some rows, with the model's predictions before and after.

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
    follows : ndarray of shape (n_samples, n_features)
        Those of them that moved only to keep a tie with another.
    support : ndarray of shape (n_samples,)
        The share of the model's members, such as posterior samples or trees, whose own
        part of the uncertainty falls. It is 0 for a row that has not changed, and NaN
        if the model has no members.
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
    sides : list of Explanation or None
        With ``both_sides``, two sets of nearby confident cases. With two `classes` they
        are in that order. With more, they are of each row's predicted class, and then
        of its runner-up.
    """

    original: TableLike
    counterfactuals: TableLike
    kind: str
    classes: Array | None
    status: Array
    changed: Array
    follows: Array
    support: Array
    delta: Array
    delta_names: Array
    paths: list[Bunch] | None
    sides: "list[Explanation] | None"
    _details: Details

    @property
    def uncertainty_before(self) -> Uncertainty:
        """The uncertainty about the original rows."""
        return self._details.before.predictions.uncertainty

    @property
    def uncertainty_after(self) -> Uncertainty:
        """The uncertainty about the counterfactuals."""
        return self._details.after.predictions.uncertainty

    @property
    def prediction_before(self) -> Array:
        """The predictions for the original rows."""
        return self._details.before.predictions.prediction

    @property
    def prediction_after(self) -> Array:
        """The predictions for the counterfactuals."""
        return self._details.after.predictions.prediction

    @property
    def proba_before(self) -> Array | None:
        """The class probabilities of the original rows."""
        return self._details.task.proba(self._details.before.predictions)

    @property
    def proba_after(self) -> Array | None:
        """The class probabilities of the counterfactuals."""
        return self._details.task.proba(self._details.after.predictions)

    @property
    def distance(self) -> Array:
        """The mean change per column, in standard deviations."""
        return np.abs(self.delta).sum(axis=1) / self.changed.shape[1]

    @cached_property
    def _shares(self) -> Array:
        if (details := self._details).shares is not None:
            return details.shares
        cells = self.changed, self.follows
        return compute_shares(details, *cells, details.ties)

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
        rows = np.atleast_1d(pick_rows(key, self._details.labels))
        return replace(
            self,
            original=wrap(self.original).take(rows),
            counterfactuals=wrap(self.counterfactuals).take(rows),
            paths=None if self.paths is None else [self.paths[i] for i in rows],
            sides=self.sides and [side[rows] for side in self.sides],
            status=self.status[rows],
            changed=self.changed[rows],
            follows=self.follows[rows],
            support=self.support[rows],
            delta=self.delta[rows],
            _details=self._details.take(rows),
        )

    def to_frame(self, *, shares: bool = True, per: str = "cell") -> pd.DataFrame:
        """List every changed cell, or every row.

        Parameters
        ----------
        shares : bool, default=True
            Whether to work out ``share``. That asks the model about up to 256 variants
            of each row, which takes a while for many rows with many changes.
        per : {"cell", "row"}, default="cell"
            What each line is. The rows are a queue for a reviewer.

        Returns
        -------
        pandas.DataFrame
            A line per change: ``row`` (the index label, or else the position in the
            explained table), ``feature``, ``value``, ``new_value``, the training
            ``percentile`` and ``new_percentile``, which are NaN for a category, and
            the change's ``share`` of the row's drop in uncertainty. Shares are Shapley
            values, exact for up to 8 changes. A row's add up to 1, or are NaN if its
            uncertainty did not fall. Last is whether the cell only ``follows``, in
            which case its share is 0: it counts with the change that it follows.

            Or a line per row, under its own label: the ``prediction``; a
            ``probability`` and the class that it is the ``probability_of``, or else
            ``interval_low`` and ``interval_high``; ``uncertainty_before``,
            ``uncertainty_after``, the ``status``, and the ``reason`` in words. Each
            column has one type, so the frame can be written to Parquet.
        """
        check_option("per", per, ["cell", "row"])
        if per == "row":
            return queue(self._details, self.status, cards_of(self, shares=shares))
        rows, columns = np.nonzero(self.changed)

        def cells(snapshot: Snapshot) -> Array:
            table = np.empty(self.changed.shape, dtype=object)
            for j, column in enumerate(self._details.schema.columns):
                table[:, j] = column.cells(snapshot.values[:, j])
            has_labels = self._details.schema.categorical.any()
            return table[rows, columns].astype(object if has_labels else float)

        return pd.DataFrame(
            {
                "row": self._details.labels[rows],
                "feature": [self._details.schema.names[j] for j in columns],
                "value": cells(self._details.before),
                "new_value": cells(self._details.after),
                "percentile": self._details.before.percentiles["value"][rows, columns],
                "new_percentile": self._details.after.percentiles["value"][
                    rows, columns
                ],
                "share": self._shares[rows, columns] if shares else np.nan,
                "follows": self.follows[rows, columns],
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
        cards = cards_of(self[:max_rows], min_shift)
        cards = [card.cut_to(self.changed.shape[1]) for card in cards]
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
        one_sided = replace(self, sides=None)
        if self._details.schema.image_shape is not None and len(self):
            return plot_pictures(cards_of(one_sided[:_MAX_PICTURES]), ax)
        if len(self) != 1:
            raise ValueError(
                f"plot draws one row, but this explanation has {len(self)}. Pick one, "
                "as in explanation[0].plot()."
            )
        return plot_changes(cards_of(one_sided, min_shift)[0], ax)

    def __repr__(self) -> str:
        return self.to_string()

    def _repr_html_(self) -> str:
        cards = [card.cut_to(_MAX_LINES) for card in cards_of(self[:_MAX_ROWS])]
        return render_cards(cards, n_omitted=len(self) - len(cards))

    def _to_state(self) -> State:
        public = {key: value for key, value in vars(self).items() if key[0] != "_"}
        return public | self._details.to_state()

    def _from_state(self, state: State) -> State:
        public = {key: value for key, value in state.items() if key[0] != "_"}
        return public | {"_details": Details.from_state(state)}


def details_of(explanation: Explanation) -> Details:
    """Return an explanation's private part, for the rest of skclue."""
    return explanation._details


def cards_of(
    explanation: Explanation,
    min_shift: float | None = None,
    target_name: str | None = None,
    *,
    shares: bool = True,
) -> list[Card]:
    """Describe each row; ``min_shift`` is as in `Explanation.to_string`."""
    min_shift = explanation._details.min_shift if min_shift is None else min_shift
    name = target_name or explanation._details.training_facts["target"]["name"]
    facts = (
        _facts_of(e, name, shares) for e in [explanation, *(explanation.sides or [])]
    )
    rows = zip(*facts, strict=True)
    return [row_card(row, sides, min_shift) for row, *sides in rows]


def _facts_of(
    e: Explanation, target_name: str | None, has_shares: bool
) -> Iterator[RowFacts]:
    details = e._details
    # Pixels get no shares, which would take long.
    is_image = details.schema.image_shape is not None
    shares = (
        e._shares if has_shares and not is_image else np.full(e.changed.shape, np.nan)
    )
    intervals: list[Any] = [[None] * len(e)] * 2
    if isinstance(details.task, Regression) and len(e):
        level = details.interval_level
        new = details.schema.write(wrap(details.table), details.after.values, e.changed)
        intervals = [
            Interval.of_rows(ends, level)
            for ends in (details.intervals, details.model.intervals(new, level))
        ]
    sides = np.empty((len(e), 0))
    if isinstance(details.task, Classification) and e.sides:
        sides = details.task.sides(details.before.predictions)
    for i, (old_interval, new_interval) in enumerate(zip(*intervals, strict=True)):
        yield RowFacts(
            label=details.labels[i],
            status=e.status[i],
            kind=e.kind,
            task=details.task,
            target_name=target_name,
            schema=details.schema,
            before=details.before.row(i, old_interval),
            after=details.after.row(i, new_interval),
            gaps=list(gaps_of(details, i)),
            changed=e.changed[i],
            follows=e.follows[i],
            shares=shares[i],
            level_share=details.level_shares[i],
            side_classes=sides[i].tolist(),
        )
