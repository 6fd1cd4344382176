"""All that differs between regression and classification."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from .._table import Target
from .._typing import Array
from .._uncertainty import Uncertainty
from ._measures import Measure, Members
from ._predictions import Predictions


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
    def scores(self, raw: Tensor, decisions: Tensor | None = None) -> Tensor:
        """Return what decisions rest on; any given ``decisions`` come out on top."""

    @abstractmethod
    def drift(self, before: Tensor, after: Tensor) -> Tensor:
        """Return how far a prediction has moved, given its `scores`."""

    @abstractmethod
    def margin(self, raw: Tensor) -> Tensor:
        """Return one number per row whose slopes tell what moves the prediction."""

    @abstractmethod
    def value_of_information(self, draws: Predictions, shifts: Array) -> Array:
        """Return the expected fall in uncertainty once a missing cell is known.

        ``draws`` has a (rows, draws) array of each row's completions. ``shifts`` is
        (rows, draws, outputs): by how much that cell's value moves the mean output.
        """

    def proba(self, predictions: Predictions) -> Array | None:
        """Return the class probabilities, if there are any."""
        return None

    def split(self, members: Members) -> dict[str, Tensor]:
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

    def disagreement(self, outputs: Array, weights: Array | None = None) -> Array:
        """Return the epistemic uncertainty of members' outputs, on the first axis."""
        members = Members(as_tensor(self.to_raw(outputs)), weights=_shares(weights))
        return self.unit * self.split(members)["epistemic"].numpy()

    def per_member(
        self, outputs: Array, noise: Array, kind: str, weights: Array | None = None
    ) -> Array:
        """Return (rows, members) contributions; a regressor's share their ``noise``."""
        members = Members(
            as_tensor(self.to_raw(outputs)),
            as_tensor(noise / self.unit) ** 2,
            _shares(weights),
        )
        return self.measure.per_member(members)[kind].numpy().T


def _shares(weights: Array | None) -> Tensor | None:
    return None if weights is None else as_tensor(weights / weights.sum())


def as_tensor(array: Array) -> Tensor:
    """Copy an array to a tensor of doubles on the CPU."""
    return torch.from_numpy(np.array(array, dtype=float))
