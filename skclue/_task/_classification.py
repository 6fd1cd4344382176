"""Predicting a class, and how its probabilities become a decision."""

import math
import warnings
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from torch import Tensor

from .._table import CategoricalColumn, Target, listing
from .._typing import Array, State
from ._measures import (
    CONCAVE_MEASURES,
    ConcaveMeasure,
    Entropy,
    ExpectedCost,
    Members,
    Numbers,
    class_max,
    class_sum,
    like,
    namespace,
    one_hot,
)
from ._task import Predictions, Task, shares

# A probability right on the threshold is positive, as in scikit-learn.
_TIE_BREAK = 1e-12
# Enough to put a model's own decision ahead of the class that the rule would pick.
_LEAD = 1e-9
# So many of the members' probabilities at a time stay in the processor's cache.
_CACHED_ENTRIES = 2**15
_TINY = np.finfo(float).tiny


@dataclass(frozen=True)
class DecisionRule:
    """Decide for the class with the least expected cost, or else for the likeliest."""

    #: True classes by decisions.
    costs: list[list[float]] | None = None
    #: Of two classes, the position of the one whose probability is spoken of.
    positive: int = 1
    #: Whether it replaces the model's own ``predict``, rather than describing it.
    overrides: bool = False

    @classmethod
    def of_threshold(cls, threshold: float, positive: int) -> Self:
        """Return the rule of a threshold t: a miss costs 1 - t, and a false alarm t."""
        costs = np.zeros((2, 2))
        costs[positive, 1 - positive] = 1 - np.clip(threshold, 0, 1)
        costs[1 - positive, positive] = np.clip(threshold, 0, 1)
        return cls(costs.tolist(), positive)

    @classmethod
    def of_costs(cls, costs: Array) -> Self:
        """Return the rule of the user's costs. The class dearer to miss is positive."""
        regrets = costs.max(axis=1) - costs.diagonal()
        return cls(costs.tolist(), int(regrets[0] <= regrets[-1]), overrides=True)

    @property
    def threshold(self) -> float | None:
        """The probability from which the positive class is decided, if there is one."""
        if self.costs is None or len(self.costs) != 2:
            return None
        savings = self._savings.diagonal()
        if self._savings.sum() > savings.sum() or not savings.any():
            return None
        return float(savings[1 - self.positive] / savings.sum())

    def agrees_with(self, other: "DecisionRule") -> bool:
        """Tell whether two rules with costs decide alike, to within 1% of the odds."""
        own, theirs = (
            rule._savings / (rule._savings.sum() or 1) for rule in (self, other)
        )
        return np.allclose(own, theirs, rtol=0.01, atol=0)

    def scores(self, log_proba: Numbers) -> Numbers:
        """Return log-probabilities weighted by the costs, so that the greatest wins."""
        if self.costs is None:
            return log_proba
        is_positive = np.arange(len(self.costs)) == self.positive
        weights = self._savings * (1 + _TIE_BREAK * is_positive)
        xp = namespace(log_proba)
        savings = xp.exp(log_proba) @ like(log_proba, weights)
        savings = savings.clip(min=xp.finfo(savings.dtype).tiny)
        return xp.log(savings) - xp.log(class_sum(savings))[..., None]

    @cached_property
    def _savings(self) -> Array:
        """What each decision saves against the worst one, for each true class."""
        costs = np.array(self.costs)
        return costs.max(axis=1, keepdims=True) - costs


@dataclass(frozen=True, eq=False)
class Classification(Task):
    """A raw prediction is the logarithm of each class's probability."""

    classes: Array
    measure: ConcaveMeasure = field(default_factory=Entropy)
    rule: DecisionRule = field(default_factory=DecisionRule)

    name = "classification"

    @classmethod
    def from_state(cls, classes: Array, state: State | None) -> Self:
        """Undo `to_state`. None is the entropy, with no known rule."""
        if state is None:
            return cls(classes)
        measure = CONCAVE_MEASURES[state["measure"]](**state["measure_fields"])
        return cls(classes, measure, DecisionRule(**state["rule"]))

    def to_state(self) -> State:
        """Return the measure and the rule, in built-in types."""
        return {
            "measure": self.measure.name,
            "measure_fields": dict(vars(self.measure)),
            "rule": asdict(self.rule),
        }

    @cached_property
    def max_uncertainty(self) -> float:
        """The measure of the least certain probabilities."""
        return self.measure.maximum(len(self.classes))

    @cached_property
    def unit(self) -> float:  # type: ignore[override]
        """What gives every measure the range of the entropy."""
        most = self.max_uncertainty
        return most / math.log(len(self.classes)) if most else 1.0

    @property
    def loss_name(self) -> str:
        return "cost" if isinstance(self.measure, ExpectedCost) else "errors"

    def position_of(self, label: Any) -> int:
        """Return the position of the user's ``target_class``."""
        labels = self.classes.tolist()
        if np.ndim(label) or label not in labels:
            raise ValueError(
                f"target_class must be one of {listing(labels, limit=50)}; got "
                f"{label!r}."
            )
        return labels.index(label)

    def mask(self, positions: Array) -> Array:
        """Turn a class's position for each row into a (rows, classes) mask."""
        return one_hot(positions, len(self.classes))

    def ranking(self, predictions: Predictions) -> Array:
        """Return each row's class positions in order, the predicted one first."""
        raw = self.to_raw(predictions.output)
        decisions = self.to_decisions(predictions.prediction)
        return np.argsort(-self.scores(raw, decisions), kind="stable")

    def sides(self, predictions: Predictions) -> Array:
        """Return (rows, 2) positions: both of two classes, or else the leading two."""
        leading = self.ranking(predictions)[:, :2]
        return np.sort(leading) if len(self.classes) == 2 else leading

    def total(self, proba: Numbers) -> Numbers:
        """Measure probabilities, whose classes are the last axis."""
        xp = namespace(proba)
        proba = np.asarray(proba, float) if xp is np else proba
        log_proba = xp.log(proba.clip(min=xp.finfo(proba.dtype).tiny))
        return class_sum(proba * self.measure.losses(log_proba))

    def disagreement(self, outputs: Array, weights: Array | None = None) -> Array:
        outputs = np.asarray(outputs, float)
        average = Members(outputs, weights=shares(weights)).average
        pooled = self.measure.losses(self.to_raw(average(outputs)))
        # Members who would act as the pool does add exactly 0.
        regrets = [
            class_sum(some * (pooled - self.measure.losses(self.to_raw(some))))
            for some in np.array_split(outputs, outputs.size // _CACHED_ENTRIES + 1)
        ]
        return average(np.concatenate(regrets)).clip(min=0)

    def proba(self, predictions: Predictions) -> Array:
        return predictions.output

    def split(self, members: Members) -> dict[str, Numbers]:
        return {k: part / self.unit for k, part in self.measure.split(members).items()}

    def to_raw(self, output: Array) -> Array:
        return np.log(np.maximum(output, _TINY, dtype=float))

    def from_raw(self, raw: Array) -> Array:
        return np.exp(raw)

    def predict(self, output: Array) -> Array:
        if self.rule.costs is not None:
            output = self.rule.scores(self.to_raw(output))
        return self.classes[output.argmax(axis=-1)]

    def typical(self, prediction: Array) -> Any:
        return pd.Series(prediction).mode()[0]

    def to_decisions(self, prediction: Array) -> Array:
        return pd.Index(self.classes).get_indexer(prediction)

    def read_truth(self, target: Target) -> Array:
        column = CategoricalColumn("y", self.classes.tolist())
        positions, unseen = column.read(target.values)
        problem = (
            f"y holds {listing(unseen, 5)}, but the model's classes are "
            f"{listing(self.classes)}."
        )
        if np.isnan(positions).mean() >= 0.5:
            raise ValueError(f"{problem} Write y as in training.")
        if unseen:
            warnings.warn(
                f"{problem} Those rows count as errors.", UserWarning, stacklevel=3
            )
        return positions

    def losses(self, truth: Array, decisions: Array) -> Array:
        if not isinstance(self.measure, ExpectedCost):
            return decisions != truth
        # A class that the model lacks costs as much as the decision ever does.
        costs = np.vstack([self.measure.costs, np.max(self.measure.costs, axis=0)])
        return costs[np.nan_to_num(truth, nan=-1).astype(int), decisions]

    def scores(self, raw: Numbers, decisions: Numbers = None) -> Numbers:
        scores = self.rule.scores(raw)
        if decisions is None:
            return scores
        lead = class_max(scores)[..., None] + _LEAD
        return namespace(raw).where(one_hot(decisions, raw.shape[-1]), lead, scores)

    def drift(self, before: Numbers, after: Numbers) -> Numbers:
        """Return how far the predicted class trails its old score or a rival's."""
        xp, is_predicted = namespace(after), one_hot(before.argmax(-1), after.shape[-1])
        new = class_max(xp.where(is_predicted, after, -math.inf))
        return xp.exp(xp.maximum(class_max(before), class_max(after))) - xp.exp(new)

    def margin(self, raw: Tensor) -> Tensor:
        # A model that has seen one class has no runner-up, and a margin of 0.
        leading = self.scores(raw).topk(min(2, len(self.classes))).values
        return leading[..., -1] - leading[..., 0]

    def value_of_information(
        self, draws: Predictions, shifts: Array, now: Predictions
    ) -> Array:
        known = (draws.output.mean(axis=1, keepdims=True) + shifts).clip(min=0)
        known /= known.sum(axis=2, keepdims=True)
        # How much likelier each draw of the cell is in each class than in all.
        usual, own = known.mean(axis=1, keepdims=True), now.output.mean(axis=1)
        ratios = np.divide(known, usual, out=np.ones_like(known), where=usual > 0)
        joint = own[:, None] * ratios
        weights = joint.sum(axis=2, keepdims=True)
        known = np.divide(joint, weights, out=known, where=weights > 0)
        return self.total(own) - np.mean(weights[..., 0] * self.total(known), axis=1)
