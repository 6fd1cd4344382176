"""Which columns have moved between two tables, and what that does to the model."""

import warnings
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from .._models import check_kind
from .._parameters import check_option, check_real
from .._table import CategoricalColumn, Column, listing, quietly
from .._task import Predictions
from .._training import threads_for
from .._typing import Array, TableLike
from .._uncertainty import KINDS
from .._wording import format_number, one_line
from ._inspected import Inspected, Rows
from ._pairs import Pairs

_QUANTILES = np.array([0.01, 0.03, *np.linspace(0.1, 0.9, 9), 0.97, 0.99])
_MOST_UNKNOWN = 50

# Each column of each pair costs two predictions, so a wide table has fewer pairs.
_MIN_PAIRS, _MAX_PAIRS, _MAX_PLAYERS = 100, 2000, 40_000
_PAIRS_PER_SHARD = 500

_MAX_ROWS, _MIN_ROWS, _MAX_FEATURES = 5000, 20, 1500
_MOST_LEVELS, _MIN_SHARE = 12, 0.01
_KNOTS = np.array([0.25, 0.5, 0.75])
# In variances. It keeps copies and dummies from making the covariance singular.
_LEAST_RIDGE = 0.02
_MAX_ROUNDS = 10


class Finding(NamedTuple):
    """The evidence of a change in one column."""

    #: The logarithm of a p-value, corrected for all that was tried in the column.
    log_p: float
    #: The greatest change in a share of the rows.
    shift: float
    sentence: str


class Cells(NamedTuple):
    """One column of one table."""

    raw: Array
    values: Array
    is_missing: Array

    @property
    def is_unreadable(self) -> Array:
        """The unseen categories and the wild numbers."""
        return np.isnan(self.values) & ~self.is_missing

    @property
    def known(self) -> Array:
        return self.values[~np.isnan(self.values)]


class _Event(NamedTuple):
    """Something that holds of so many cells, out of so many, on each side."""

    words: str
    counts: list[int]
    totals: list[int]


def find_drift(column: Column, old: Cells, new: Cells) -> Finding:
    """Put each of some events to Fisher's exact test, and report the clearest."""
    events = list(_events(column, old, new))
    counts, totals = np.transpose([event[1:] for event in events], (1, 2, 0))
    law = stats.hypergeom(totals.sum(axis=0), counts.sum(axis=0), totals[1])
    tails = np.minimum(law.cdf(counts[1]), law.sf(counts[1] - 1))
    # Where a tail is too small for a float, its first term is nearly all of it.
    log_tails = np.log(tails, out=law.logpmf(counts[1]), where=tails > 0)
    shares, clearest = counts / totals, log_tails.argmin()
    before, after = shares[:, clearest]
    return Finding(
        min(0.0, log_tails[clearest] + np.log(2 * len(events))),
        np.abs(shares[1] - shares[0]).max(),
        f"{events[clearest].words}: {_percent(before)} → {_percent(after)}",
    )


def _events(column: Column, old: Cells, new: Cells) -> Iterator[_Event]:
    def event(words: str, *masks: Array) -> _Event:
        return _Event(words, [m.sum() for m in masks], [len(m) for m in masks])

    yield event("missing", old.is_missing, new.is_missing)
    if old.is_unreadable.any() or new.is_unreadable.any():
        unreadable = [*new.raw[new.is_unreadable], *old.raw[old.is_unreadable]]
        words = f"unknown, as {listing(dict.fromkeys(unreadable), limit=2)}"
        yield event(one_line(words), old.is_unreadable, new.is_unreadable)
        # Unknown cells may also take each other's place.
        counts = [Counter(side.raw[side.is_unreadable].tolist()) for side in (old, new)]
        for cell, _ in (counts[0] + counts[1]).most_common(_MOST_UNKNOWN):
            yield _Event(
                one_line(cell), [c[cell] for c in counts], [len(old.raw), len(new.raw)]
            )
    before, after = old.known, new.known
    if not (len(before) and len(after)):
        return
    # What is tried depends on both sides alike, which keeps the tests exact.
    both = np.concatenate([before, after])
    distinct = np.unique(both)
    if isinstance(column, CategoricalColumn):
        for level, name in zip(distinct, column.cells(distinct), strict=True):
            yield event(one_line(name), before == level, after == level)
    else:
        # The distinct values' quantiles see beside a spike.
        knots = [np.quantile(a, _QUANTILES, method="lower") for a in (both, distinct)]
        for knot in np.setdiff1d(knots, distinct[-1:]):
            yield event(f"above {format_number(knot)}", before > knot, after > knot)


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"


def compare(
    explainer: Any,
    X_old: TableLike,
    X_new: TableLike,
    *,
    of: str = "total",
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Find the columns that have moved, and what each adds to the uncertainty.

    It sees changes in a column's values, in its gaps, in its categories, and in how
    well its cells fit the rest of their rows. No target is needed.

    Parameters
    ----------
    explainer : explainer, wrapper or model
        A fitted explainer, whose ``n_jobs``, ``device`` and ``verbose`` apply, an
        `UncertaintyClassifier` or `UncertaintyRegressor`, or a fitted model.
    X_old, X_new : array or DataFrame of shape (n_samples, n_features)
        The earlier and the later rows, of any two lengths.
    of : {"total", "aleatoric", "epistemic"}, default="total"
        The kind of uncertainty whose change is shared out.
    alpha : float, default=0.05
        At most this chance that any column is flagged if nothing has changed, and the
        rows are independent.

    Returns
    -------
    pandas.DataFrame
        A line for each column, the most suspect first:

        - ``flagged``: whether it has changed by more than chance explains;
        - ``shift``: how much, from 0 to 1. This is the greatest change in the share of
          cells that are missing, of a level, above a value, or a poor fit;
        - ``missing_old``, ``missing_new``: the shares of missing cells;
        - ``contribution``: its Shapley value in the change of the mean uncertainty,
          to which these add up. They are NaN if the model refuses either table.

        ``attrs["findings"]`` says in words what has changed in each flagged column.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skclue import CLUEExplainer, inspection
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> explainer = CLUEExplainer(LogisticRegression(max_iter=500), random_state=0)
    >>> in_mm = X[1::2] * [1, 10, 1, 1]
    >>> inspection.compare(explainer.fit(X, y), X[::2], in_mm).query("flagged").index[0]
    'sepal width (cm)'
    """
    inspected = Inspected.of(explainer, X_old)
    with quietly():  # New categories are a finding.
        old, new = inspected.rows(X_old, X_new)
    check_option("of", of, KINDS)
    check_kind("of", of, old.model)
    # Half for the columns' own cells, and half for their fit.
    log_level = np.log(check_real("alpha", alpha, below=1) / 2 / old.table.n_columns)

    with threads_for():
        findings = _findings(old, new, log_level)
    log_ps, shifts, sentences = map(np.array, zip(*findings, strict=True))
    names, is_flagged = new.table.names or new.schema.names, log_ps < log_level
    frame = pd.DataFrame(
        {
            "flagged": is_flagged,
            "shift": shifts,
            "missing_old": old.table.missing().mean(axis=0),
            "missing_new": new.table.missing().mean(axis=0),
            "contribution": _contributions(old, new, of),
        },
        pd.Index(names),
    )
    order = np.lexsort([-shifts, log_ps])
    frame = frame.iloc[order]
    frame.attrs["findings"] = {
        names[j]: str(sentences[j]) for j in order if is_flagged[j]
    }
    return frame


def _findings(old: Rows, new: Rows, log_level: float) -> list[Finding]:
    def cells(rows: Rows, j: int) -> Cells:
        raw = rows.table.cells(j)
        return Cells(raw, rows.values[:, j], pd.isna(raw))

    findings = [
        find_drift(column, cells(old, j), cells(new, j))
        for j, column in enumerate(old.schema.columns)
    ]
    # A column that has moved would make all its relatives look out of place.
    suspects = np.array([finding.log_p >= log_level for finding in findings])
    arguments = old.values, new.values, old.schema.categorical, suspects, log_level
    for j, finding in find_misfits(*arguments):
        # Only some rows are judged, so the shift of a chance misfit would be too large.
        if finding.log_p < log_level:
            findings[j] = finding
    return findings


def _contributions(old: Rows, new: Rows, kind: str) -> Array:
    """Turn old rows into new ones, a column at a time."""
    try:
        predictions = old.predict(), new.predict()
        before, after = (getattr(side.uncertainty, kind) for side in predictions)
        n_pairs = min(
            max(_MAX_PLAYERS // old.table.n_columns, _MIN_PAIRS),
            _MAX_PAIRS,
            max(len(old), len(new)),
        )
        # Even strata of uncertainty, so that the pairs' means are nearly the tables'.
        strata = (np.arange(n_pairs) + 0.5) / n_pairs
        olds, news = (
            amounts.argsort()[(strata * len(amounts)).astype(int)]
            for amounts in (before, after)
        )
        rng = np.random.default_rng(0)
        others = old.values[rng.permutation(olds)]
        per_row = predictions[1][news], others, rng.random(others.shape)
        work = partial(_solve_pairs, kind)
        shards = new.take(news).map(work, _PAIRS_PER_SHARD, "Comparing", *per_row)
    except ValueError as error:
        warnings.warn(
            f"The contributions are NaN, since the model refuses some rows: {error}",
            UserWarning,
            stacklevel=3,
        )
        return np.full(old.table.n_columns, np.nan)
    means = np.concatenate(shards).mean(axis=0)
    rest = after.mean() - before.mean() - means.sum()
    return means + rest * np.abs(means) / (np.abs(means).sum() or 1)


def _solve_pairs(
    kind: str, rows: Rows, own: Predictions, others: Array, ranks: Array
) -> Array:
    pairs = Pairs(rows, own, kind, np.arange(len(rows)), others)
    return pairs.solve(ranks, exact=False).values


def find_misfits(
    old: Array, new: Array, categorical: Array, suspects: Array, log_level: float
) -> Iterator[tuple[int, Finding]]:
    """Yield a finding for each of the suspects that can be judged by the others.

    One bad column makes its relatives look wrong too. So the likeliest culprit is taken
    out first, and the rest are judged again.

    A Gaussian over a few features of each column learns from the old rows how the
    columns go together. A cell's *misfit* is how much likelier its row would be if that
    column had nothing to do with the rest. Each old row is judged without itself, as
    the new ones are.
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
