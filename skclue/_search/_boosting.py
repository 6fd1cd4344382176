"""Small gradient-boosted models, one for each half of the rows, all trained at once.

A tree has two splits, and so is a sum of two features and their product. That makes
all the models together two matrix products, which lets a search ask them about a
hundred candidates for each row. They also save as plain arrays, and one tree serves
all classes. A library's boosters offer none of the three.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import stats

from .._typing import Array

#: Takes (models, outputs, rows) predictions. Returns each row's loss, its gradient
#: downhill for each output, and its curvature.
Loss = Callable[[Array], tuple[Array, Array, Array]]

_MAX_TREES, _PATIENCE, _LEARNING_RATE = 100, 12, 0.3
# As so many rows at the usual curvature, which pull a leaf's value to zero.
_L2_ROWS = 10
# The outermost quantiles reach a rare class that lies in a column's tail.
_QUANTILES, _MAX_LEVELS = np.r_[0.003, np.linspace(0.02, 0.98, 13), 0.997], 64
# Of the columns that are found to matter, the share that may do so by chance.
_FALSE_DISCOVERY_RATE, _N_SHUFFLES = 0.05, 3
# Features and weights are multiples of these, so that sums are exact in single
# precision, and a row's result does not depend on its batch.
_FEATURE_STEP, _WEIGHT_STEP = 2**-4, 2**-10
_BLOCK_ROWS = 512


def squared_error(y: Array, raw: Array) -> tuple[Array, Array, Array]:
    """Score a mean."""
    errors = y.astype(raw.dtype) - raw
    return errors[:, 0] ** 2, errors, np.ones_like(raw[:, 0])


def gamma_loss(sizes: Array, raw: Array) -> tuple[Array, Array, Array]:
    """Score the logarithm of a mean size. No one row pulls very hard."""
    ratios = sizes.astype(raw.dtype) * np.exp(-raw)
    return (ratios + raw)[:, 0], (ratios - 1).clip(max=4), np.ones_like(raw[:, 0])


def log_loss(is_class: Array, raw: Array) -> tuple[Array, Array, Array]:
    """Score logits, given a (classes, rows) mask."""
    proba = np.exp(raw - raw.max(axis=1, keepdims=True))
    proba /= proba.sum(axis=1, keepdims=True)
    losses = -np.log(np.sum(proba * is_class, axis=1) + 1e-9)
    return losses, is_class - proba, np.sum(proba * (1 - proba), axis=1)


def typical_cells(cells: Array, is_categorical: bool) -> Array:
    """Return a column's commonest levels, or numbers that span it."""
    distinct, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    if is_categorical:
        return distinct[np.argsort(-counts, kind="stable")[:_MAX_LEVELS]]
    if len(distinct) <= len(_QUANTILES):
        return distinct
    # By the root, or a column of mostly zeros would have no other quantile.
    weights = np.sqrt(counts)
    ranks = (weights.cumsum() - weights / 2) / weights.sum()
    found = ranks.searchsorted(_QUANTILES)
    return np.unique(distinct.take(found, mode="clip"))


class Halves(NamedTuple):
    """How some rows, in a random order, are shared among the models."""

    #: (models, rows): whether a model learns from a row.
    is_in: Array
    weights: Array
    #: A number for each row's group, or for the row and its copies.
    clusters: Array
    #: How many times as much the targets vary as their rows show.
    excess_variance: float = 1.0

    def held_out(self, figures: Array) -> Array:
        """Average (models, ..., rows) over the models that lacked each row."""
        is_out = ~self.is_in
        return np.einsum("m...r,mr->...r", figures, is_out) / is_out.sum(axis=0)

    def z_score(self, differences: Array) -> float:
        """Return the mean of (models, rows) on held-out rows, over its error."""
        each = self.held_out(differences)
        mean = np.average(each, weights=self.weights)
        sums = np.bincount(self.clusters, self.weights * (each - mean))
        error = np.sqrt(self.excess_variance * sums @ sums) / self.weights.sum()
        return mean / (error or np.inf)


@dataclass(frozen=True)
class Boosters:
    """Fitted models. Their raw predictions are logits, means or log-sizes."""

    #: (3, features): a column, and the values between which the feature rises from 0
    #: to 1. If these are equal it marks that value, and minus infinity marks a gap.
    ramps: Array
    #: (2, products): the features that are multiplied.
    pairs: Array
    #: (models, outputs, features + products), and (models, outputs).
    weights: Array
    intercepts: Array

    @classmethod
    def fit(
        cls, values: Array, categorical: Array, halves: Halves, loss: Loss, start: Array
    ) -> tuple[Self, Array, Array]:
        """Return the models, their held-out predictions, and columns' importances.

        They stop together, where they best predict the rows that they lack. If that is
        at once, as with a target of pure noise, they stay at the constant ``start``.
        """
        ramps = _find_ramps(values, categorical)
        features, models = _features(ramps, values), np.arange(len(halves.is_in))
        trees = _boost(features, ramps[0], halves, loss, start)

        shape = len(models), len(start), len(features) + len(trees) * len(models)
        weights, intercepts = np.zeros(shape), np.tile(start, (len(models), 1))
        pairs = np.zeros((2, len(trees), len(models)), dtype=np.int64)
        for k, (first, second, (constant, *slopes)) in enumerate(trees):
            intercepts += constant
            product = len(features) + k * len(models) + models
            for at, slope in zip([first, second, product], slopes, strict=True):
                weights[models, :, at] += slope
            pairs[:, k] = first, second
        used, pairs = np.unique(pairs, return_inverse=True)
        weights = weights[..., np.r_[used, len(features) : shape[-1]]]
        weights = _rounded(weights, _WEIGHT_STEP).astype(np.float32)
        self = cls(ramps[:, used], pairs.reshape(2, -1), weights, intercepts)

        raw = self._sums(features := features[used]) + intercepts[..., None]
        return (
            self,
            halves.held_out(raw),
            self._importances(features, raw, halves, loss, len(categorical)),
        )

    def _importances(
        self, features: Array, raw: Array, halves: Halves, loss: Loss, n_columns: int
    ) -> Array:
        """Return how far shuffling each column moves the models; 0 if it may be chance.

        It must raise their held-out loss, by the test of Benjamini and Hochberg.
        """
        sizes, z_scores = np.zeros((2, n_columns))
        for j in np.unique(self.ramps[0]).astype(int):
            moves = self._moves_if_shuffled(features, j)
            shuffled = np.mean([loss(raw + each)[0] for each in moves], axis=0)
            z_scores[j] = halves.z_score(shuffled - loss(raw)[0])
            sizes[j] = np.sqrt(np.mean(moves[0].mean(axis=0) ** 2))
        rates = stats.false_discovery_control(stats.norm.sf(z_scores))
        return sizes * (rates <= _FALSE_DISCOVERY_RATE)

    def predict(self, values: Array) -> Array:
        """Return (rows, models, outputs)."""
        found = np.empty((len(values), *self.intercepts.shape))
        for start in range(0, len(values), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            sums = self._sums(_features(self.ramps, values[block]))
            found[block] = sums.transpose(2, 0, 1)
        return found + self.intercepts

    def _sums(self, features: Array) -> Array:
        """Return (models, outputs, rows), without the intercepts."""
        products = features[self.pairs[0]]
        products *= features[self.pairs[1]]
        weights = self.weights.reshape(self.intercepts.size, -1)
        sums = weights[:, : len(features)] @ features
        sums += weights[:, len(features) :] @ products
        return sums.reshape(*self.intercepts.shape, -1)

    def _moves_if_shuffled(self, features: Array, j: int) -> Array:
        """Return how the `_sums` change, in each of some shuffles of a column."""
        is_own = self.ramps[0] == j
        is_touched = is_own[self.pairs].any(axis=0)
        kept, pairs = np.unique(self.pairs[:, is_touched], return_inverse=True)
        weights = self.weights[..., np.r_[kept, len(is_own) + is_touched.nonzero()[0]]]
        part = type(self)(self.ramps, pairs.reshape(2, -1), weights, self.intercepts)
        own, is_own = features[kept], is_own[kept, None]
        shuffles = (np.roll(own, k + 1, axis=1) for k in range(_N_SHUFFLES))
        sums = [part._sums(np.where(is_own, each, own)) for each in shuffles]
        return sums - part._sums(own)


def _find_ramps(values: Array, categorical: Array) -> Array:
    ramps = []
    for j, cells in enumerate(values.T):
        knots = typical_cells(cells, categorical[j])
        ends = (knots, knots) if categorical[j] else (knots[:-1], knots[1:])
        ramps += [(j, *pair) for pair in zip(*ends, strict=True)]
        if np.isnan(cells).any():
            ramps.append((j, -np.inf, -np.inf))
    return np.reshape(ramps, (-1, 3)).T


def _features(ramps: Array, values: Array) -> Array:
    """Return (features, rows)."""
    columns, low, high = ramps[0].astype(int), ramps[1, :, None], ramps[2, :, None]
    cells, is_level = (
        np.fmax(values.T, -np.inf, order="C")[columns],
        ramps[1] == ramps[2],
    )
    with np.errstate(all="ignore"):
        features = ((cells - low) / (high - low)).astype(np.float32)
    features[is_level] = cells[is_level] == low[is_level]
    return _rounded(features.clip(0, 1), _FEATURE_STEP)


def _rounded(numbers: Array, step: float) -> Array:
    return np.rint(numbers / step) * step


def _first_best(gains: Array) -> Array:
    """Break ties by position, and not by the processor's rounding."""
    return np.argmax(gains >= (1 - 1e-4) * gains.max(axis=1, keepdims=True), axis=1)


def _boost(
    features: Array, columns: Array, halves: Halves, loss: Loss, start: Array
) -> list[tuple[Array, Array, Array]]:
    """Return each round's two features, and the weights of 1, of each, and of both."""
    if not len(features):
        return []
    weights = (halves.is_in * halves.weights / halves.weights.mean()).astype(np.float32)
    models = np.arange(len(weights))
    raw = np.tile(start.astype(np.float32)[:, None], (len(models), 1, weights.shape[1]))
    damping = _L2_ROWS * loss(raw)[2].mean() + 1e-9
    order = np.argsort(abs(features.mean(axis=1) - 0.5), kind="stable")
    medians = order[np.unique(columns[order], return_index=True)[1]]

    def leaf_values(sums: Array) -> Array:
        """Take a Newton step; the curvature comes after the outputs' gradients."""
        return sums[..., :-1, :] / (sums[..., -1:, :].clip(min=0) + damping)

    def gains(*leaves: Array) -> Array:
        return np.sum([leaf_values(s) * s[..., :-1, :] for s in leaves], axis=(0, -2))

    def sums_by_feature(terms: Array) -> tuple[Array, Array]:
        sums = terms.reshape(-1, terms.shape[-1]) @ features.T
        return sums.reshape(*terms.shape[:-1], -1), terms.sum(axis=-1, keepdims=True)

    trees, errors, first = [], list[float](), 0 * models
    for k in range(_MAX_TREES):
        losses, gradient, curvature = loss(raw)
        errors.append(np.average(halves.held_out(losses), weights=halves.weights))
        if k - np.argmin(errors) >= _PATIENCE:
            break
        terms = np.hstack([gradient, curvature[:, None]]) * weights[:, None]
        right, whole = sums_by_feature(terms)
        # The best first split is blind to a pure interaction, so the columns' medians
        # are tried in turn too, and the latest winner again.
        in_turn = medians[(k + models * len(medians) // len(models)) % len(medians)]
        roots = np.column_stack(
            [_first_best(gains(right, whole - right)), first, in_turn]
        )
        both, rooted = sums_by_feature(terms[:, None] * features[roots][:, :, None])
        only_first, only_second = rooted - both, right[:, None] - both
        neither = whole[:, None] - rooted - only_second
        leaves = np.array([neither, only_first, only_second, both])
        best = _first_best(gains(*leaves).reshape(len(models), -1))
        root, second = np.divmod(best, len(features))
        first, chosen = roots[models, root], leaves[:, models, root, :, second]

        steps = (_LEARNING_RATE * leaf_values(chosen[..., None])[..., 0]).clip(-1, 1)
        a, b, c, d = steps.swapaxes(0, 1)
        slopes = np.array([a, b - a, c - a, d - c - b + a])
        u, v = features[first], features[second]
        raw += slopes.transpose(1, 2, 0) @ np.stack([np.ones_like(u), u, v, u * v], 1)
        trees.append((first, second, slopes))
    return trees[: np.argmin(errors)]
