"""The cost that a gradient search lowers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from ..._models import UncertaintyFunction
from .._goal import Evaluation, Goal


@dataclass(frozen=True)
class Objective:
    """The cost to be lowered, as a function of a candidate."""

    function: UncertaintyFunction
    goal: Goal

    def evaluate(self, rows: Tensor, row_ids: Tensor) -> Evaluation:
        """Judge candidates for the rows being explained, those at ``row_ids``."""
        return self.goal.evaluate(self.function(rows, row_ids), row_ids)

    def with_slopes(
        self, rows: Tensor, row_ids: Tensor
    ) -> Callable[[Tensor], tuple[Evaluation, Tensor]]:
        """Prepare to `evaluate`, with the cost's gradient, rows with these gaps."""
        slopes_at = self.function.with_slopes(
            rows, row_ids, lambda outputs, ids: self.goal.evaluate(outputs, ids).cost
        )

        def evaluate(rows: Tensor) -> tuple[Evaluation, Tensor]:
            outputs, gradient = slopes_at(rows)
            return self.goal.evaluate(outputs, row_ids), gradient

        return evaluate

    def coarse(self) -> Self:
        """Return a cheaper and smoother approximation."""
        return replace(self, function=self.function.coarse())
