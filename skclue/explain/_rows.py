"""The rows being explained: set a search's objective, and check what it finds."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch

from .._models import Model, Originals, Outputs
from .._search import Goal, Objective, UsualUncertainty
from .._table import Schema, Table, as_table, quietly
from .._task import Classification, Predictions, Task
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
    def task(self) -> Task:
        return self.model.task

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

    def targets_for(self, label: Any) -> Array | None:
        """Return the (rows, classes) mask of the user's ``target_class``."""
        if label is None:
            return None
        if not isinstance(self.task, Classification):
            raise ValueError(
                f"target_class={label!r}, but the estimator is a regressor. To keep "
                "its prediction in place, use CLUEExplainer's lambda_y."
            )
        return self.task.mask(np.full(self.table.n_rows, self.task.position_of(label)))

    def side_targets(self) -> list[Array]:
        """Return the masks of the target classes for ``both_sides``."""
        if not isinstance(task := self.task, Classification):
            raise ValueError(
                "both_sides=True needs a classifier, with two classes or more, but the "
                "estimator is a regressor."
            )
        return [task.mask(side) for side in task.sides(self.before.predictions).T]

    def objective(
        self,
        free: Array,
        device: torch.device,
        lambda_y: float = 0.0,
        targets: Array | None = None,
    ) -> Objective:
        """Return what a search must lower, by changing the ``free`` cells."""
        task, before = self.task, self.before.predictions
        uncertainty = getattr(before.uncertainty, self.kind) / task.unit
        typical = typical_uncertainty(self.references, self.kind) / task.unit
        tensor = partial(torch.tensor, device=device)
        start = Outputs(tensor(uncertainty), tensor(task.to_raw(before.output)))
        goal = Goal(
            task,
            start._replace(decisions=tensor(task.to_decisions(before.prediction))),
            tensor(uncertainty.clip(min=max(typical, np.finfo(float).eps))),
            lambda_y,
            targets=None if targets is None else tensor(targets),
            usual=self.usual if self.is_relative else None,
        )
        is_free_to_flip = targets is None and not lambda_y
        if is_free_to_flip and task.classes is not None and len(task.classes) > 2:
            goal = replace(goal, preferred=tensor(np.any(self.side_targets(), axis=0)))
        originals = Originals(self.schema, self.table, self.values, free)
        decides = goal.needs_decisions
        function = self.model.function(self.kind, originals, device, decides=decides)
        return Objective(function, goal)

    def to_explanation(
        self, changes: Changes, min_drop: float, targets: Array | None = None
    ) -> Explanation:
        """Write new values into a copy of the table, and have the model judge it."""
        schema, values, (found, follows) = self.schema, self.values, changes
        known = ~np.isnan(values)
        counterfactuals = schema.write(self.table, found, known & (found != values))

        # From here on, only what the user gets counts: a dtype may have rounded it.
        with quietly():
            found = schema.read(written := as_table(counterfactuals))
        predictions = self.model.predict(written, self.kind)
        changed = known & (found != values)
        old, new = (
            getattr(o.uncertainty, self.kind)
            for o in (self.before.predictions, predictions)
        )
        moved = changed.any(axis=1)
        explained = moved & (new < old) & (new <= (1 - min_drop) * old)
        if targets is not None:
            decisions = self.task.to_decisions(predictions.prediction)
            explained &= targets[np.arange(len(targets)), decisions]
        after = Snapshot.of(predictions, found, self.references)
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
            self._level_share(after.predictions),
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
            classes=self.task.classes,
            status=np.where(explained, "explained", "no_improvement"),
            changed=changed,
            follows=follows,
            support=self._support(after.predictions),
            delta=np.nan_to_num(schema.encode(after.values) - schema.encode(values)),
            delta_names=self.delta_names,
            paths=None,
            sides=None,
            _details=details,
        )

    def _support(self, after: Predictions) -> Array:
        confirms = after.per_member < self.before.predictions.per_member
        if not confirms.size:
            return np.full(len(confirms), np.nan)
        return np.average(confirms, axis=1, weights=self.model.member_weights)

    def _level_share(self, after: Predictions) -> Array:
        """Return how much of each drop a lower prediction would usually bring."""
        if self.usual is None or self.is_relative:
            return np.zeros(self.table.n_rows)
        sides = self.before.predictions, after
        raw = np.array([self.task.to_raw(side.output) for side in sides])
        usual = self.usual.log(self.usual.knots.new_tensor(raw)).cpu().numpy()
        old, new = (getattr(side.uncertainty, self.kind) for side in sides)
        with np.errstate(all="ignore"):
            shares = (usual[0] - usual[1]) / np.log(old / new)
        is_lower = (new < old) & (after.prediction < self.before.predictions.prediction)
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
