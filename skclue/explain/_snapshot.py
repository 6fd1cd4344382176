"""Some rows with the model's predictions, and their training percentiles."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._display import Interval, RowState
from .._table import percentiles, reference_values
from .._task import Predictions
from .._typing import Array, State
from .._uncertainty import KINDS


@dataclass(frozen=True)
class Snapshot:
    """Rows before or after the change; every array has them on its first axis."""

    predictions: Predictions
    #: As in `Schema.read`.
    values: Array
    #: (rows, columns) for ``"value"`` and ``"output"``, and (rows, 1) for each kind.
    percentiles: dict[str, Array]

    @classmethod
    def of(cls, predictions: Predictions, values: Array, references: State) -> Self:
        """Rank rows, given the result of `training_references`."""
        matrices = _matrices(predictions, values).items()
        ranks = {name: percentiles(references[name], m) for name, m in matrices}
        return cls(predictions, values, ranks)

    def to_state(self) -> State:
        """Return all the arrays, by name."""
        ranks = {f"{name}_percentiles": a for name, a in self.percentiles.items()}
        return self.predictions.to_state() | {"values": self.values} | ranks

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Undo `to_state`."""
        ranks = {k: state[f"{k}_percentiles"] for k in ("value", "output", *KINDS)}
        return cls(Predictions.from_state(state), state["values"], ranks)

    def without_members(self) -> Self:
        """Drop `Predictions.per_member`, which is large and is needed only once."""
        empty = np.empty((len(self.values), 0))
        return replace(self, predictions=replace(self.predictions, per_member=empty))

    def take(self, rows: Array) -> Self:
        """Keep some rows."""
        return self.from_state({k: a[rows] for k, a in self.to_state().items()})

    def where(self, rows: Array, other: Self) -> Self:
        """Keep the rows of a mask, and take the rest from another snapshot."""
        own, theirs = self.to_state(), other.to_state()
        return self.from_state(
            {k: np.where(rows, own[k].T, theirs[k].T).T for k in own}
        )

    def row(self, i: int, interval: Interval | None) -> RowState:
        """Return one row, to be shown."""
        found, ranks = self.predictions, self.percentiles
        return RowState(
            values=self.values[i],
            value_percentiles=ranks["value"][i],
            prediction=found.prediction[i],
            output=found.output_matrix[i],
            output_percentiles=ranks["output"][i],
            interval=interval,
            uncertainty={kind: getattr(found.uncertainty, kind)[i] for kind in KINDS},
            uncertainty_percentiles={kind: ranks[kind][i].item() for kind in KINDS},
        )


def training_references(
    predictions: Predictions, values: Array, categorical: Array
) -> State:
    """Keep what is needed to rank new rows among these. Categories have no rank."""
    matrices = _matrices(predictions, np.where(categorical, np.nan, values))
    return {name: reference_values(matrix) for name, matrix in matrices.items()}


def typical_uncertainty(references: State, kind: str) -> float:
    """Return the mean over the training rows."""
    return float(np.mean(references[kind]))


def _matrices(predictions: Predictions, values: Array) -> dict[str, Array]:
    kinds = {kind: getattr(predictions.uncertainty, kind)[:, None] for kind in KINDS}
    return {"value": values, "output": predictions.output_matrix, **kinds}
