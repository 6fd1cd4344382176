"""What the model says about some rows, and how that ranks among the training rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._display import RowState
from .._models import Outcome
from .._table import percentiles, reference_values
from .._typing import Array, State
from .._uncertainty import KINDS, Uncertainty


@dataclass(frozen=True)
class Snapshot:
    """Rows before or after the change; every field has them on its first axis."""

    outcome: Outcome
    #: As in `Schema.read`.
    values: Array
    value_percentiles: Array
    #: Of `Outcome.figures`.
    figure_percentiles: Array

    @classmethod
    def of(cls, outcome: Outcome, values: Array, references: State) -> Self:
        """Rank rows, given the result of `training_references`."""
        return cls(
            outcome,
            values,
            percentiles(references["values"], values),
            percentiles(references["figures"], outcome.figures()),
        )

    def to_state(self) -> State:
        """Return all the arrays, by name."""
        outcome = self.outcome
        return {
            "prediction": outcome.prediction,
            "proba": outcome.proba,
            "members": outcome.members,
            **vars(outcome.uncertainty),
            **{name: array for name, array in vars(self).items() if name != "outcome"},
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Undo `to_state`."""
        state = dict(state)
        uncertainty = Uncertainty(*(state.pop(kind) for kind in KINDS))
        prediction, proba = state.pop("prediction"), state.pop("proba")
        return cls(
            Outcome(prediction, proba, uncertainty, state.pop("members")), **state
        )

    def without_members(self) -> Self:
        """Let go of the members' parts, which are large and are needed only once."""
        nobody = np.empty((len(self.values), 0))
        return replace(self, outcome=replace(self.outcome, members=nobody))

    def take(self, rows: Array) -> Self:
        """Keep some rows."""
        arrays = self.to_state().items()
        return self.from_state({k: a if a is None else a[rows] for k, a in arrays})

    def where(self, rows: Array, other: Self) -> Self:
        """Keep the rows of a mask, and take the rest from another snapshot."""
        theirs = other.to_state()
        return self.from_state(
            {
                name: a if a is None else np.where(rows, a.T, theirs[name].T).T
                for name, a in self.to_state().items()
            }
        )

    def row(self, i: int) -> RowState:
        """Return one row, to be shown."""
        return RowState(
            self.values[i],
            self.value_percentiles[i],
            self.outcome.prediction[i],
            self.outcome.figures()[i],
            self.figure_percentiles[i],
        )


def training_references(outcome: Outcome, values: Array, categorical: Array) -> State:
    """Keep what is needed to rank new rows among these. Categories have no rank."""
    return {
        "values": reference_values(np.where(categorical, np.nan, values)),
        "figures": reference_values(outcome.figures()),
    }


def typical_uncertainty(references: State, kind: str) -> float:
    """Return the mean over the training rows."""
    return float(references["figures"][KINDS.index(kind)].mean())
