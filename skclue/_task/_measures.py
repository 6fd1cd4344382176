"""Measures of uncertainty, and their split into an aleatoric and an epistemic part.

The split follows Antorán (2019), section 2.2.1. The mathematics is written once, for
NumPy arrays and for tensors, so autograd gives its slopes.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from .._typing import Array

#: An array or a tensor. A function returns the kind that it was given.
Numbers: TypeAlias = Any
# NumPy reduces a short last axis many times more slowly than it combines its slices.
_FEW_CLASSES = 12


def namespace(values: Numbers) -> Any:
    """Return the module whose functions take these values."""
    return torch if isinstance(values, Tensor) else np


def like(values: Numbers, constants: Any) -> Numbers:
    """Return a few constants of the same kind and dtype, and on the same device."""
    if not isinstance(values, Tensor):
        return np.asarray(constants, values.dtype)
    flat = tuple(np.ravel(constants).tolist())
    return _on_device(flat, values.dtype, values.device).view(np.shape(constants))


@lru_cache
def _on_device(
    constants: tuple[float, ...], dtype: torch.dtype, device: torch.device
) -> Tensor:
    """Copy constants to a device once, as each copy waits for a GPU's queue."""
    # A tensor that is made in inference mode cannot take part in a later gradient.
    with torch.inference_mode(False):
        return torch.tensor(constants, dtype=dtype, device=device)


def one_hot(positions: Numbers, n_classes: int) -> Numbers:
    """Return a mask with the classes as a new last axis."""
    if isinstance(positions, Tensor):
        return torch.arange(n_classes, device=positions.device) == positions[..., None]
    return np.arange(n_classes) == np.asarray(positions)[..., None]


def class_sum(values: Numbers) -> Numbers:
    """Add up the last axis."""
    return _reduce(np.add, values) if _is_narrow(values) else values.sum(-1)


def class_max(values: Numbers) -> Numbers:
    """Return the greatest along the last axis."""
    if _is_narrow(values):
        return _reduce(np.maximum, values)
    return namespace(values).amax(values, -1)


def _is_narrow(values: Numbers) -> bool:
    return isinstance(values, np.ndarray) and 1 < values.shape[-1] <= _FEW_CLASSES


def _reduce(function: np.ufunc, values: Numbers) -> Numbers:
    return reduce(function, (values[..., k] for k in range(values.shape[-1])))


class Members(NamedTuple):
    """The predictions of an ensemble's members, such as posterior samples or trees."""

    #: (members, rows, outputs): means or log-probabilities.
    raw: Numbers
    #: (members, rows): the noise that each member of a regressor predicts.
    variances: Numbers = 0.0
    #: (members,), adding up to 1. None weighs all alike.
    weights: Numbers | None = None

    def average(self, values: Numbers) -> Numbers:
        """Average over the members, which are the first axis."""
        if self.weights is None:
            return values.mean(0)
        return namespace(values).tensordot(self.weights, values, 1)


class Measure(ABC):
    """One number for how unsure a prediction is."""

    #: The aleatoric and the epistemic part add up to the total at this power.
    power: ClassVar[int]

    @abstractmethod
    def pool(self, members: Members) -> Numbers:
        """Return the raw prediction of the whole ensemble."""

    @abstractmethod
    def per_member(self, members: Members) -> dict[str, Numbers]:
        """Return each member's contribution to each kind, at the additive `power`."""

    def split(self, members: Members) -> dict[str, Numbers]:
        """Return the ensemble's total, aleatoric and epistemic uncertainty."""
        parts = self.per_member(members)
        return {kind: self._root(members.average(parts[kind])) for kind in parts}

    def add(self, part: Array, other: Array) -> Array:
        """Return the total of two parts."""
        return (part**self.power + other**self.power) ** (1 / self.power)

    def subtract(self, total: Array, part: Array) -> Array:
        """Return the other part of a total."""
        return (total**self.power - part**self.power).clip(min=0) ** (1 / self.power)

    def _root(self, additive: Numbers) -> Numbers:
        return additive.clip(min=0)


@dataclass(frozen=True)
class StandardDeviation(Measure):
    """A regressor's measure, which splits by the law of total variance."""

    power = 2

    def pool(self, members: Members) -> Numbers:
        return members.average(members.raw)

    def per_member(self, members: Members) -> dict[str, Numbers]:
        deviations = (members.raw - self.pool(members))[..., 0] ** 2
        noise = namespace(deviations).zeros_like(deviations) + members.variances
        return {
            "total": noise + deviations,
            "aleatoric": noise,
            "epistemic": deviations,
        }

    def _root(self, additive: Numbers) -> Numbers:
        # The root has no gradient at zero, where the members agree exactly.
        xp = namespace(additive)
        return xp.sqrt(additive.clip(min=xp.finfo(additive.dtype).tiny))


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
    def losses(self, log_proba: Numbers) -> Numbers:
        """Return the loss if each class proves true, which is also the slope."""

    @abstractmethod
    def maximum(self, n_classes: int) -> float:
        """Return the measure of the least certain probabilities."""

    def value(self, log_proba: Numbers) -> Numbers:
        """Measure log-probabilities, whose classes are the last axis."""
        return class_sum(namespace(log_proba).exp(log_proba) * self.losses(log_proba))

    def pool(self, members: Members) -> Numbers:
        raw, xp = members.raw, namespace(members.raw)
        if members.weights is None and isinstance(raw, Tensor):
            # A network's probabilities may underflow, and their slopes with them.
            return (raw.logsumexp(0) - math.log(len(raw))).clip(max=0)
        with np.errstate(divide="ignore"):
            return xp.log(members.average(xp.exp(raw))).clip(max=0)

    def per_member(self, members: Members) -> dict[str, Numbers]:
        proba = namespace(members.raw).exp(members.raw)
        total = class_sum(proba * self.losses(self.pool(members)))
        own = class_sum(proba * self.losses(members.raw))
        return {"total": total, "aleatoric": own, "epistemic": total - own}


@dataclass(frozen=True)
class Entropy(ConcaveMeasure):
    """The expected log loss, in nats. Its epistemic part is the mutual information."""

    name = "entropy"

    def losses(self, log_proba: Numbers) -> Numbers:
        # Finite, so that a class of probability 0 adds nothing.
        return -log_proba.clip(min=namespace(log_proba).finfo(log_proba.dtype).min)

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

    def losses(self, log_proba: Numbers) -> Numbers:
        costs = like(log_proba, self.costs)
        return costs.T[(namespace(log_proba).exp(log_proba) @ costs).argmin(-1)]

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
