"""Find the columns whose cells no longer fit their rows.

A Gaussian over a few features of each column learns from the old rows how the columns
go together. A cell's *misfit* is how much likelier its row would be if that column had
nothing to do with the rest. Each old row is judged without itself, as the new ones are.
"""

from collections.abc import Iterator

import numpy as np
from scipy import stats

from .._typing import Array
from ._drift import Finding

_MAX_ROWS, _MIN_ROWS, _MAX_FEATURES = 5000, 20, 1500
_MOST_LEVELS, _MIN_SHARE = 12, 0.01
_KNOTS = np.array([0.25, 0.5, 0.75])
# In variances. It keeps copies and dummies from making the covariance singular.
_LEAST_RIDGE = 0.02
_MAX_ROUNDS = 10


def find_misfits(
    old: Array, new: Array, categorical: Array, suspects: Array, log_level: float
) -> Iterator[tuple[int, Finding]]:
    """Yield a finding for each of the suspects that can be judged by the others.

    One bad column makes its relatives look wrong too. So the likeliest culprit is taken
    out first, and the rest are judged again.
    """
    if min(len(old), len(new)) < _MIN_ROWS:
        return
    rng = np.random.default_rng(0)
    old, new = (rows[rng.permutation(len(rows))[:_MAX_ROWS]] for rows in (old, new))
    both, most = np.concatenate([old, new]), max(1, _MAX_FEATURES // old.shape[1])
    blocks = {
        j: block
        for j in np.flatnonzero(suspects).tolist()
        if (block := _features(both[:, j], categorical[j])[:, :most]).size
    }
    for n_left in reversed(range(_MAX_ROUNDS)):
        if len(blocks) < 2:
            return
        before, after = np.split(misfits(list(blocks.values()), len(old)), [len(old)])
        # A few wild rows must not hide the rest.
        compressed = np.arcsinh(before), np.arcsinh(after)
        own, other = (side.var(axis=0, ddof=1) / len(side) for side in compressed)
        # Old rows also judge each other, which can double the variance of their mean.
        errors = np.sqrt(2 * own + other)
        scores = (
            compressed[1].mean(axis=0) - compressed[0].mean(axis=0)
        ) / errors.clip(min=1e-9)
        log_ps = stats.t.logsf(scores, min(len(old), len(new)) - 1)
        findings = [
            (
                j,
                Finding(
                    log_ps[k], _greatest_rise(before[:, k], after[:, k]), _SENTENCE
                ),
            )
            for k, j in enumerate(blocks)
        ]
        if log_ps.min() >= log_level or not n_left:
            yield from findings
            return
        odds = np.where(log_ps < log_level, _log_odds(after), -np.inf)
        culprit, finding = findings[odds.argmax()]
        yield culprit, finding
        del blocks[culprit]


_SENTENCE = "no longer fits its rows"


def misfits(blocks: list[Array], n_old: int) -> Array:
    """Return log p(cell) + log p(rest) - log p(row), for each row and block."""
    features = np.hstack(blocks)
    old, width = features[:n_old], features.shape[1]
    scatter = old.T @ old + (_LEAST_RIDGE * n_old + width) * np.eye(width)
    precision = np.linalg.inv(scatter)
    pulls = features @ precision
    whole = np.sum(pulls * features, axis=1)

    def square(form: Array) -> Array:
        """Turn a quadratic form into a squared distance, by Sherman and Morrison."""
        return np.append(form[:n_old] / (1 - form[:n_old]), form[n_old:]) * n_old

    results, edges = [], np.cumsum([0, *(block.shape[1] for block in blocks)])
    for own in map(slice, edges[:-1], edges[1:]):
        alone, given = scatter[own, own], precision[own, own]
        cell = np.sum(
            features[:, own] @ np.linalg.inv(alone) * features[:, own], axis=1
        )
        rest = whole - np.sum(pulls[:, own] @ np.linalg.inv(given) * pulls[:, own], 1)
        narrowing = np.linalg.slogdet(alone @ given).logabsdet
        results.append((square(whole) - square(cell) - square(rest) - narrowing) / 2)
    return np.column_stack(results)


def _log_odds(misfit: Array) -> Array:
    """Return each column's log-likelihood ratio, for the best share of bad rows."""
    shares = np.array([0.03, 0.1, 0.3, 0.6, 0.99])[:, None, None]
    return np.logaddexp(np.log1p(-shares), np.log(shares) + misfit).sum(1).max(0)


def _greatest_rise(before: Array, after: Array) -> float:
    """Return the greatest rise in the share of cells beyond any one misfit."""
    return stats.ks_2samp(
        before, after, alternative="greater", method="asymp"
    ).statistic


def _features(cells: Array, is_categorical: bool) -> Array:
    """Return standardised features of a column, the most informative first."""
    is_gap = np.isnan(cells)
    if is_categorical:
        levels, counts = np.unique(cells[~is_gap], return_counts=True)
        commonest = levels[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]
        features = cells[:, None] == commonest[: max(1, len(levels) - 1)]
    elif is_gap.all():
        features = np.empty((len(cells), 0))
    else:
        ranks = stats.rankdata(cells, nan_policy="omit") / (np.sum(~is_gap) + 1)
        ramps = (ranks[:, None] - _KNOTS).clip(min=0)
        features = np.column_stack([stats.norm.ppf(ranks), ramps])
        features[is_gap] = features[~is_gap].mean(axis=0)
    features = np.column_stack([features, is_gap]).astype(float)
    features -= features.mean(axis=0)
    # Orthogonal, so that a number with two values gives one feature, and not four.
    axes, triangle = np.linalg.qr(features)
    is_kept = np.diag(triangle) ** 2 > len(cells) * _MIN_SHARE**2 / 10
    is_kept &= np.abs(axes).max(axis=0) ** 2 * len(cells) < 2 / _MIN_SHARE
    return axes[:, is_kept] * len(cells) ** 0.5
