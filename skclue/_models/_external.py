"""Other people's models: searched through a surrogate, and asked to verify."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from .._table import Table, as_table, quietly
from .._typing import Array, State, TableLike
from .._uncertainty import KINDS, Uncertainty
from ._interface import (
    FiguresAndSlopes,
    Measure,
    Originals,
    Outcome,
    Reading,
    locations_of,
)
from ._sources import by_member
from ._steps import Step, detach, flatten, transform, unfreeze
from ._surrogate import Surrogate, SurrogateFunction
from ._wrapper import Wrapper

# A forest's members or a process's kernel take memory for each row that is asked about.
_ROWS_PER_CALL = 5000
_MAX_ROWS_MEASURED = 1000


@dataclass(frozen=True)
class ExternalModel:
    """A wrapped model, and the surrogate that has slopes for it."""

    wrapper: Wrapper
    centre: float = 0.0
    unit: float = 1.0
    kinds: Sequence[str] = KINDS
    #: The state of a `Surrogate`, once there is one.
    surrogate: State | None = None

    @classmethod
    def measure(cls, wrapper: Wrapper, table: Table) -> Self:
        """See on some training rows what a model knows, and its target's scale."""
        outcome = cls(wrapper).predict_without_labels(table.thin(_MAX_ROWS_MEASURED))
        uncertainty = outcome.uncertainty
        kinds = [k for k in KINDS if not np.isnan(getattr(uncertainty, k)).any()]
        if outcome.proba is not None:
            return cls(wrapper, kinds=kinds)
        # The target varies as the predictions do, and around them.
        variance = outcome.prediction.var() + np.mean(uncertainty.total**2)
        centre, unit = outcome.prediction.mean(), np.sqrt(variance) or 1
        return cls(wrapper, float(centre), float(unit), kinds)

    def to_state(self) -> State:
        return dict(vars(self))

    @property
    def steps(self) -> list[Step]:
        return list(flatten(self.wrapper.estimator_))[:-1]

    @property
    def classes(self) -> Array | None:
        return getattr(self.wrapper, "classes_", None)

    def predict(self, X: TableLike, poll: str | None = None) -> Outcome:
        outcome = self.predict_without_labels(X, poll)
        if outcome.proba is None:
            return outcome
        with blaming(self.wrapper):
            return replace(outcome, prediction=self.wrapper.predict(as_table(X).native))

    def predict_without_labels(self, X: TableLike, poll: str | None = None) -> Outcome:
        """`predict`, but spare a classifier the call for its labels."""
        table, parts = as_table(X), []
        for start in range(0, table.n_rows, _ROWS_PER_CALL):
            rows = table.take(np.arange(table.n_rows)[start : start + _ROWS_PER_CALL])
            with blaming(self.wrapper):
                location, found, members = self.wrapper._predict_with_uncertainty(rows)
            polled = np.empty((len(location), 0))
            if poll is not None and members is not None:
                polled = by_member(members, found.aleatoric)[KINDS.index(poll)].T
            parts.append([location, polled, *(getattr(found, kind) for kind in KINDS)])
        location, polled, *amounts = map(np.concatenate, zip(*parts, strict=True))
        if self.classes is None:
            return Outcome(location, None, Uncertainty(*amounts), polled)
        likeliest = self.classes[location.argmax(axis=1)]
        return Outcome(likeliest, location, Uncertainty(*amounts), polled)

    def intervals(self, X: TableLike, level: float) -> Array:
        # Only a mean and a standard deviation are known, so the errors count as normal.
        outcome = self.predict(X)
        scores = np.outer(outcome.uncertainty.total, stats.norm.interval(level))
        return outcome.prediction[:, None] + scores

    def inputs(self, X: TableLike) -> TableLike:
        with quietly():
            return transform(self.steps, copy.deepcopy(X))

    def function(
        self, kind: str, originals: Originals, device: torch.device
    ) -> "ExternalFunction":
        assert self.surrogate is not None
        guide = SurrogateFunction(Surrogate(self.surrogate, device), kind)
        return ExternalFunction(self, guide, originals)

    def detached(self) -> Self:
        wrapper = copy.copy(self.wrapper)
        wrapper.estimator = wrapper.estimator_ = detach(wrapper.estimator_)
        return replace(self, wrapper=wrapper, surrogate=None)


@dataclass(frozen=True)
class ExternalFunction:
    """The model's own figures, with the surrogate's slopes."""

    model: ExternalModel
    guide: SurrogateFunction
    originals: Originals

    def read(self, rows: Tensor, origins: Tensor, *, poll: bool = False) -> Reading:
        model, kind, positions = self.model, self.guide.kind, origins.cpu().numpy()
        values = self.originals.decode(rows.cpu().numpy(), positions)
        table = self.originals.write(values, positions, exact=False)
        outcome = model.predict_without_labels(table, kind if poll else None)
        uncertainty = getattr(outcome.uncertainty, kind) / model.unit
        arrays = uncertainty, locations_of(model, outcome), outcome.members
        return Reading(*map(rows.new_tensor, arrays))

    def with_slopes(
        self, rows: Tensor, origins: Tensor, measure: Measure
    ) -> FiguresAndSlopes:
        slopes_at = self.guide.with_slopes(rows, origins, measure)

        def figures_and_slopes(rows: Tensor) -> tuple[Tensor, Tensor]:
            uncertainty, locations, _ = self.read(rows, origins)
            return measure(uncertainty, locations, origins), slopes_at(rows)[1]

        return figures_and_slopes

    def independent(self) -> Self:
        return self

    def coarse(self) -> SurrogateFunction:
        return self.guide


@contextmanager
def blaming(wrapper: Wrapper) -> Iterator[None]:
    """Say of an error that it is the model's, which a traceback would bury."""
    try:
        with quietly():
            yield
    except Exception as error:
        error.add_note(
            f"Raised for the explained {type(unfreeze(wrapper.estimator)).__name__}. "
            "It must take X's columns, and also rows that mix the cells of two of X's."
        )
        raise
