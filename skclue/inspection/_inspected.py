"""Read the first argument of every function: an explainer, a wrapper or a model."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._base import TableEstimator, fitted_schema, read_like
from .._models import (
    HeldOutRows,
    Model,
    check_unread,
    declared_codes,
    probe,
    unfreeze,
)
from .._parameters import check_n_jobs
from .._table import NumericColumn, Schema, Table, as_table, quietly, without_unusable
from .._training import resolve_device
from .._typing import Array, TableLike
from ..explain import Explainer, ExplainerParts, parts_of
from ._rows import Rows, Workers


@dataclass(frozen=True)
class Inspected:
    """A model, with whatever else is known of it."""

    parts: ExplainerParts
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
            return cls(parts_of(explainer), workers, explainer, explainer.estimator_)
        model = Model.of(estimator, as_table(X))
        owner = model.predictor if model.is_network and not model.steps else None
        parts = ExplainerParts(model, [], None, None)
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
