"""Turn rows with missing cells (*gaps*) into a network's inputs.

A Gaussian copula, over the one-hot categories and the numbers' normal scores, gives the
distribution of a row's missing cells given its known ones. In training, a missing cell
gets its conditional centre and a missing indicator (a *flag*), so that incomplete rows
do not blur what is learnt about complete ones.

In prediction, a column that was often missing in training is treated likewise, since
the network has *learnt* its flag. For any other column, the prediction is averaged over
fixed draws from the conditional, with no flag. Complete rows are untouched either way.
"""

from collections.abc import Iterator
from typing import Self

import numpy as np
import torch
from scipy.special import ndtr, ndtri
from torch import Tensor

from .._table import Layout, Schema
from .._training import chunk_rows
from .._typing import Array, State

N_DRAWS = 16
_MIN_MISSING_TO_LEARN = 50
_MAX_ROWS_FOR_EM = 5000
# EM stops once no covariance of the standardised entries moves by more.
_MAX_EM_ROUNDS, _EM_TOLERANCE = 8, 0.01
# One-hot and duplicated columns make the covariance singular.
_MIN_RIDGE = 1e-3
# Beyond this a matrix of all pairs is too large, and the entries count as independent.
_MAX_RELATED_ENTRIES = 4096

_N_KNOTS = 65


class Gaps:
    """Turns encoded rows, with NaN for missing cells, into a network's inputs."""

    def __init__(self, state: State, layout: Layout) -> None:
        def tensor(name: str) -> Tensor:
            return torch.tensor(state[name], device=layout.owners.device)

        self.layout, self._state = layout, state
        self.normal_scores = NormalScores(state["normal_scores"], layout.owners.device)
        #: The precision is empty if the entries count as independent.
        self.mean, self.precision = tensor("mean"), tensor("precision")
        #: (entries, draws): standard normal draws for a row's first gap, second, ...
        self.scores = tensor("scores")
        #: One entry of each column that has a flag.
        self.flagged = tensor("flagged")
        #: The mask of entries that were missing often enough to learn their flag.
        self.learnt = tensor("learnt")

    @classmethod
    def fit(cls, rows: Tensor, schema: Schema, rng: np.random.Generator) -> Self:
        """Estimate the Gaussian by expectation-maximisation."""
        n_missing = rows.isnan().sum(0).cpu().numpy()
        first_entries = np.unique(schema.owners, return_index=True)[1]
        are_related = len(n_missing) <= _MAX_RELATED_ENTRIES
        state = {
            "normal_scores": fit_normal_scores(rows.cpu().numpy(), schema.measurements),
            "mean": np.zeros(len(n_missing)),
            "precision": np.eye(len(n_missing) * are_related),
            "scores": _balanced_scores(len(n_missing), rng),
            "flagged": first_entries[n_missing[first_entries] > 0],
            "learnt": n_missing >= _MIN_MISSING_TO_LEARN,
        }
        gaps = cls(state, Layout(schema, rows.device, rows.dtype))
        chosen = rng.permutation(len(rows))[:_MAX_ROWS_FOR_EM]
        rows = gaps.normal_scores.forward(rows)
        gaps.mean = rows.nanmean(0)
        rows = rows[torch.tensor(chosen, device=rows.device)]
        covariance = gaps.precision
        for _ in range(are_related * (_MAX_EM_ROUNDS if n_missing.any() else 1)):
            last, covariance = covariance, gaps._em_step(rows)
            if (covariance - last).abs().max() < _EM_TOLERANCE:
                break
        return gaps

    def to_state(self) -> State:
        """Return the arrays that the constructor takes."""
        fitted = {"mean": self.mean, "precision": self.precision}
        return self._state | {k: tensor.cpu().numpy() for k, tensor in fitted.items()}

    def training_inputs(self, rows: Tensor) -> Tensor:
        """Fill each missing cell with its conditional centre, and append the flags."""
        missing, rows = rows.isnan(), rows.clone()
        if (at := missing.any(1)).any():
            chunks = self._conditioned_chunks(self.normal_scores.forward(rows[at]))
            centres = [self.normal_scores.inverse(chunk) for chunk, _ in chunks]
            rows[at] = rows[at].where(~missing[at], torch.cat(centres))
        return torch.cat([rows, missing[:, self.flagged]], dim=1)

    def needs_draws(self, rows: Tensor) -> Tensor:
        """Mark the rows that lack a cell whose flag the network has not learnt."""
        return (rows.isnan() & ~self.learnt).any(1)

    def prediction_inputs(self, rows: Tensor, max_missing: int, draws: bool) -> Tensor:
        """Return inputs of shape (draws, n, inputs), or (1, n, inputs) without draws.

        ``max_missing`` is given, not counted, so that a GPU need not be waited for.
        """
        missing, filled = rows.isnan(), rows[None]
        if max_missing:
            scores = self.normal_scores.forward(rows)
            centres, deviations = self._condition(scores, max_missing)
            filled = filled.where(~missing, self.normal_scores.inverse(centres))
            if draws:
                drawn = self.normal_scores.inverse(centres + deviations)
                filled = self.layout.confine(drawn).where(
                    missing & ~self.learnt, filled
                )
        flags = (missing & self.learnt).index_select(1, self.flagged)
        return torch.cat([filled, flags.expand(len(filled), -1, -1)], dim=2)

    def elements_per_row(self, max_missing: int) -> int:
        """Return the size, per row, of the largest tensor that conditioning makes."""
        block = min(max_missing**2, self.precision.numel())
        return max(block, self.layout.width * (N_DRAWS if max_missing else 1))

    def _conditioned_chunks(self, rows: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        size = chunk_rows(self.elements_per_row(_count_max_missing(rows)), rows.device)
        for chunk in rows.split(size):
            yield self._condition(chunk, _count_max_missing(chunk))

    def _condition(self, rows: Tensor, max_missing: int) -> tuple[Tensor, Tensor]:
        """Return the rows with conditional means, and draws of deviations from them."""
        missing = rows.isnan()
        if not max_missing:
            return rows, rows.new_zeros(1, *rows.shape)
        if not len(self.precision):
            return rows.where(~missing, self.mean), self.scores.T[:, None] * missing
        # Gather each row's missing entries at the front, padded with independent ones.
        order = missing.byte().argsort(dim=1, descending=True, stable=True)
        slots = order[:, :max_missing]
        is_real = missing.gather(1, slots).unsqueeze(2)
        block = self.precision[slots[:, :, None], slots[:, None, :]]
        identity = torch.eye(max_missing, dtype=rows.dtype, device=rows.device)
        factor = torch.linalg.cholesky_ex(block.where(is_real & is_real.mT, identity)).L

        known = rows.where(~missing, self.mean)
        information = (
            ((self.mean - known) @ self.precision).gather(1, slots).unsqueeze(2)
        )
        whitened = torch.linalg.solve_triangular(
            factor, information * is_real, upper=False
        )
        shift = torch.linalg.solve_triangular(factor.mT, whitened, upper=True)
        spread = torch.linalg.solve_triangular(
            factor.mT, self.scores[:max_missing] * is_real, upper=True
        )
        deviations = rows.new_zeros(N_DRAWS, *rows.shape).scatter(
            2, slots.expand(N_DRAWS, -1, -1), spread.permute(2, 0, 1)
        )
        return known.scatter_add(1, slots, shift.squeeze(2)), deviations

    def _em_step(self, rows: Tensor) -> Tensor:
        """Take one round of expectation-maximisation, and return the covariance."""
        n_rows, width = rows.shape
        complete, gappy = rows[~rows.isnan().any(1)], rows[rows.isnan().any(1)]
        total, scatter = complete.sum(0), complete.T @ complete
        for filled, deviations in self._conditioned_chunks(gappy) if len(gappy) else ():
            spread = deviations.flatten(0, 1)
            total += filled.sum(0)
            scatter += filled.T @ filled + spread.T @ spread / N_DRAWS
        self.mean = total / n_rows
        covariance = scatter / n_rows - self.mean.outer(self.mean)
        # With few rows per column, the others would seem to fix each one exactly.
        shrinkage = width / (width + n_rows)
        variances = covariance.diagonal() * shrinkage + _MIN_RIDGE
        covariance = covariance * (1 - shrinkage) + variances.diag()
        self.precision = torch.cholesky_inverse(torch.linalg.cholesky(covariance))
        return covariance


def _count_max_missing(rows: Tensor) -> int:
    """Return the largest number of missing entries in any row."""
    return int(rows.isnan().sum(1).max())


def _balanced_scores(n_entries: int, rng: np.random.Generator) -> Array:
    """Make rows of normal-looking scores with mean 0 and variance 1 exactly.

    Within blocks of ``N_DRAWS - 1`` they are also exactly uncorrelated, so a few
    draws carry the conditional covariance without sampling error.
    """
    quantiles = ndtri((np.arange(N_DRAWS) + 0.5) / N_DRAWS)
    blocks = []
    for _ in range(0, n_entries, N_DRAWS - 1):
        shuffles = [rng.permutation(quantiles) for _ in range(N_DRAWS - 1)]
        basis = np.linalg.qr(np.column_stack([np.ones(N_DRAWS), *shuffles])).Q
        blocks.append(basis.T[1:] * N_DRAWS**0.5)
    return np.concatenate(blocks)[:n_entries]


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
