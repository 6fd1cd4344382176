"""A small smooth network that imitates a model, so that a search has slopes.

It also ignores much of the trees' own noise, so the drops that it finds are more often
real than those that a search of the model itself would find.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import torch
from torch import Tensor

from .._typing import State
from .._uncertainty import KINDS
from ..bnn import Features, StackedMLP
from ._interface import FiguresAndSlopes, Measure, Reading


class Surrogate:
    """Maps encoded rows to a level for each kind of uncertainty, then a location.

    A level is ``log(uncertainty + floor)``, standardised.
    """

    def __init__(self, state: State, device: torch.device) -> None:
        weights, self.gappy, scaling = (
            torch.tensor(state[name], device=device)
            for name in ("weights", "gappy", "scaling")
        )
        self.network = StackedMLP(state["widths"], weights.double())
        self.features = Features(state["features"], device).blurred()
        self.floor, self.centre, self.scale = scaling
        self.total_is_entropy: bool = state["total_is_entropy"]

    def inputs(self, rows: Tensor) -> Tensor:
        """Return what the network reads: the features, and which cells are missing."""
        gaps = rows[:, self.gappy].isnan()
        return torch.column_stack([self.features(rows.nan_to_num()), gaps])

    def predict(self, rows: Tensor, kind: str) -> tuple[Tensor, Tensor]:
        """Return one kind of uncertainty, and the locations."""
        outputs, k = self.network(self.inputs(rows))[0], KINDS.index(kind)
        locations = outputs[:, len(KINDS) :]
        if locations.shape[1] > 1:
            locations = locations.log_softmax(1)
        if kind == "total" and self.total_is_entropy:
            return -(locations.exp() * locations).sum(1), locations
        level = self.centre[k] + self.scale[k] * outputs[:, k]
        return (level.exp() - self.floor[k]).relu(), locations


@dataclass(frozen=True)
class SurrogateFunction:
    """One kind of uncertainty, as the surrogate has it."""

    surrogate: Surrogate
    kind: str

    def read(self, rows: Tensor, origins: Tensor, *, poll: bool = False) -> Reading:
        return Reading(*self.surrogate.predict(rows, self.kind), rows[:, :0])

    def with_slopes(
        self, rows: Tensor, origins: Tensor, measure: Measure
    ) -> FiguresAndSlopes:
        return partial(self._slopes, origins=origins, measure=measure)

    def coarse(self) -> Self:
        return self

    def independent(self) -> Self:
        return self

    def _slopes(
        self, rows: Tensor, origins: Tensor, measure: Measure
    ) -> tuple[Tensor, Tensor]:
        rows = rows.detach().requires_grad_()
        figures = measure(*self.surrogate.predict(rows, self.kind), origins)
        return figures.detach(), torch.autograd.grad(figures[:, 0].sum(), rows)[0]
