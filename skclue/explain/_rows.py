"""The rows being explained, from the model's first answer to its last."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from .._models import Model, Originals, locations_of
from .._search import Goal, Objective
from .._table import Schema, Table, as_table, listing, quietly
from .._typing import Array, State
from ._details import Details
from ._explanation import Explanation
from ._snapshot import Snapshot, typical_uncertainty


@dataclass(frozen=True)
class ExplainedRows:
    """Some rows, the model, and the kind of uncertainty to explain."""

    model: Model
    kind: str
    schema: Schema
    table: Table
    #: Index labels, or positions in the table that the user gave.
    labels: pd.Index
    before: Snapshot
    references: State
    delta_names: Array

    @property
    def values(self) -> Array:
        return self.before.values

    @property
    def classes(self) -> Array | None:
        return self.model.classes

    def take(self, rows: Array) -> Self:
        """Keep some rows."""
        return replace(
            self,
            table=as_table(self.table.take(rows)),
            labels=self.labels[rows],
            before=self.before.take(rows),
        )

    def most_uncertain(self, top: Any) -> Self:
        """Keep a number or a fraction of the rows, the most uncertain first."""
        is_number = isinstance(top, Real) and not isinstance(top, bool)
        if not (is_number and top > 0 and (top <= 1 or isinstance(top, Integral))):
            raise ValueError(
                "top must be a number of rows, such as 10, or a fraction of them in "
                f"(0, 1], such as 0.2; got {top!r}."
            )
        if not isinstance(top, Integral):
            top = max(1, round(top * self.table.n_rows))
        amounts = getattr(self.before.outcome.uncertainty, self.kind)
        return self.take(np.argsort(-amounts, kind="stable")[:top])

    def find_class(self, label: Any) -> Array | None:
        """Return, once for each row, the position of the user's ``target_class``."""
        if label is None:
            return None
        if self.classes is None:
            raise ValueError(
                f"target_class={label!r}, but the estimator is a regressor. To keep "
                "its prediction in place, use CLUEExplainer's lambda_y."
            )
        labels = self.classes.tolist()
        if np.ndim(label) or label not in labels:
            raise ValueError(
                f"target_class must be one of {listing(labels, limit=50)}; got "
                f"{label!r}."
            )
        return np.full(self.table.n_rows, labels.index(label))

    def objective(
        self,
        free: Array,
        device: torch.device,
        lambda_y: float = 0.0,
        targets: Array | None = None,
    ) -> Objective:
        """Return what a search must lower, by changing the ``free`` cells."""
        model, outcome = self.model, self.before.outcome
        uncertainty = getattr(outcome.uncertainty, self.kind) / model.unit
        typical = typical_uncertainty(self.references, self.kind) / model.unit
        tensor = partial(torch.tensor, device=device)
        goal = Goal(
            tensor(uncertainty),
            tensor(locations_of(model, outcome)),
            tensor(uncertainty.clip(min=max(typical, np.finfo(float).eps))),
            lambda_y,
            None if targets is None else tensor(targets),
        )
        originals = Originals(self.schema, self.table, self.values, free)
        return Objective(model.function(self.kind, originals, device), goal)

    def conclude(
        self,
        found: Array,
        min_drop: float,
        targets: Array | None = None,
        *,
        sparse: bool,
    ) -> Explanation:
        """Write new values into a copy of the table, and have the model judge it."""
        schema, values = self.schema, self.values
        known = ~np.isnan(values)
        counterfactuals = schema.write(self.table, found, known & (found != values))

        # From here on, only what the user gets counts: a dtype may have rounded it.
        with quietly():
            found = schema.read(as_table(counterfactuals))
        outcome = self.model.predict(counterfactuals)
        changed = known & (found != values)
        old, new = (
            getattr(o.uncertainty, self.kind) for o in (self.before.outcome, outcome)
        )
        moved = changed.any(axis=1)
        explained = moved & (new < old) & (new <= (1 - min_drop) * old)
        if targets is not None and self.classes is not None:
            explained &= outcome.prediction == self.classes[targets]
        if sparse and np.any(moved & ~explained):
            found = np.where(explained[:, None], found, values)
            return self.conclude(found, min_drop, targets, sparse=sparse)
        return Explanation(
            original=self.table.edit({}),
            counterfactuals=counterfactuals,
            kind=self.kind,
            classes=self.classes,
            status=np.where(explained, "explained", "no_improvement"),
            changed=changed,
            delta=np.nan_to_num(schema.encode(found) - schema.encode(values)),
            delta_names=self.delta_names,
            paths=None,
            _details=Details(
                self.kind,
                schema,
                self.model.detached(),
                sparse,
                self.labels,
                self.before,
                Snapshot.of(outcome, found, self.references),
            ),
        )
