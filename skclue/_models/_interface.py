"""The one interface to a model's prediction and uncertainty.

A `Model` answers for tables, in the user's units. Its `UncertaintyFunction` answers a
search, for encoded rows with NaN in their gaps. There uncertainty is in the model's
``unit``, and a prediction is a *location*: the standardised mean, alone on the last
axis, or the log-probabilities of the classes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from .._table import Schema, Table, as_table
from .._typing import Array, State, TableLike
from .._uncertainty import KINDS, Uncertainty
from ._steps import Step

#: Takes some rows' uncertainty, locations and origins, and returns a few figures for
#: each. The first is the one to differentiate.
Measure = Callable[[Tensor, Tensor, Tensor], Tensor]
#: Takes rows, and returns their figures and the gradient of the first.
FiguresAndSlopes = Callable[[Tensor], tuple[Tensor, Tensor]]


class Reading(NamedTuple):
    """What a model makes of some stand-ins."""

    uncertainty: Tensor
    locations: Tensor
    #: As in `Outcome`.
    members: Tensor


@dataclass(frozen=True)
class Outcome:
    """A model's predictions and uncertainty for some rows."""

    prediction: Array
    #: None for regression.
    proba: Array | None
    uncertainty: Uncertainty
    #: (rows, members): each one's part of the kind that was polled, if any.
    members: Array

    def figures(self) -> Array:
        """Return a column for each kind of uncertainty, then the prediction's."""
        location = self.prediction if self.proba is None else self.proba
        return np.column_stack(
            [*(getattr(self.uncertainty, k) for k in KINDS), location]
        )


@dataclass(frozen=True)
class Originals:
    """The rows being explained, which lend stand-ins their dtypes and fixed cells.

    A stand-in's *origin* is the position, among these, of the row that it stands for.
    """

    schema: Schema
    table: Table
    values: Array
    #: (rows, columns): the cells that may change.
    free: Array

    def decode(self, encoded: Array, origins: Array) -> Array:
        """Return the values of encoded stand-ins."""
        return self.schema.decode_changes(encoded, self.values[origins])

    def write(self, values: Array, origins: Array, *, exact: bool) -> TableLike:
        """Return stand-ins as a table; ``exact`` is as in `Table.edit`."""
        table = as_table(self.table.take(origins))
        return self.schema.write(table, values, self.free[origins], exact=exact)


class UncertaintyFunction(Protocol):
    """One kind of a model's uncertainty, and its prediction, at stand-ins."""

    def read(self, rows: Tensor, origins: Tensor, *, poll: bool = False) -> Reading:
        """Ask the model and, with ``poll``, each of its members."""

    def with_slopes(
        self, rows: Tensor, origins: Tensor, measure: Measure
    ) -> FiguresAndSlopes:
        """Prepare to ``measure``, with gradients, rows that have these rows' gaps."""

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
    def classes(self) -> Array | None:
        """The labels; None for regression."""

    @property
    def kinds(self) -> Sequence[str]:
        """The kinds of uncertainty that it knows."""

    @property
    def centre(self) -> float:
        """The prediction whose location is 0."""

    @property
    def unit(self) -> float:
        """What an uncertainty of 1 in a search is in the user's units."""

    def predict(self, X: TableLike, poll: str | None = None) -> Outcome:
        """Ask about raw rows or a `Table`, and ``poll`` any members on a kind."""

    def intervals(self, X: TableLike, level: float) -> Array:
        """Return a regressor's central intervals of that probability, as (rows, 2)."""

    def inputs(self, X: TableLike) -> TableLike:
        """Return what the estimator after the `steps` makes of raw rows."""

    def function(
        self, kind: str, originals: Originals, device: torch.device
    ) -> UncertaintyFunction:
        """Return one kind of uncertainty, for a search around some rows."""

    def detached(self) -> Self:
        """Return a copy that a later fit of a frozen estimator leaves alone."""

    def to_state(self) -> State:
        """Return the estimators, in built-in containers."""


def locations_of(model: Model, outcome: Outcome) -> Array:
    """Return a model's predictions as a search takes them."""
    if outcome.proba is not None:
        return np.log(outcome.proba.clip(min=np.finfo(float).tiny))
    return (outcome.prediction[:, None] - model.centre) / model.unit
