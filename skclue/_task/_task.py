"""A model's predictions, and all that differs between regression and classification."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor

from .._table import Target
from .._typing import Array, State
from .._uncertainty import KINDS, Uncertainty
from ._measures import Measure, Members, Numbers, StandardDeviation


@dataclass(frozen=True)
class Predictions:
    """Every field has the rows on its first axis, and is in the user's units."""

    #: The means, or the class probabilities.
    output: Array
    #: The means, or the labels.
    prediction: Array
    uncertainty: Uncertainty
    #: (rows, members): each one's contribution to the kind that was asked for. It has
    #: no columns if none was, or if the model has no members.
    per_member: Array

    @classmethod
    def combine(cls, function: Callable[..., Array], *others: "Predictions") -> Self:
        """Apply a function to each array, or to the matching arrays of several."""
        states = [other.to_state() for other in others]
        return cls.from_state({k: function(*(s[k] for s in states)) for k in states[0]})

    @classmethod
    def concatenate(cls, parts: "list[Predictions]") -> Self:
        """Join the predictions for several sets of rows."""
        return cls.combine(lambda *arrays: np.concatenate(arrays), *parts)

    def __getitem__(self, rows: Array) -> Self:
        uncertainty = Uncertainty(*(getattr(self.uncertainty, k)[rows] for k in KINDS))
        return type(self)(
            self.output[rows], self.prediction[rows], uncertainty, self.per_member[rows]
        )

    @property
    def output_matrix(self) -> Array:
        """The output as (rows, outputs), so with one column for a regressor."""
        return np.column_stack([self.output])

    def to_state(self) -> State:
        """Return all the arrays, by name."""
        return {
            "output": self.output,
            "prediction": self.prediction,
            "per_member": self.per_member,
            **vars(self.uncertainty),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Undo `to_state`."""
        uncertainty = Uncertainty(**{kind: state[kind] for kind in KINDS})
        return cls(
            state["output"], state["prediction"], uncertainty, state["per_member"]
        )


class Task(ABC):
    """How a model's outputs are read, decided on, compared and scored."""

    #: As the explainers' ``task`` parameter spells it.
    name: ClassVar[str]
    measure: Measure
    #: The labels; None for regression.
    classes: Array | None
    #: Searches count uncertainty in multiples of this, so that no scale matters.
    unit: float

    @property
    @abstractmethod
    def loss_name(self) -> str:
        """What `losses` counts."""

    @abstractmethod
    def to_raw(self, output: Array) -> Array:
        """Turn outputs, which may be stacked, into raw predictions."""

    @abstractmethod
    def from_raw(self, raw: Array) -> Array:
        """Undo `to_raw`."""

    @abstractmethod
    def predict(self, output: Array) -> Array:
        """Return the means, or the labels that the probabilities lead to."""

    @abstractmethod
    def typical(self, prediction: Array) -> Any:
        """Return the mean of some predictions, or the commonest label."""

    @abstractmethod
    def to_decisions(self, prediction: Array) -> Array:
        """Return the means, or each label's position among the classes."""

    @abstractmethod
    def read_truth(self, target: Target) -> Array:
        """Return true targets in the form of decisions; NaN for an unknown class."""

    @abstractmethod
    def losses(self, truth: Array, decisions: Array) -> Array:
        """Return each decision's loss. The mean is an error at the measure's power."""

    @abstractmethod
    def disagreement(self, outputs: Array, weights: Array | None = None) -> Array:
        """Return the epistemic uncertainty of members' outputs, on the first axis."""

    @abstractmethod
    def scores(self, raw: Numbers, decisions: Numbers = None) -> Numbers:
        """Return what decisions rest on; any given ``decisions`` come out on top."""

    @abstractmethod
    def drift(self, before: Numbers, after: Numbers) -> Numbers:
        """Return how far a prediction has moved, given its `scores`."""

    @abstractmethod
    def margin(self, raw: Tensor) -> Tensor:
        """Return one number per row whose slopes tell what moves the prediction."""

    @abstractmethod
    def value_of_information(
        self, draws: Predictions, shifts: Array, now: Predictions
    ) -> Array:
        """Return the expected fall in uncertainty once a missing cell is known.

        ``draws`` has a (rows, draws) array of each row's completions. ``shifts`` is
        (rows, draws, outputs): by how much that cell's value moves the mean output.
        ``now`` is like ``draws``, and pools to what the model says of the row as it is.
        The two differ where a gap is telling. The cell's evidence is then added to
        ``now`` by Bayes' rule, so it cannot remove more than the row's uncertainty.
        """

    def proba(self, predictions: Predictions) -> Array | None:
        """Return the class probabilities, if there are any."""
        return None

    def split(self, members: Members) -> dict[str, Numbers]:
        """Return `Measure.split`, in multiples of the `unit`."""
        return self.measure.split(members)

    def predictions(
        self, raw: Array, per_member: Array | None = None, **split: Array
    ) -> Predictions:
        """Put raw predictions and their `split` into the user's units."""
        output = self.from_raw(raw)
        return Predictions(
            output,
            self.predict(output),
            Uncertainty(**{kind: self.unit * part for kind, part in split.items()}),
            np.empty((len(raw), 0)) if per_member is None else per_member,
        )

    def per_member(
        self, outputs: Array, noise: Array, kind: str, weights: Array | None = None
    ) -> Array:
        """Return (rows, members) contributions; a regressor's share their ``noise``."""
        raw = self.to_raw(np.asarray(outputs, float))
        members = Members(raw, (noise / self.unit) ** 2, shares(weights))
        return self.measure.per_member(members)[kind].T


def shares(weights: Array | None) -> Array | None:
    """Scale the weights of some members, if they have any, to add up to 1."""
    return None if weights is None else weights / weights.sum()


@dataclass(frozen=True)
class Regression(Task):
    """A raw prediction is ``(mean - centre) / unit``."""

    centre: float = 0.0
    unit: float = 1.0

    name = "regression"
    measure = StandardDeviation()
    classes = None
    loss_name = "squared error"

    def to_raw(self, output: Array) -> Array:
        return (output[..., None] - self.centre) / self.unit

    def from_raw(self, raw: Array) -> Array:
        return raw[..., 0] * self.unit + self.centre

    def predict(self, output: Array) -> Array:
        return output

    def typical(self, prediction: Array) -> float:
        return float(prediction.mean())

    def to_decisions(self, prediction: Array) -> Array:
        return prediction

    def read_truth(self, target: Target) -> Array:
        return target.numbers()

    def losses(self, truth: Array, decisions: Array) -> Array:
        return (decisions - truth) ** 2

    def disagreement(self, outputs: Array, weights: Array | None = None) -> Array:
        members = Members(outputs, weights=shares(weights))
        return np.sqrt(members.average((outputs - members.average(outputs)) ** 2))

    def scores(self, raw: Numbers, decisions: Numbers = None) -> Numbers:
        return raw

    def drift(self, before: Numbers, after: Numbers) -> Numbers:
        return abs(after - before)[..., 0]

    def margin(self, raw: Tensor) -> Tensor:
        return raw[..., 0]

    def value_of_information(
        self, draws: Predictions, shifts: Array, now: Predictions
    ) -> Array:
        usual, own = (
            np.mean(each.uncertainty.total**2, axis=1) + each.output.var(axis=1)
            for each in (draws, now)
        )
        explained = np.minimum(shifts.var(axis=(1, 2)), usual)
        # Precisions add up, and the cell's is 1 / (usual - explained) - 1 / usual.
        kept, gained = usual * (usual - explained), own * explained
        left = np.divide(kept, kept + gained, out=np.ones_like(own), where=gained > 0)
        return np.sqrt(own) * (1 - np.sqrt(left))
