"""The result of `explain`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from .._details import Details, Snapshot
from .._display import (
    Card,
    plot_changes,
    plot_pictures,
    render_cards,
    render_text,
    row_cards,
)
from .._models import HeldOutRows, Model
from .._parameters import check_option
from .._saving import Versioned
from .._search import Witnesses
from .._table import as_table, pick_rows, wrap
from .._task import Classification
from .._typing import Array, State, TableLike
from .._uncertainty import Uncertainty
from ._card_figures import compute_gap_falls, compute_shares, with_intervals
from ._diagnosis import diagnose
from ._outcomes import find_outcomes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_ROWS, _MAX_LINES, _MAX_PICTURES = 5, 20, 10
#: Public attributes that are saved, but are read from the details.
_IN_DETAILS = {"kind", "classes", "status", "changed", "follows"}
_OUTCOMES = [
    f"{figure}_{side}"
    for figure in ("rule", "n", "observed")
    for side in ("before", "after")
]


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
        ``"no_improvement"``, or ``"no_alternative"`` from ``explain_diverse``. Unless
        the kind is epistemic, a regressor's interval must narrow too, or if its ends
        are whole numbers, not widen. Later releases may add values.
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
        start and after every step, or every eighth of a latent search, and where it
        was. That is a ``latent`` code for CLUE, a ``mask`` of replaced columns for
        U-FIDO, and a ``delta`` for sensitivity analysis.
    sides : list of Explanation or None
        With ``both_sides``, two sets of nearby confident cases. With two `classes` they
        are in that order. With more, they are of each row's predicted class, and then
        of its runner-up.
    diagnosis : pandas.DataFrame
        Why the model is unsure, in a line per row. The ``cause`` is ``"missing"``,
        ``"unfamiliar"``, ``"conflict"``, ``"weak_evidence"``, ``"noise"`` or
        ``"none"``, and rests on a tuple of ``columns``. Those ``supporting`` and
        ``opposing`` speak for and against the predicted class, the strongest first; a
        regressor has none. It is worked out when first needed. For images, and for
        other explainers than `CLUEExplainer`, only ``"unfamiliar"`` can be found.
    outcomes : pandas.DataFrame or None
        After `with_outcomes`, a line per row. ``rule_before`` and ``rule_after`` are
        for ``X.query``, and differ in the main changed column. They select ``n_before``
        and ``n_after`` rows. Of those, ``observed_before`` and ``observed_after`` are
        the share of the counterfactual's class, or a regressor's mean absolute error.
        The line is NaN unless both sides have 30 rows.
    """

    counterfactuals: TableLike
    support: Array
    delta: Array
    delta_names: Array
    paths: list[Bunch] | None
    sides: "list[Explanation] | None"
    _details: Details
    #: For what the details lack, and for the report.
    _model: Model
    #: For the diagnosis. They hold training rows, so it is saved in their place.
    _get_witnesses: Callable[[], Witnesses] | None = None

    @cached_property
    def original(self) -> TableLike:
        """The rows as given."""
        return wrap(self._details.table).edit({})

    @property
    def kind(self) -> str:
        """The uncertainty that was explained."""
        return self._details.kind

    @property
    def classes(self) -> Array | None:
        """The labels of a classifier's probabilities."""
        return self._details.task.classes

    @property
    def status(self) -> Array:
        """Whether each row was explained."""
        return self._details.status

    @property
    def changed(self) -> Array:
        """The mask of cells that differ."""
        return self._details.changed

    @property
    def follows(self) -> Array:
        """The mask of cells that moved only to keep a tie."""
        return self._details.follows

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
        return compute_shares(self._model, details, details.ties)

    @property
    def diagnosis(self) -> pd.DataFrame:
        """Each row's cause, and the columns that speak for and against its class."""
        found, names = self._diagnosed.diagnosis, self._details.schema.names
        assert found is not None

        def strongest_first(sizes: Array) -> Array:
            orders = (np.argsort(-s, kind="stable")[: np.sum(s > 0)] for s in sizes)
            return np.fromiter((tuple(names[j] for j in o) for o in orders), object)

        columns = {
            "cause": found["cause"],
            "columns": strongest_first(found["rests_on"]),
            "supporting": strongest_first(found["evidence"]),
            "opposing": strongest_first(-found["evidence"]),
        }
        return pd.DataFrame(columns, self._details.labels)

    @property
    def outcomes(self) -> pd.DataFrame | None:
        """What happened to real rows like each row, and like its counterfactual."""
        if (found := self._details.outcomes) is None:
            return None
        frame = pd.DataFrame({name: found[name] for name in _OUTCOMES})
        return frame.where(frame["rule_before"] != "").set_axis(self._details.labels)

    def with_outcomes(
        self, X: TableLike, y: Any, *, groups: Any = None, held_out: bool | str = "auto"
    ) -> "Explanation":
        """Look up what really happened to similar rows, before and after the change.

        Parameters
        ----------
        X : array or DataFrame of shape (n_held_out, n_features)
            Rows that the model was not trained on; best a thousand or more.
        y : array-like of shape (n_held_out,)
            Their targets. These have no say in which rows count as similar.
        groups : array-like of shape (n_held_out,), default=None
            The patient, shop or other group of each row. A group is one piece of
            evidence, as the copies of a row always are.
        held_out : "auto" or True, default="auto"
            ``"auto"`` refuses the rows if the model seems to have been trained on them.
            True is your word that they are new.

        Returns
        -------
        Explanation
            A copy that has `outcomes`, and whose cards tell of them.
        """
        schema = self._details.schema
        schema.check_columns(table := as_table(X), "The explainer")
        rows = HeldOutRows.read(self._model, table, y, groups=groups, held_out=held_out)
        return outcomes_on(self, rows)

    @cached_property
    def _diagnosed(self) -> Details:
        """The details, with the gaps' falls and the diagnosis."""
        if (details := self._details).gap_falls is None:
            falls = compute_gap_falls(self._model, details, is_thinned=False)
            details = replace(details, gap_falls=falls)
        if details.diagnosis is not None:
            return details
        witnesses = self._get_witnesses() if self._get_witnesses else None
        return replace(details, diagnosis=diagnose(details, witnesses))

    @cached_property
    def _described(self) -> Details:
        """The details, with all that a card needs but the shares."""
        return with_intervals(self._model, self._diagnosed)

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
        known = vars(self).get("_diagnosed", self._details)
        return replace(
            self,
            counterfactuals=wrap(self.counterfactuals).take(rows),
            paths=None if self.paths is None else [self.paths[i] for i in rows],
            sides=self.sides and [side[rows] for side in self.sides],
            support=self.support[rows],
            delta=self.delta[rows],
            _details=known.take(rows),
        )

    def to_frame(self, *, shares: bool = True, per: str = "cell") -> pd.DataFrame:
        """List every changed cell, or every row.

        Parameters
        ----------
        shares : bool, default=True
            Whether to give ``share``. The default method on tables already knows it.
            The others ask the model about up to 256 variants of each row, which takes a
            while for many rows with many changes.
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
            ``uncertainty_after``, the ``status``, the ``cause`` as in `diagnosis`, and
            the ``reason`` in words. Each column has one type, so the frame can be
            written to Parquet.
        """
        check_option("per", per, ["cell", "row"])
        if per == "row":
            return _queue(self._described, cards_of(self, shares=shares))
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
        self,
        *,
        min_shift: float | None = None,
        max_rows: int | None = _MAX_ROWS,
        table: bool = False,
    ) -> str:
        """Say of each row what the call is, why, what would help, and what happened.

        Parameters
        ----------
        min_shift : float, default=None
            Changes of fewer percentile points are counted, but not shown. A change
            of category is always shown. None shows every change of the sparse method,
            and is 15 for the others.
        max_rows : int or None, default=5
            The most rows to describe; None for all.
        table : bool, default=False
            Whether to add a table of the figures and of every change, with their
            percentiles and shares.

        Returns
        -------
        str
            A few lines per row.
        """
        cards = cards_of(self[:max_rows], min_shift)
        cards = [card.cut_to(self.changed.shape[1]) for card in cards]
        return render_text(cards, n_omitted=len(self) - len(cards), tables=table)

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
        names = [*vars(self), "original", "classes"]
        public = {name: getattr(self, name) for name in names if name[0] != "_"}
        details = self._diagnosed if self._get_witnesses else self._details
        return public | details.to_state() | {"_model": self._model.to_state()}

    def _from_state(self, state: State) -> State:
        model = Model.from_state(state["_model"])
        own = {k: v for k, v in state.items() if k[0] != "_" and k not in _IN_DETAILS}
        return own | {
            "_details": Details.from_state(state, model.task),
            "_model": model,
        }


def details_of(explanation: Explanation) -> Details:
    """Return an explanation's private part, for the rest of skclue."""
    return explanation._details


def outcomes_on(explanation: Explanation, rows: HeldOutRows) -> Explanation:
    """Return `Explanation.with_outcomes`, for rows that have been read."""
    details = vars(explanation).get("_diagnosed", explanation._details)
    details = replace(details, shares=explanation._shares)
    outcomes = find_outcomes(details, rows, explanation._model)
    return replace(explanation, _details=replace(details, outcomes=outcomes))


def cards_of(
    explanation: Explanation,
    min_shift: float | None = None,
    target_name: str | None = None,
    *,
    shares: bool = True,
) -> list[Card]:
    """Describe each row; ``min_shift`` is as in `Explanation.to_string`."""
    details = explanation._described
    # Pixels get no shares, which would take long.
    has_shares = shares and details.schema.image_shape is None
    details = replace(details, shares=explanation._shares if has_shares else None)
    sides = [
        replace(side._details, shares=side._shares if has_shares else None)
        for side in explanation.sides or []
    ]
    return row_cards(details, sides, min_shift, target_name)


def _queue(details: Details, cards: list[Card]) -> pd.DataFrame:
    """Return the frame of ``Explanation.to_frame(per="row")``."""
    before, task = details.before, details.task
    columns: dict[str, Any] = {"prediction": before.prediction}
    if isinstance(task, Classification):
        shown = task.to_decisions(before.prediction)
        if len(task.classes) == 2:
            shown = np.full(len(shown), task.rule.positive)
        columns["probability"] = before.output[np.arange(len(shown)), shown]
        columns["probability_of"] = task.classes[shown]
    elif before.intervals is not None:
        columns["interval_low"], columns["interval_high"] = before.intervals.T
    columns |= {
        "uncertainty_before": before.uncertainty(details.kind),
        "uncertainty_after": details.after.uncertainty(details.kind),
        "status": details.status,
        "cause": details.diagnosis and details.diagnosis["cause"],
        "reason": np.array([" ".join(card.sentences) for card in cards], dtype=str),
    }
    own = wrap(details.table).own_index
    index = details.labels if own is None else own
    if index.nlevels == 1 and index.inferred_type.startswith("mixed"):
        index = index.astype(str)
    if index.names == [None] or index.name in columns:
        index = index.rename("row")
    return pd.DataFrame(columns, index).infer_objects()
