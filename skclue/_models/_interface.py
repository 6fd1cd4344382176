"""The one interface to a model's prediction and uncertainty.

A `Model` answers for tables, in the user's units. Its `UncertaintyFunction` answers a
search about *candidates*: changed copies of the rows being explained, encoded, with NaN
in their missing cells. Each comes with a *row id*, the position of its original.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import torch
from torch import Tensor

from .._table import Schema, Table, as_table
from .._task import Predictions, Task
from .._typing import Array, State, TableLike
from ._steps import Step


class Outputs(NamedTuple):
    """Uncertainty and predictions at candidate rows."""

    #: Of one kind, in multiples of `Task.unit`.
    uncertainty: Tensor
    raw: Tensor
    #: A classifier's own, where they could differ from those of the task's rule.
    decisions: Tensor | None = None


#: Takes the outputs and the row ids of some candidates, and returns a number for each.
Loss = Callable[[Outputs, Tensor], Tensor]
#: Takes candidates, and returns their outputs and the gradient of a `Loss`.
WithSlopes = Callable[[Tensor], tuple[Outputs, Tensor]]


@dataclass(frozen=True)
class Originals:
    """The rows being explained, which lend candidates their dtypes and fixed cells."""

    schema: Schema
    table: Table
    values: Array
    #: (rows, columns): the cells that may change.
    free: Array

    def decode(self, encoded: Array, row_ids: Array) -> Array:
        """Return the values of encoded candidates."""
        return self.schema.decode_changes(encoded, self.values[row_ids])

    def write(self, values: Array, row_ids: Array, *, exact: bool) -> TableLike:
        """Return candidates as a table; ``exact`` is as in `Table.edit`."""
        table = as_table(self.table.take(row_ids))
        # Exact candidates are compared with each other, so all get the same dtypes.
        where = self.free[row_ids] & (exact | (values != self.values[row_ids]))
        return self.schema.write(table, values, where, exact=exact)


class UncertaintyFunction(Protocol):
    """One kind of a model's uncertainty, and its prediction, at candidates."""

    def __call__(self, rows: Tensor, row_ids: Tensor) -> Outputs:
        """Ask the model."""

    def with_slopes(self, rows: Tensor, row_ids: Tensor, loss: Loss) -> WithSlopes:
        """Prepare to differentiate a loss, at rows with the same gaps as these."""

    def coarse(self) -> "UncertaintyFunction":
        """Return a cheaper and smoother approximation."""

    def independent(self) -> "UncertaintyFunction":
        """Return what can verify the `coarse` one's answers, not sharing its errors."""


class Model(Protocol):
    """A fitted estimator whose uncertainty can be explained."""

    @property
    def steps(self) -> list[Step]:
        """The transformers that come first."""

    @property
    def task(self) -> Task:
        """What it predicts, and how its uncertainty is measured."""

    @property
    def kinds(self) -> Sequence[str]:
        """The kinds of uncertainty that it knows."""

    @property
    def interval_levels(self) -> Sequence[float] | None:
        """The only levels at which it has `intervals`, or None if any will do."""

    @property
    def member_weights(self) -> Array | None:
        """The weights of its members, or None if all count alike."""

    def predict(self, X: TableLike, per_member: str | None = None) -> Predictions:
        """Ask about raw rows or a `Table`, and each member about a kind, if given."""

    def intervals(self, X: TableLike, level: float) -> Array:
        """Return a regressor's central intervals of that probability, as (rows, 2)."""

    def inputs(self, X: TableLike) -> TableLike:
        """Return what the estimator after the `steps` makes of raw rows."""

    def function(
        self,
        kind: str,
        originals: Originals,
        device: torch.device,
        *,
        decides: bool = False,
    ) -> UncertaintyFunction:
        """Return one kind of uncertainty; with ``decides``, `Outputs.decisions` too."""

    def detached(self) -> Self:
        """Return a copy that a later fit of a frozen estimator leaves alone."""

    def to_state(self) -> State:
        """Return the estimators, in built-in containers."""


def check_kind(parameter: str, kind: str, model: Model) -> None:
    """Raise unless a model knows a kind of uncertainty."""
    if kind not in model.kinds:
        wrapper = {"regression": "Regressor", "classification": "Classifier"}
        raise ValueError(
            f"{parameter}={kind!r}, but this model knows only its total. To split "
            f"that, explain Uncertainty{wrapper[model.task.name]}(model, n_refits=10), "
            "and fit on the model's training rows and their y."
        )
