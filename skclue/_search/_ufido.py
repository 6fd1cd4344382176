"""U-FIDO's search: equation 5.2 of Antorán (2019).

It minimises, over each cell's probability of being in a random mask b::

    E[ H(row with the cells of b filled in) + lambda_0 / n_columns * |b|_1 ]

The masks that are tried are binary, and their gradient is the Gumbel-softmax's.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from ._gradient import Generator, Objective, SearchBatch, Trace

_TEMPERATURE = 0.5


@dataclass(frozen=True)
class MaskSearch:
    """Replaces some free cells of a row by their expectation given the rest."""

    point_name: ClassVar[str] = "mask"

    generator: Generator
    lambda_0: float
    step_size: float
    #: (steps, draws, columns): logistic noise, the difference of two Gumbel draws.
    noise: Tensor

    @property
    def n_draws(self) -> int:
        return self.noise.shape[1]

    def run(
        self, objective: Objective, batch: SearchBatch
    ) -> tuple[Tensor, Callable[[], Trace]]:
        layout, rows, positions = self.generator.layout, batch.rows, batch.positions
        price = self.lambda_0 / layout.n_columns
        free_columns = layout.sum_by_column(batch.free.to(rows.dtype)) > 0

        start = objective.evaluate(rows, positions)
        steps = [(torch.zeros_like(free_columns), start.cost, start.uncertainty)]
        slope_at = objective.with_slopes(
            rows.repeat(self.n_draws, 1), positions.repeat(self.n_draws)
        )
        log_odds = rows.new_zeros(free_columns.shape)
        optimiser = torch.optim.Adam([log_odds], self.step_size)
        usual_change = torch.zeros_like(rows)
        for noise in self.noise:
            soft = ((log_odds + noise[:, None]) / _TEMPERATURE).sigmoid()
            masks = (soft > 0.5) & free_columns
            candidates = self._replace(rows, masks)
            evaluation, slope = slope_at(candidates.flatten(0, 1))
            cost, uncertainty, slope = (
                t.unflatten(0, masks.shape[:2])
                for t in (evaluation.cost, evaluation.uncertainty, slope)
            )
            loss = cost + price * masks.to(rows.dtype).sum(-1)
            best = loss.argmin(0), torch.arange(len(rows), device=rows.device)
            steps.append((masks[best], loss[best], uncertainty[best]))

            # A draw that kept a cell does not know what would have replaced it, so
            # it borrows that from the latest draws that did not.
            change, hidden = (candidates - rows).nan_to_num(), masks[..., layout.owners]
            count = hidden.sum(0)
            usual_change = (change.sum(0) / count).where(count > 0, usual_change)
            effect = (
                layout.sum_by_column(slope * change.where(hidden, usual_change)) + price
            )
            log_odds.grad = (effect * soft * (1 - soft) / _TEMPERATURE).mean(0)
            optimiser.step()

        trace = Trace(*map(torch.stack, zip(*steps, strict=True)))
        return self._replace(rows, trace.best_points()), lambda: trace

    def _replace(self, rows: Tensor, masks: Tensor) -> Tensor:
        """Return valid rows with the masked columns filled in; masks may be stacked."""
        layout = self.generator.layout
        hidden = masks[..., layout.owners]
        shown = rows.where(~hidden, torch.nan)
        expected = self.generator.fill_in(shown.flatten(0, -2)).view_as(shown)
        return layout.nearest_valid(expected).where(hidden, rows)
