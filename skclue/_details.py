"""An explanation's own record, which cards, plots and summaries read.

It holds no model, so whatever reads it can ask the model nothing.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ._table import Schema, Ties, percentiles, reference_values, wrap
from ._task import Classification, Predictions, Task
from ._typing import Array, State, TableLike
from ._uncertainty import KINDS

_MIN_SHIFT = 15.0


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Rows before or after the change; an integer index drops the axis of rows."""

    predictions: Predictions
    #: As in `Schema.read`.
    values: Array
    #: (rows, columns) for ``"value"`` and ``"output"``, and (rows, 1) for each kind.
    percentiles: dict[str, Array]
    #: (rows, 2): a regressor's, at `Details.interval_level`, once they are known.
    intervals: Array | None = None

    @classmethod
    def of(cls, predictions: Predictions, values: Array, references: State) -> Self:
        """Rank rows, given the result of `training_references`."""
        matrices = {"value": values} | _matrices(predictions)
        ranks = {k: percentiles(references[k], m) for k, m in matrices.items()}
        return cls(predictions, values, ranks)

    def moved_to(
        self, predictions: Predictions, values: Array, references: State
    ) -> Self:
        """As `of`, for the same rows after a change to a few of their columns."""
        matrices = _matrices(predictions)
        ranks = {k: percentiles(references[k], m) for k, m in matrices.items()}
        moved = np.flatnonzero(np.any(values != self.values, axis=0))
        ranks["value"] = self.percentiles["value"].copy()
        ranks["value"][:, moved] = percentiles(
            [references["value"][j] for j in moved], values[:, moved]
        )
        return type(self)(predictions, values, ranks)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(
            self.predictions[rows],
            self.values[rows],
            {name: ranks[rows] for name, ranks in self.percentiles.items()},
            None if self.intervals is None else self.intervals[rows],
        )

    @property
    def prediction(self) -> Any:
        return self.predictions.prediction

    @property
    def output(self) -> Array:
        return self.predictions.output

    def uncertainty(self, kind: str) -> Any:
        """Return one kind of uncertainty."""
        return getattr(self.predictions.uncertainty, kind)

    def without_members(self) -> Self:
        """Drop `Predictions.per_member`, which is large and is needed only once."""
        empty = np.empty((len(self.values), 0))
        return replace(self, predictions=replace(self.predictions, per_member=empty))

    def to_state(self) -> State:
        """Return all the arrays, by name."""
        ranks = {f"{name}_percentiles": a for name, a in self.percentiles.items()}
        own = {"values": self.values, "intervals": self.intervals}
        return self.predictions.to_state() | own | ranks

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Undo `to_state`."""
        ranks = {k: state[f"{k}_percentiles"] for k in ("value", "output", *KINDS)}
        predictions = Predictions.from_state(state)
        return cls(predictions, state["values"], ranks, state["intervals"])


@dataclass(frozen=True, eq=False)
class Details:
    """Some rows and their counterfactuals, with all that the model said of them."""

    kind: str
    schema: Schema
    task: Task
    #: Whether every change matters, and a row is explained or else left alone.
    is_sparse: bool
    #: Whether a change was named only if it holds for other samples of the rows.
    is_confirmed: bool
    #: Index labels, or the positions that the rows had in the explained table.
    labels: pd.Index
    #: A copy of the rows that the user cannot reach, and so cannot change.
    table: TableLike
    #: The ``target``'s `Target.facts`, and if known the columns' ``typical`` values and
    #: ``gap_shares``. The ``dropped`` columns, given by position, are never shown.
    training_facts: State
    before: Snapshot
    after: Snapshot
    #: These three are as in `Explanation`.
    status: Array
    changed: Array
    follows: Array
    #: How much of each drop comes from lowering a regressor's prediction.
    level_shares: Array
    #: Kept only if any cell follows or is missing.
    ties: Ties | None
    #: As in `Counterfactuals`. It and the rest are None until the model is asked.
    shares: Array | None = None
    #: (rows, columns): the share of the uncertainty that goes if a gap is filled; NaN
    #: where that was not tried.
    gap_falls: Array | None = None
    #: The probability of a regressor's intervals.
    interval_level: float | None = None
    #: The mask of the cells that an imputer filled in, if that is known.
    guessed: Array | None = None
    #: The results of `diagnose` and of `find_outcomes`: arrays, with an item per row.
    diagnosis: State | None = None
    outcomes: State | None = None

    @property
    def is_shown(self) -> Array:
        """The mask of the columns whose cells may be shown."""
        columns = np.arange(len(self.schema.columns))
        return ~np.isin(columns, self.training_facts["dropped"])

    @property
    def drop(self) -> Array:
        """The fall in the explained kind of uncertainty."""
        return self.before.uncertainty(self.kind) - self.after.uncertainty(self.kind)

    @property
    def additive_parts(self) -> tuple[Array, Array]:
        """The aleatoric and the epistemic part before, at the power that adds up."""
        before, power = self.before.predictions.uncertainty, self.task.measure.power
        return before.aleatoric**power, before.epistemic**power

    @cached_property
    def leading_classes(self) -> Array:
        """(rows, 2): the positions of the predicted class and of the runner-up."""
        assert isinstance(self.task, Classification)
        return self.task.ranking(self.before.predictions)[:, :2]

    @property
    def min_shift(self) -> float:
        """The percentile points by which a change must move to matter."""
        return 0.0 if self.is_sparse else _MIN_SHIFT

    @property
    def known_values(self) -> Array:
        """The rows' values, with NaN for an imputer's guesses."""
        if self.guessed is None:
            return self.before.values
        return np.where(self.guessed, np.nan, self.before.values)

    @cached_property
    def gaps(self) -> Array:
        """Mark the missing, guessed, unseen and wild cells that could be known."""
        values = self.known_values
        if not (is_unknown := np.isnan(values)).any():
            return is_unknown
        is_unknown &= ~self.schema.constant & ~self.schema.pixels & self.is_shown
        if self.ties is not None:
            is_unknown &= ~self.ties.structural_gaps(values)
        return is_unknown

    @cached_property
    def gap_cells(self) -> dict[int, Array]:
        """The cells as they were given, for each column that has `gaps`."""
        table, columns = wrap(self.table), np.flatnonzero(self.gaps.any(axis=0))
        return {j: table.cells(j) for j in columns.tolist()}

    def take(self, rows: Array) -> Self:
        """Keep some rows."""
        names = ["labels", "before", "after", "status", "changed", "follows"]
        names += ["level_shares", "shares", "gap_falls", "guessed"]
        known = {k: v[rows] for k in names if (v := getattr(self, k)) is not None}
        for name in ("diagnosis", "outcomes"):
            if arrays := getattr(self, name):
                known[name] = {key: array[rows] for key, array in arrays.items()}
        return replace(self, table=wrap(self.table).take(rows), **known)

    def to_state(self) -> State:
        """Return entries for the explanation's state."""
        return {key: getattr(self, name) for name, key in _SAVED_AS.items()} | {
            "_schema": self.schema.to_state(),
            "_before": self.before.to_state(),
            "_after": self.after.to_state(),
            "_ties": self.ties and self.ties.to_state(),
        }

    @classmethod
    def from_state(cls, state: State, task: Task) -> Self:
        """Undo `to_state`; the task is saved with the model."""
        schema = Schema.from_state(state["_schema"])
        return cls(
            schema=schema,
            task=task,
            before=Snapshot.from_state(state["_before"]),
            after=Snapshot.from_state(state["_after"]),
            ties=state["_ties"] and Ties.from_state(schema, state["_ties"]),
            **{name: state[key] for name, key in _SAVED_AS.items()},
        )


_SAVED_AS = {
    "kind": "kind",
    "is_sparse": "_is_sparse",
    "is_confirmed": "_is_confirmed",
    "labels": "_rows",
    "table": "_table",
    "training_facts": "_training_facts",
    "status": "status",
    "changed": "changed",
    "follows": "follows",
    "level_shares": "_level_shares",
    "shares": "_known_shares",
    "gap_falls": "_gap_falls",
    "interval_level": "_interval_level",
    "guessed": "_guessed",
    "diagnosis": "_diagnosis",
    "outcomes": "_outcomes",
}


def training_references(
    predictions: Predictions, values: Array, categorical: Array
) -> State:
    """Keep what is needed to rank new rows among these. Categories have no rank."""
    matrices = {"value": np.where(categorical, np.nan, values)} | _matrices(predictions)
    return {name: reference_values(matrix) for name, matrix in matrices.items()}


def typical_uncertainty(references: State, kind: str) -> float:
    """Return the mean over the training rows."""
    return float(np.mean(references[kind]))


def _matrices(predictions: Predictions) -> dict[str, Array]:
    kinds = {kind: getattr(predictions.uncertainty, kind)[:, None] for kind in KINDS}
    return {"output": predictions.output_matrix, **kinds}
