"""Which unlabelled rows would teach the model most.

The model's error is taken for a Gaussian process over the rows. Its size at a row is
the model's epistemic uncertainty, and rows that are alike in the columns that matter
share it.
"""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from sklearn.metrics import euclidean_distances

from .._models import differentiable, distil
from .._parameters import check_count
from .._table import quietly
from .._task import Classification, Entropy
from .._training import gradients_enabled, progress_bar, threads_for
from .._typing import Array, State, TableLike
from ._inspected import Inspected, Rows

_CANDIDATES_PER_ROUND, _PICKS_PER_ROUND = 4000, 1000
_N_SLOPES = 256
# No row counts for more than this quantile of them does, or outliers would win.
_CEILING = 0.95
# A model of few labels may have overlooked a column, so each keeps some weight.
_LEAST_RELEVANCE = 0.1
# Of a label's true noise, of 1. Less makes the batch more varied.
_NOISE = 0.1


def select_for_labelling(explainer: Any, X: TableLike, n: int) -> Array:
    """Choose a batch of rows whose labels would teach the model most.

    A good row is one that the model knows little about, that resembles many others, and
    that is unlike those chosen before it. Copies of other rows come last.

    Parameters
    ----------
    explainer : explainer, wrapper or model
        A fitted explainer, whose ``n_jobs``, ``device`` and ``verbose`` apply, an
        `UncertaintyClassifier` or `UncertaintyRegressor`, or a fitted model.
        Where the epistemic uncertainty is not known, the total stands in for it.
    X : array or DataFrame of shape (n_samples, n_features)
        The unlabelled rows. They also stand for the rows that the model will meet.
    n : int
        How many to choose.

    Returns
    -------
    ndarray of shape (n,)
        Positions in ``X``, the most useful first.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skclue import CLUEExplainer, inspection
    >>> X, y = load_iris(return_X_y=True)
    >>> explainer = CLUEExplainer(LogisticRegression(), random_state=0)
    >>> chosen = inspection.select_for_labelling(explainer.fit(X[::10], y[::10]), X, 8)
    >>> sorted(set(y[chosen].tolist()))
    [0, 1, 2]
    """
    inspected = Inspected.of(explainer, X)
    (rows,), surrogate = inspected.rows(X), inspected.parts.surrogate
    if check_count("n", n) > len(rows):
        raise ValueError(
            f"n is {n:,}, but X has only {len(rows):,} rows. Ask for fewer."
        )
    cells = np.nan_to_num(rows.values[:, rows.is_read], nan=np.inf)
    _, firsts, counts = np.unique(cells, axis=0, return_index=True, return_counts=True)
    copies = np.setdiff1d(np.arange(len(rows)), firsts)
    with threads_for(), gradients_enabled():
        chosen = _choose(rows.take(firsts), counts, min(n, len(firsts)), surrogate)
    return np.append(firsts[chosen], copies)[:n]


def _choose(rows: Rows, counts: Array, n: int, surrogate: State | None) -> Array:
    """Choose among distinct rows, each of which stands for so many."""
    variances, row_weights = _variances_and_weights(rows)
    n_rounds = math.ceil(n / _PICKS_PER_ROUND)
    candidates, corrections = shortlist(
        counts * variances, n_rounds * _CANDIDATES_PER_ROUND
    )
    weights = (counts * row_weights)[candidates] * corrections
    surrogate = surrogate or _surrogate_around(rows)
    relevance = _relevance(rows.take(candidates[:_N_SLOPES]), surrogate)
    noise, chosen = min(_NOISE, variances.mean()), np.zeros(n, dtype=int)
    with progress_bar(n, "Choosing", "row", verbose=rows.workers.verbose) as bar:
        for k in range(n_rounds):
            some, places = candidates[k::n_rounds], range(k, n, n_rounds)
            covariance = _correlations(rows.schema.encode(rows.values[some]), relevance)
            covariance *= np.outer(*[np.sqrt(variances[some])] * 2)
            design = greedy_design(covariance, weights[k::n_rounds], noise)
            for place, best in zip(places, islice(design, len(places)), strict=True):
                chosen[place] = some[best]
                bar.update()
    return chosen


def _variances_and_weights(rows: Rows) -> tuple[Array, Array]:
    """Return the variance of each row's error in units of its noise, and its weight."""
    found, ones = rows.predict(), np.ones(len(rows))
    total, aleatoric, epistemic = (
        getattr(found.uncertainty, kind) for kind in ("total", "aleatoric", "epistemic")
    )
    is_split = "epistemic" in rows.model.kinds
    if isinstance(task := rows.model.task, Classification):
        if is_split:
            return _clipped(2 * epistemic / task.unit), ones
        impurity = 1 - np.sum(found.output**2, axis=1)
        is_entropy = isinstance(task.measure, Entropy)
        return _clipped(impurity if is_entropy else total / task.unit), ones
    if not is_split:
        return ones, _clipped(total**2)
    noise = _clipped(aleatoric**2)
    return _clipped(epistemic**2 / np.maximum(aleatoric**2, noise.min())), noise


def _clipped(amounts: Array) -> Array:
    """Bring amounts down to their ceiling, and up from zero."""
    positive = amounts[amounts > 0]
    ceiling = np.quantile(positive, _CEILING) if len(positive) else 1
    return amounts.clip(1e-6 * ceiling, ceiling)


def shortlist(sizes: Array, most: int) -> tuple[Array, Array]:
    """Draw positions by their sizes, shuffled, with the weights that undo the bias.

    This is priority sampling (Duffield, Lund and Thorup, 2007).
    """
    rng = np.random.default_rng(0)
    priorities = sizes / (1 - rng.random(len(sizes)))
    order = np.argsort(-priorities)
    kept = rng.permutation(order[:most])
    threshold = priorities[order[most]] if most < len(sizes) else 0
    return kept, np.maximum(1, threshold / sizes[kept])


def _surrogate_around(rows: Rows) -> State | None:
    """Distil a surrogate from these rows, unless the model has slopes of its own."""
    if rows.model.is_network:
        return None
    arguments = rows.schema, rows.table, np.random.default_rng(0), rows.device
    with quietly():
        return distil(rows.model, *arguments, verbose=False)[0]


def _relevance(rows: Rows, surrogate: State | None) -> Array:
    """Return how much each encoded entry matters, by the prediction's slopes."""
    task, is_read = rows.model.task, rows.is_read
    free = np.broadcast_to(is_read, rows.values.shape)
    function = differentiable(rows, surrogate, "total", free).coarse()
    encoded = torch.tensor(rows.schema.encode(rows.values), device=rows.device)
    row_ids = torch.arange(len(rows), device=rows.device)
    slopes_at = function.with_slopes(encoded, row_ids, lambda o, _: task.margin(o.raw))
    _, slopes = slopes_at(encoded)
    squares = slopes.nan_to_num().abs().mean(0).cpu().numpy() ** 2
    floor = _LEAST_RELEVANCE * squares.mean() or 1
    return np.sqrt(squares + floor) * is_read[rows.schema.owners]


def _correlations(encoded: Array, relevance: Array) -> Array:
    """Return the correlations of the rows' errors; e⁻² at a typical distance."""
    points = np.arcsinh(np.nan_to_num(encoded) / 2) * relevance
    typical = np.sqrt(2 * points.var(axis=0).sum()) or 1
    return np.exp(-2 / typical * euclidean_distances(points))


def greedy_design(covariance: Array, weights: Array, noise: float) -> Iterator[int]:
    """Yield each point once: always the one that removes the most weighted variance.

    This is the criterion of Cohn, Ghahramani and Jordan (1996). What is observed is
    kept as the rows of a Cholesky factor, so that a step is one product with the prior.
    """
    variances = covariance.diagonal().copy()
    reductions = np.einsum("ij,ij,j->i", covariance, covariance, weights)
    factor, is_taken = np.empty_like(covariance), np.zeros(len(weights), dtype=bool)
    for n_taken in range(len(weights)):
        best = int(
            np.where(is_taken, -np.inf, reductions / (variances + noise)).argmax()
        )
        yield best
        is_taken[best], known = True, factor[:n_taken]
        posterior = covariance[best] - known[:, best] @ known
        factor[n_taken] = update = posterior / np.sqrt(variances[best] + noise)
        weighted = weights * update
        overlaps = covariance @ weighted - (known @ weighted) @ known
        reductions += update * (update * (update @ weighted) - 2 * overlaps)
        variances -= update**2
