"""The private part of an `Explanation`, from which shares and cards are worked out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from .._models import Model, model_from_state, nearest_level
from .._table import Schema, Ties, wrap
from .._task import Task
from .._typing import Array, State, TableLike
from ._snapshot import Snapshot

_MIN_SHIFT = 15.0


@dataclass(frozen=True, eq=False)
class Details:
    """The model, and the rows before and after as it sees them."""

    kind: str
    schema: Schema
    model: Model
    #: Whether every change matters, and a row is explained or else left alone.
    is_sparse: bool
    #: Index labels, or the positions that the rows had in the explained table.
    labels: pd.Index
    #: A copy of the rows that the user cannot reach, and so cannot change.
    table: TableLike
    #: The ``target``'s `Target.facts`, and if known the columns' ``typical`` values and
    #: ``gap_shares``.
    training_facts: State
    before: Snapshot
    after: Snapshot
    #: How much of each drop comes from lowering a regressor's prediction.
    level_shares: Array
    #: Kept only if any cell follows or is missing.
    ties: Ties | None
    #: Kept only if they cannot be worked out later, as with ``derived`` functions.
    shares: Array | None = None

    @property
    def task(self) -> Task:
        return self.model.task

    @property
    def drop(self) -> Array:
        """The fall in the explained kind of uncertainty."""
        old, new = (side.predictions.uncertainty for side in (self.before, self.after))
        return getattr(old, self.kind) - getattr(new, self.kind)

    @property
    def additive_parts(self) -> tuple[Array, Array]:
        """The aleatoric and the epistemic part before, at the power that adds up."""
        before, power = self.before.predictions.uncertainty, self.task.measure.power
        return before.aleatoric**power, before.epistemic**power

    @property
    def min_shift(self) -> float:
        """The percentile points by which a change must move to matter."""
        return 0.0 if self.is_sparse else _MIN_SHIFT

    @property
    def interval_level(self) -> float:
        """The probability of the intervals that are shown."""
        return nearest_level(self.model.interval_levels)

    @cached_property
    def intervals(self) -> Array:
        """The ends of the rows' intervals at that level, for a regressor."""
        if not len(self.labels):
            return np.empty((0, 2))
        return self.model.intervals(self.table, self.interval_level)

    def take(self, rows: Array) -> Self:
        """Keep some rows."""
        return replace(
            self,
            labels=self.labels[rows],
            table=wrap(self.table).take(rows),
            before=self.before.take(rows),
            after=self.after.take(rows),
            level_shares=self.level_shares[rows],
            shares=None if self.shares is None else self.shares[rows],
        )

    def to_state(self) -> State:
        """Return entries for the explanation's state, which has the kind too."""
        return {
            "_schema": self.schema.to_state(),
            "_model": self.model.to_state(),
            "_is_sparse": self.is_sparse,
            "_rows": self.labels,
            "_table": self.table,
            "_training_facts": self.training_facts,
            "_before": self.before.to_state(),
            "_after": self.after.to_state(),
            "_level_shares": self.level_shares,
            "_ties": self.ties and self.ties.to_state(),
            "_known_shares": self.shares,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Undo `to_state`."""
        schema = Schema.from_state(state["_schema"])
        return cls(
            state["kind"],
            schema,
            model_from_state(state["_model"]),
            state["_is_sparse"],
            state["_rows"],
            state["_table"],
            state["_training_facts"],
            Snapshot.from_state(state["_before"]),
            Snapshot.from_state(state["_after"]),
            state["_level_shares"],
            state["_ties"] and Ties.from_state(schema, state["_ties"]),
            state["_known_shares"],
        )
