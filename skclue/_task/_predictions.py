"""A model's predictions for some rows, with their uncertainty."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._typing import Array, State
from .._uncertainty import KINDS, Uncertainty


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
        return self.combine(lambda array: array[rows], self)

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
