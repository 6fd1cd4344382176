"""Measures of uncertainty, and their split into an aleatoric and an epistemic part.

The split follows Antorán (2019), section 2.2.1. Measures work on tensors, so autograd
gives their slopes.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from .._typing import Array


class Members(NamedTuple):
    """The predictions of an ensemble's members, such as posterior samples or trees."""

    #: (members, rows, outputs): means or log-probabilities.
    raw: Tensor
    #: (members, rows): the noise that each member of a regressor predicts.
    variances: Tensor | float = 0.0
    #: (members,), adding up to 1. None weighs all alike.
    weights: Tensor | None = None

    def average(self, values: Tensor) -> Tensor:
        """Average over the members, which are the first axis."""
        if self.weights is None:
            return values.mean(0)
        return torch.tensordot(self.weights, values, dims=1)


class Measure(ABC):
    """One number for how unsure a prediction is."""

    #: The aleatoric and the epistemic part add up to the total at this power.
    power: ClassVar[int]

    @abstractmethod
    def pool(self, members: Members) -> Tensor:
        """Return the raw prediction of the whole ensemble."""

    @abstractmethod
    def per_member(self, members: Members) -> dict[str, Tensor]:
        """Return each member's contribution to each kind, at the additive `power`."""

    def split(self, members: Members) -> dict[str, Tensor]:
        """Return the ensemble's total, aleatoric and epistemic uncertainty."""
        parts = self.per_member(members)
        return {kind: self._root(members.average(parts[kind])) for kind in parts}

    def add(self, part: Array, other: Array) -> Array:
        """Return the total of two parts."""
        return (part**self.power + other**self.power) ** (1 / self.power)

    def subtract(self, total: Array, part: Array) -> Array:
        """Return the other part of a total."""
        return (total**self.power - part**self.power).clip(min=0) ** (1 / self.power)

    def _root(self, additive: Tensor) -> Tensor:
        return additive.clamp_min(0)


@dataclass(frozen=True)
class StandardDeviation(Measure):
    """A regressor's measure, which splits by the law of total variance."""

    power = 2

    def pool(self, members: Members) -> Tensor:
        return members.average(members.raw)

    def per_member(self, members: Members) -> dict[str, Tensor]:
        deviations = (members.raw - self.pool(members)).squeeze(-1).square()
        noise = torch.zeros_like(deviations) + members.variances
        return {
            "total": noise + deviations,
            "aleatoric": noise,
            "epistemic": deviations,
        }

    def _root(self, additive: Tensor) -> Tensor:
        # The root has no gradient at zero, where the members agree exactly.
        return additive.clamp_min(torch.finfo(additive.dtype).tiny).sqrt()


class ConcaveMeasure(Measure):
    """A classifier's measure: the expected loss of acting on its probabilities.

    Every concave function of the probabilities can be written so. The total is then
    the measure of the members' mean, the aleatoric part is the mean of their measures,
    and the epistemic part is the rest, which is never negative.
    """

    power = 1
    #: As it is shown and saved.
    name: ClassVar[str]

    @abstractmethod
    def losses(self, log_proba: Tensor) -> Tensor:
        """Return the loss if each class proves true, which is also the slope."""

    @abstractmethod
    def maximum(self, n_classes: int) -> float:
        """Return the measure of the least certain probabilities."""

    def value(self, log_proba: Tensor) -> Tensor:
        """Measure log-probabilities, whose classes are the last axis."""
        return (log_proba.exp() * self.losses(log_proba)).sum(-1)

    def pool(self, members: Members) -> Tensor:
        if members.weights is not None:
            return members.average(members.raw.exp()).log()
        return (members.raw.logsumexp(0) - math.log(len(members.raw))).clamp_max(0)

    def per_member(self, members: Members) -> dict[str, Tensor]:
        proba = members.raw.exp()
        total = (proba * self.losses(self.pool(members))).sum(-1)
        own = (proba * self.losses(members.raw)).sum(-1)
        return {"total": total, "aleatoric": own, "epistemic": total - own}


@dataclass(frozen=True)
class Entropy(ConcaveMeasure):
    """The expected log loss, in nats. Its epistemic part is the mutual information."""

    name = "entropy"

    def losses(self, log_proba: Tensor) -> Tensor:
        # Finite, so that a class of probability 0 adds nothing.
        return -log_proba.clamp_min(torch.finfo(log_proba.dtype).min)

    def maximum(self, n_classes: int) -> float:
        return math.log(n_classes)


@dataclass(frozen=True)
class ExpectedCost(ConcaveMeasure):
    """The expected cost of the cheapest decision, also known as the Bayes risk.

    Its epistemic part is the expected value of perfect information: what would be saved
    by knowing which member is right. That is zero where all would decide alike.
    """

    #: True classes by decisions.
    costs: list[list[float]]

    name = "expected cost"

    def losses(self, log_proba: Tensor) -> Tensor:
        costs = log_proba.new_tensor(self.costs)
        return costs.T[(log_proba.exp() @ costs).argmin(-1)]

    def maximum(self, n_classes: int) -> float:
        return _value_of_game(tuple(map(tuple, self.costs)))


#: The measures of classifiers, by the names under which they are saved.
CONCAVE_MEASURES = {measure.name: measure for measure in (Entropy, ExpectedCost)}


@lru_cache
def _value_of_game(costs: tuple[tuple[float, ...], ...]) -> float:
    """Return the greatest expected cost that any probabilities can force."""
    matrix, ones = np.array(costs), np.ones(len(costs))
    scale = np.median(matrix[matrix > 0]) if matrix.any() else 1.0
    solution = optimize.linprog(ones, -matrix.T / scale, -ones)
    # There is no solution if some decision never costs anything.
    return float(scale / solution.fun) if solution.success else 0.0
