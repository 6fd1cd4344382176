"""A small smooth network that imitates a model, so that a search has slopes.

It also ignores much of the trees' own noise, so the drops that it finds are more often
real than those that a search of the model itself would find.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from .._task import ConcaveMeasure, Task
from .._typing import State
from ..bnn import Features, StackedMLP
from ._interface import Loss, Outputs, WithSlopes


class Surrogate:
    """Maps encoded rows to each of the state's ``kinds``, and then to raw predictions.

    It learns an uncertainty as ``log(uncertainty + floor)``, standardised.
    """

    def __init__(self, state: State, task: Task, device: torch.device) -> None:
        weights, self.gappy, scaling = (
            torch.tensor(state[name], device=device)
            for name in ("weights", "gappy", "scaling")
        )
        self.task, self.kinds = task, state["kinds"]
        self.network = StackedMLP(state["widths"], weights.double())
        self.features = Features(state["features"], device).blurred()
        self.floor, self.centre, self.scale = scaling
        #: Whether the model's total is the measure of its probabilities. It is then
        #: computed from the surrogate's, which keeps any kink in its place.
        self.total_from_proba: bool = state["total_from_proba"]

    def inputs(self, rows: Tensor) -> Tensor:
        """Return what the network reads: the features, and which cells are missing."""
        gaps = rows[:, self.gappy].isnan()
        return torch.column_stack([self.features(rows.nan_to_num()), gaps])

    def predict(self, rows: Tensor, kind: str) -> Outputs:
        """Return one kind of uncertainty, and the raw predictions."""
        outputs, measure = self.network(self.inputs(rows))[0], self.task.measure
        raw, k = outputs[:, len(self.kinds) :], self.kinds.index(kind)
        if isinstance(measure, ConcaveMeasure):
            raw = raw.log_softmax(1)
            if kind == "total" and self.total_from_proba:
                return Outputs(measure.value(raw) / self.task.unit, raw)
        logarithm = self.centre[k] + self.scale[k] * outputs[:, k]
        return Outputs((logarithm.exp() - self.floor[k]).relu(), raw)


@dataclass(frozen=True)
class SurrogateFunction:
    """One kind of uncertainty, as the surrogate predicts it."""

    surrogate: Surrogate
    kind: str

    def __call__(self, rows: Tensor, row_ids: Tensor) -> Outputs:
        return self.surrogate.predict(rows, self.kind)

    def with_slopes(self, rows: Tensor, row_ids: Tensor, loss: Loss) -> WithSlopes:
        def evaluate(rows: Tensor) -> tuple[Outputs, Tensor]:
            outputs = self(rows := rows.detach().requires_grad_(), row_ids)
            (gradient,) = torch.autograd.grad(loss(outputs, row_ids).sum(), rows)
            return Outputs(outputs.uncertainty.detach(), outputs.raw.detach()), gradient

        return evaluate

    def coarse(self) -> Self:
        return self

    def independent(self) -> Self:
        return self
