"""Other people's models: searched through a surrogate, and asked to verify."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from .._table import Table, as_table, quietly
from .._task import Predictions, Regression, Task
from .._typing import Array, State, TableLike
from .._uncertainty import KINDS
from ._interface import Loss, Originals, Outputs, WithSlopes
from ._sources import interval_levels, member_weights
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
    #: Of a regressor's target.
    centre: float = 0.0
    unit: float = 1.0
    kinds: Sequence[str] = KINDS
    #: The state of a `Surrogate`, once there is one.
    surrogate: State | None = None

    @classmethod
    def of(cls, wrapper: Wrapper, table: Table) -> Self:
        """See on some rows which kinds a model knows, and its target's scale."""
        found = cls(wrapper).predict(table.thin(_MAX_ROWS_MEASURED), labels=False)
        uncertainty = found.uncertainty
        kinds = [k for k in KINDS if not np.isnan(getattr(uncertainty, k)).any()]
        if not isinstance(wrapper._task, Regression):
            return cls(wrapper, kinds=kinds)
        # The target varies as the predictions do, and around them.
        variance = found.output.var() + np.mean(uncertainty.total**2)
        centre, unit = found.output.mean(), np.sqrt(variance) or 1
        return cls(wrapper, float(centre), float(unit), kinds)

    def to_state(self) -> State:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def steps(self) -> list[Step]:
        return list(flatten(self.wrapper.estimator_))[:-1]

    @cached_property
    def task(self) -> Task:
        task = self.wrapper._task
        return (
            Regression(self.centre, self.unit) if isinstance(task, Regression) else task
        )

    def predict(
        self, X: TableLike, per_member: str | None = None, *, labels: bool = True
    ) -> Predictions:
        """As `Model.predict`. Without ``labels``, the task decides for a classifier."""
        table = as_table(X)
        cuts = range(_ROWS_PER_CALL, table.n_rows, _ROWS_PER_CALL)
        chunks = map(table.take, np.split(np.arange(table.n_rows), cuts))
        with noting_model(self.wrapper):
            return Predictions.concatenate(
                [
                    self.wrapper._predictions(X, per_member, labels=labels)
                    for X in (chunks if cuts else [table.native])
                ]
            )

    @property
    def interval_levels(self) -> Sequence[float] | None:
        return interval_levels(self.wrapper)

    @property
    def member_weights(self) -> Array | None:
        return member_weights(self.wrapper)

    def intervals(self, X: TableLike, level: float) -> Array:
        regressor: Any = self.wrapper
        with noting_model(regressor):
            return regressor.predict_interval(as_table(X).native, level)

    def inputs(self, X: TableLike) -> TableLike:
        with quietly():
            return transform(self.steps, copy.deepcopy(X))

    def function(
        self,
        kind: str,
        originals: Originals,
        device: torch.device,
        *,
        decides: bool = False,
    ) -> "ExternalFunction":
        assert self.surrogate is not None
        if device not in self._surrogates:
            self._surrogates[device] = Surrogate(self.surrogate, self.task, device)
        guide = SurrogateFunction(self._surrogates[device], kind)
        return ExternalFunction(self, guide, originals, decides)

    @cached_property
    def _surrogates(self) -> dict[torch.device, Surrogate]:
        return {}

    def detached(self) -> Self:
        wrapper = copy.copy(self.wrapper)
        wrapper.estimator = wrapper.estimator_ = detach(wrapper.estimator_)
        return replace(self, wrapper=wrapper, surrogate=None)


@dataclass(frozen=True)
class ExternalFunction:
    """The model's own outputs, with the surrogate's slopes."""

    model: ExternalModel
    guide: SurrogateFunction
    originals: Originals
    #: Whether to spend a call on a classifier's own ``predict``.
    decides: bool

    def __call__(self, rows: Tensor, row_ids: Tensor) -> Outputs:
        task, kind, positions = self.model.task, self.guide.kind, row_ids.cpu().numpy()
        values = self.originals.decode(rows.cpu().numpy(), positions)
        table = self.originals.write(values, positions, exact=False)
        found = self.model.predict(table, labels=self.decides)
        return Outputs(
            rows.new_tensor(getattr(found.uncertainty, kind) / task.unit),
            rows.new_tensor(task.to_raw(found.output)),
            rows.new_tensor(task.to_decisions(found.prediction))
            if self.decides
            else None,
        )

    def with_slopes(self, rows: Tensor, row_ids: Tensor, loss: Loss) -> WithSlopes:
        imitate = self.guide.with_slopes(rows, row_ids, loss)
        return lambda rows: (self(rows, row_ids), imitate(rows)[1])

    def independent(self) -> Self:
        return self

    def coarse(self) -> SurrogateFunction:
        return self.guide


@contextmanager
def noting_model(wrapper: Wrapper) -> Iterator[None]:
    """Add a note to any error, saying that the explained model raised it."""
    try:
        with quietly():
            yield
    except Exception as error:
        error.add_note(
            f"Raised for the explained {type(unfreeze(wrapper.estimator)).__name__}. "
            "It must take X's columns, and also rows that mix the cells of two of X's."
        )
        raise
