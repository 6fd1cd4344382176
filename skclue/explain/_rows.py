"""The rows being explained, from the model's first answer to its last."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch

from .._models import Model, Originals, Outcome, locations_of
from .._search import Goal, Objective, UsualUncertainty
from .._table import Schema, Table, as_table, listing, quietly
from .._typing import Array, State
from ._details import Details
from ._explanation import Explanation
from ._rules import Rules
from ._shares import compute_shares
from ._snapshot import Snapshot, typical_uncertainty


class Changes(NamedTuple):
    """New values of some rows, and the mask of cells that only keep a tie."""

    values: Array
    follows: Array

    @classmethod
    def without_followers(cls, values: Array) -> Self:
        return cls(values, np.zeros(values.shape, dtype=bool))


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
    training_facts: State
    delta_names: Array
    #: Only for the sparse method, which explains a row or else leaves it alone.
    rules: Rules | None = None
    #: Only for that method, and a regressor.
    usual: UsualUncertainty | None = None
    #: Whether a drop counts only beyond the usual one.
    is_relative: bool = False

    @property
    def values(self) -> Array:
        return self.before.values

    @property
    def classes(self) -> Array | None:
        return self.model.classes

    def take(self, rows: Array) -> Self:
        """Keep some rows, in their order."""
        if len(rows) == self.table.n_rows:
            return self
        return replace(
            self,
            table=as_table(self.table.take(rows)),
            labels=self.labels[rows],
            before=self.before.take(rows),
        )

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

    def two_classes(self) -> list[Any]:
        """Return the labels for ``both_sides``."""
        if self.classes is None or len(self.classes) != 2:
            raise ValueError(
                "both_sides=True needs a classifier with two classes. For more, use "
                "target_class or explain_diverse."
            )
        return self.classes.tolist()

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
            self.usual if self.is_relative else None,
        )
        originals = Originals(self.schema, self.table, self.values, free)
        return Objective(model.function(self.kind, originals, device), goal)

    def conclude(
        self, changes: Changes, min_drop: float, targets: Array | None = None
    ) -> Explanation:
        """Write new values into a copy of the table, and have the model judge it."""
        schema, values, (found, follows) = self.schema, self.values, changes
        known = ~np.isnan(values)
        counterfactuals = schema.write(self.table, found, known & (found != values))

        # From here on, only what the user gets counts: a dtype may have rounded it.
        with quietly():
            found = schema.read(written := as_table(counterfactuals))
        outcome = self.model.predict(written, self.kind)
        changed = known & (found != values)
        old, new = (
            getattr(o.uncertainty, self.kind) for o in (self.before.outcome, outcome)
        )
        moved = changed.any(axis=1)
        explained = moved & (new < old) & (new <= (1 - min_drop) * old)
        if targets is not None and self.classes is not None:
            explained &= outcome.prediction == self.classes[targets]
        after = Snapshot.of(outcome, found, self.references)
        if self.rules is not None and np.any(moved & ~explained):
            changed &= explained[:, None]
            counterfactuals = schema.write(self.table, changes.values, changed)
            after = after.where(explained, self.before)
        original, follows = self.table.edit({}), follows & changed
        needs_ties = follows.any() or not known.all()
        details = Details(
            self.kind,
            schema,
            self.model.detached(),
            self.rules is not None,
            self.labels,
            self.table.edit({}),
            self.training_facts,
            self.before.without_members(),
            after.without_members(),
            self._level_share(after.outcome),
            self.rules.ties if self.rules is not None and needs_ties else None,
        )
        if self.rules is not None and self.rules.derived:
            # The user's functions may not pickle, so they are asked now or never.
            ties = self.rules.ties_for(self.table, values)
            shares = compute_shares(details, changed, follows, ties)
            details = replace(details, shares=shares)
        return Explanation(
            original=original,
            counterfactuals=counterfactuals,
            kind=self.kind,
            classes=self.classes,
            status=np.where(explained, "explained", "no_improvement"),
            changed=changed,
            follows=follows,
            support=self._support(after.outcome),
            delta=np.nan_to_num(schema.encode(after.values) - schema.encode(values)),
            delta_names=self.delta_names,
            paths=None,
            sides=None,
            _details=details,
        )

    def _support(self, after: Outcome) -> Array:
        confirms = after.members < self.before.outcome.members
        return (
            confirms.mean(axis=1) if confirms.size else np.full(len(confirms), np.nan)
        )

    def _level_share(self, after: Outcome) -> Array:
        """Return how much of each drop a lower prediction would usually bring."""
        if self.usual is None or self.is_relative:
            return np.zeros(self.table.n_rows)
        sides = self.before.outcome, after
        locations = np.array([locations_of(self.model, side) for side in sides])
        usual = self.usual.log(self.usual.knots.new_tensor(locations)).cpu().numpy()
        old, new = (getattr(side.uncertainty, self.kind) for side in sides)
        with np.errstate(all="ignore"):
            shares = (usual[0] - usual[1]) / np.log(old / new)
        is_lower = (new < old) & (after.prediction < self.before.outcome.prediction)
        return np.where(is_lower, shares, 0)


def most_uncertain(amounts: Array, top: Any) -> Array:
    """Return the positions of a number or a fraction of the rows, in that order."""
    is_number = isinstance(top, Real) and not isinstance(top, bool)
    if not (is_number and top > 0 and (top <= 1 or isinstance(top, Integral))):
        raise ValueError(
            "top must be a number of rows, such as 10, or a fraction of them in "
            f"(0, 1], such as 0.2; got {top!r}."
        )
    if not isinstance(top, Integral):
        top = max(1, round(top * len(amounts)))
    return np.argsort(-amounts, kind="stable")[:top]
