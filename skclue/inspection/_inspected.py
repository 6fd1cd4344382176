"""Read the first argument of every function: an explainer, a wrapper or a model."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._base import TableEstimator, fitted_schema, read_like
from .._models import Model, NetworkModel, as_model, check_unread, probe, unfreeze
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

    @classmethod
    def of(cls, estimator: Any, X: TableLike) -> Self:
        """Take a fitted estimator apart, given rows that it accepts."""
        if isinstance(explainer := unfreeze(estimator), Explainer):
            check_n_jobs(explainer.n_jobs)
            workers = Workers(explainer.n_jobs, explainer.verbose)
            return cls(parts_of(explainer), workers, explainer)
        model = as_model(estimator, as_table(X))
        owner = (
            model.network
            if isinstance(model, NetworkModel) and not model.steps
            else None
        )
        return cls(ExplainerParts(model, [], None, None, None), Workers(), owner)

    @property
    def model(self) -> Model:
        return self.parts.model

    def table(self, X: TableLike) -> Table:
        """Read a table, and check it against the training table if that is known."""
        return as_table(X) if self.owner is None else read_like(self.owner, X)[1]

    def rows(self, *tables: TableLike) -> list[Rows]:
        """Prepare to vary some tables. The first stands in for the training table."""
        if self.owner is not None:
            schema, device = fitted_schema(self.owner), self.owner.device
            read = [read_like(self.owner, X)[1:] for X in tables]
        else:
            schema, device = _infer_schema(self.model, as_table(tables[0])), "cpu"
            read = [_read(schema, as_table(X)) for X in tables]
        is_read = np.array([not getattr(c, "empty", False) for c in schema.columns])
        is_read[self.parts.ignored] = False
        device = resolve_device(device, fall_back=True)
        return [
            Rows(self.model, schema, table, values, device, is_read, self.workers)
            for table, values in read
        ]


def _infer_schema(model: Model, table: Table) -> Schema:
    """Describe the columns of a plain model's table, with every number taken as is."""
    with quietly():
        usable, refusals = without_unusable(table)
        advice = "Or pass a CLUEExplainer that lists it in immutable."
        check_unread(refusals, model, table, advice)
        schema = Schema.infer(usable)
        if codes := probe(model, schema, table, schema.read(table)).codes:
            schema = Schema.infer(usable, np.isin(np.arange(table.n_columns), codes))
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
