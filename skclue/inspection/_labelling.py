"""Which unlabelled rows would teach the model most.

The model's error is taken for a Gaussian process over the rows. Its size at a row is
the model's own doubt, and rows that are alike in the columns that matter share it.
"""

import math
from itertools import islice

import numpy as np
import torch
from sklearn.metrics import euclidean_distances
from torch import Tensor

from .._models import Originals
from .._parameters import check_count
from .._training import progress_bar, threads_for
from .._typing import Array, TableLike
from .._uncertainty import KINDS
from ..explain import CLUEExplainer
from ._design import greedy_design
from ._rows import Rows, parts_of

_CANDIDATES_PER_ROUND, _PICKS_PER_ROUND = 4000, 1000
_N_SLOPES = 256
# No row counts for more than this quantile of them does, or outliers would win.
_CEILING = 0.95
# A model of few labels may have overlooked a column, so each keeps some weight.
_LEAST_RELEVANCE = 0.1
# Of a label's true noise, of 1. Less makes the batch more varied.
_NOISE = 0.1


def select_for_labelling(explainer: CLUEExplainer, X: TableLike, n: int) -> Array:
    """Choose a batch of rows whose labels would teach the model most.

    A good row is one that the model knows little about, that resembles many others, and
    that is unlike those chosen before it. Copies of other rows come last.

    Parameters
    ----------
    explainer : CLUEExplainer
        A fitted explainer. Its ``n_jobs``, ``device`` and ``verbose`` apply. Where the
        model's epistemic uncertainty is not known, the total stands in for it.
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
    fitted = parts_of(explainer)
    rows = Rows.read(fitted, X)
    if check_count("n", n) > len(rows):
        raise ValueError(
            f"n is {n:,}, but X has only {len(rows):,} rows. Ask for fewer."
        )
    cells = np.nan_to_num(rows.values[:, fitted.is_read], nan=np.inf)
    _, firsts, counts = np.unique(cells, axis=0, return_index=True, return_counts=True)
    copies = np.setdiff1d(np.arange(len(rows)), firsts)
    with threads_for():
        chosen = _choose(rows.take(firsts), counts, min(n, len(firsts)), fitted.is_read)
    return np.append(firsts[chosen], copies)[:n]


def _choose(rows: Rows, counts: Array, n: int, is_read: Array) -> Array:
    """Choose among distinct rows, each of which stands for so many."""
    doubts, stakes = _doubts_and_stakes(rows)
    n_rounds = math.ceil(n / _PICKS_PER_ROUND)
    candidates, boosts = shortlist(counts * doubts, n_rounds * _CANDIDATES_PER_ROUND)
    weights = (counts * stakes)[candidates] * boosts
    relevance = _relevance(rows.take(candidates[:_N_SLOPES]), is_read)
    noise, chosen = min(_NOISE, doubts.mean()), np.zeros(n, dtype=int)
    with progress_bar(n, "Choosing", "row", verbose=rows.verbose) as bar:
        for k in range(n_rounds):
            some, places = candidates[k::n_rounds], range(k, n, n_rounds)
            covariance = _likeness(rows.schema.encode(rows.values[some]), relevance)
            covariance *= np.outer(*[np.sqrt(doubts[some])] * 2)
            design = greedy_design(covariance, weights[k::n_rounds], noise)
            for place, best in zip(places, islice(design, len(places)), strict=True):
                chosen[place] = some[best]
                bar.update()
    return chosen


def _doubts_and_stakes(rows: Rows) -> tuple[Array, Array]:
    """Return the variance of each row's error in units of its noise, and their cost."""
    figures = rows.predict()
    total, aleatoric, epistemic = figures[:, : len(KINDS)].T
    is_split, ones = "epistemic" in rows.model.kinds, np.ones(len(rows))
    if rows.model.classes is not None:
        impurity = 1 - np.sum(figures[:, len(KINDS) :] ** 2, axis=1)
        return _tame(2 * epistemic if is_split else impurity), ones
    if not is_split:
        return ones, _tame(total**2)
    noise = _tame(aleatoric**2)
    return _tame(epistemic**2 / np.maximum(aleatoric**2, noise.min())), noise


def _tame(amounts: Array) -> Array:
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


def _relevance(rows: Rows, is_read: Array) -> Array:
    """Return how much each encoded entry matters, by the prediction's slopes."""

    def margin(_: Tensor, locations: Tensor, __: Tensor) -> Tensor:
        if rows.model.classes is None:
            return locations
        return locations.topk(2).values.diff()

    free = np.broadcast_to(is_read, rows.values.shape)
    originals = Originals(rows.schema, rows.table, rows.values, free)
    function = rows.model.function("total", originals, rows.device).coarse()
    encoded = torch.tensor(rows.schema.encode(rows.values), device=rows.device)
    origins = torch.arange(len(rows), device=rows.device)
    _, slopes = function.with_slopes(encoded, origins, margin)(encoded)
    squares = slopes.nan_to_num().abs().mean(0).cpu().numpy() ** 2
    floor = _LEAST_RELEVANCE * squares.mean() or 1
    return np.sqrt(squares + floor) * is_read[rows.schema.owners]


def _likeness(encoded: Array, relevance: Array) -> Array:
    """Return the correlations of the rows' errors; e⁻² at a typical distance."""
    points = np.arcsinh(np.nan_to_num(encoded) / 2) * relevance
    typical = np.sqrt(2 * points.var(axis=0).sum()) or 1
    return np.exp(-2 / typical * euclidean_distances(points))
