"""The model and the tables that every function is given, and work row by row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from .._base import TableEstimator, fitted_schema, read_like
from .._models import (
    HeldOutRows,
    Model,
    Variants,
    check_unread,
    declared_codes,
    probe,
    unfreeze,
)
from .._parameters import check_n_jobs
from .._table import NumericColumn, Schema, Table, as_table, quietly, without_unusable
from .._task import Predictions
from .._training import map_shards, resolve_device, threads_for
from .._typing import Array, TableLike
from ..explain import Explainer, FittedExplainer, fitted_explainer

_T = TypeVar("_T")
_ROWS_PER_PREDICTION = 10_000
#: The most cells of variants that are held at once.
MAX_CELLS = 2**20


@dataclass(frozen=True)
class Workers:
    """How rows are shared out."""

    n_jobs: int | None = None
    verbose: bool = False

    def map(
        self,
        work: Callable[..., _T],
        arguments_for: Callable[[Array], list[Any]],
        n_rows: int,
        shard_size: int,
        description: str,
    ) -> list[_T]:
        """Call ``work`` with the arguments for each shard of the rows' positions."""
        return list(
            map_shards(
                lambda at: partial(_on_one_thread, work, *arguments_for(at)),
                np.arange(n_rows),
                shard_size,
                description,
                n_jobs=self.n_jobs,
                verbose=self.verbose,
            )
        )

    def predict(self, model: Model, table: Table) -> Predictions:
        """Return the model's exact predictions for a table."""
        parts = self.map(
            model.predict,
            lambda at: [table.take(at)],
            table.n_rows,
            _ROWS_PER_PREDICTION,
            "Predicting",
        )
        return Predictions.concatenate(parts)


@dataclass(frozen=True)
class Rows(Variants):
    """Some rows whose cells are to be varied."""

    #: The mask of columns that can be varied, and that the model may react to.
    is_read: Array
    workers: Workers

    def __len__(self) -> int:
        return len(self.values)

    def take(self, positions: Array) -> Self:
        table = as_table(self.table.take(positions))
        return replace(self, table=table, values=self.values[positions])

    def map(
        self, work: Callable[..., _T], size: int, description: str, *per_row: Any
    ) -> list[_T]:
        """Call ``work`` with up to ``size`` rows at a time, and their ``per_row``."""
        return self.workers.map(
            work,
            lambda at: [self.take(at), *(argument[at] for argument in per_row)],
            len(self),
            size,
            description,
        )

    def screen(
        self, values: Array, row_ids: Array, samples: range | None = None
    ) -> Predictions:
        """`predict_variants`, in single precision for a network that needs no table."""
        samples = (samples or range(self.n_samples)) if self.needs_no_table else None
        return self.predict_variants(values, row_ids, samples)

    def predict(self) -> Predictions:
        """Return the model's exact predictions for the rows themselves."""
        return self.workers.predict(self.model, self.table)


def _on_one_thread(work: Callable[..., _T], *arguments: Any) -> _T:
    with threads_for():
        return work(*arguments)


@dataclass(frozen=True)
class Inspected:
    """A model, with whatever else is known of it."""

    parts: FittedExplainer
    workers: Workers
    #: The explainer or network that has learnt the table's columns, if any has.
    owner: TableEstimator | None
    #: The model as the user knows it.
    estimator: Any

    @classmethod
    def of(cls, estimator: Any, X: TableLike) -> Self:
        """Take a fitted estimator apart, given rows that it accepts."""
        if isinstance(explainer := unfreeze(estimator), Explainer):
            check_n_jobs(explainer.n_jobs)
            workers = Workers(explainer.n_jobs, explainer.verbose)
            return cls(
                fitted_explainer(explainer), workers, explainer, explainer.estimator_
            )
        model = Model.of(estimator, as_table(X))
        owner = model.predictor if model.is_network and not model.steps else None
        parts = FittedExplainer(model, [], None, None)
        return cls(parts, Workers(), owner, estimator)

    @property
    def model(self) -> Model:
        return self.parts.model

    def table(self, X: TableLike) -> Table:
        """Read a table, and check it against the training table if that is known."""
        return as_table(X) if self.owner is None else read_like(self.owner, X)[1]

    def held_out(
        self, X: TableLike, y: Any, groups: Any, held_out: bool | str
    ) -> HeldOutRows:
        """Predict for rows that are to judge the model, unless they cannot."""
        found = self.workers.predict(self.model, table := self.table(X))
        return HeldOutRows.read(
            self.model, table, y, groups=groups, held_out=held_out, predictions=found
        )

    def rows(self, *tables: TableLike) -> list[Rows]:
        """Prepare to vary some tables. The first stands in for the training table."""
        if self.owner is not None:
            schema, device = fitted_schema(self.owner), self.owner.device
            read = [read_like(self.owner, X)[1:] for X in tables]
        else:
            schema, device = self._infer_schema(as_table(tables[0])), "cpu"
            read = [_read(schema, as_table(X)) for X in tables]
        is_read = np.array([not getattr(c, "empty", False) for c in schema.columns])
        is_read[self.parts.ignored] = False
        device = resolve_device(device, fall_back=True)
        return [
            Rows(self.model, schema, table, values, device, is_read, self.workers)
            for table, values in read
        ]

    def _infer_schema(self, table: Table) -> Schema:
        """Describe the columns of a plain model's table, with every number as it is."""
        with quietly():
            declared = np.zeros(table.n_columns, dtype=bool)
            declared[declared_codes(self.estimator, table)] = True
            usable, refusals = without_unusable(table, declared)
            advice = "Or pass a CLUEExplainer that lists it in immutable."
            check_unread(refusals, self.estimator, table, advice)
            schema = Schema.infer(usable, declared)
            if codes := probe(self.model, schema, table, schema.read(table)).codes:
                declared[codes] = True
                schema = Schema.infer(usable, declared)
        columns = [
            replace(c, wild=[]) if isinstance(c, NumericColumn) else c
            for c in schema.columns
        ]
        return replace(schema, columns=columns)


def _read(schema: Schema, table: Table) -> tuple[Table, Array]:
    # A category that the first table lacks need not be new to the model.
    with quietly():
        schema.check_columns(table, "the model")
        return table, schema.read(table)
