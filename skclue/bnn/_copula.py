"""Map each number to its normal score and back, so that any column looks Gaussian."""

import numpy as np
import torch
from scipy.special import ndtr, ndtri
from torch import Tensor

from .._typing import Array, State

_N_KNOTS = 65


class NormalScores:
    """Piecewise linear maps of some entries of encoded rows. NaN stays NaN."""

    def __init__(self, state: State, device: torch.device) -> None:
        self.entries, self.grid, self.quantiles, self.scores = (
            torch.tensor(state[name], device=device)
            for name in ("entries", "grid", "quantiles", "scores")
        )

    def forward(self, rows: Tensor) -> Tensor:
        """Replace the numbers by their scores."""
        return self._interpolate(rows, self.quantiles, self.scores)

    def inverse(self, rows: Tensor) -> Tensor:
        """Replace scores by numbers; normal scores give the column's distribution."""
        return self._interpolate(rows, self.grid, self.quantiles)

    def _interpolate(self, rows: Tensor, knots: Tensor, heights: Tensor) -> Tensor:
        if not len(self.entries):
            return rows
        cells = rows[..., self.entries]
        x = cells.nan_to_num().flatten(0, -2).T.contiguous()
        right = torch.searchsorted(knots, x.detach()).clamp(1, knots.shape[1] - 1)
        start = knots.gather(1, right - 1)
        length = knots.gather(1, right) - start
        share = ((x - start) / length.where(length > 0, 1)).clamp(0, 1)
        y = heights.gather(1, right - 1).lerp(heights.gather(1, right), share)
        mapped = y.T.reshape(cells.shape).where(~cells.isnan(), torch.nan)
        return rows.index_copy(-1, self.entries, mapped)


def fit_normal_scores(rows: Array, entries: Array) -> State:
    """Return the state of the `NormalScores` of these entries."""
    grid, quantiles, scores = np.empty((3, len(entries), _N_KNOTS))
    for k, column in enumerate(rows.T[entries]):
        known = np.sort(column[~np.isnan(column)])
        grid[k] = np.linspace(1, -1, _N_KNOTS) * ndtri(0.5 / len(known))
        quantiles[k] = np.quantile(known, ndtr(grid[k]), method="inverted_cdf")
        # Ties share one score, which narrows the scores' spread.
        all_scores = _mid_rank_scores(known, known)
        scores[k] = (
            _mid_rank_scores(known, quantiles[k]) - all_scores.mean()
        ) / all_scores.std()
    return {"entries": entries, "grid": grid, "quantiles": quantiles, "scores": scores}


def _mid_rank_scores(ordered: Array, values: Array) -> Array:
    ranks = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
    return ndtri(ranks / (2 * len(ordered)))
