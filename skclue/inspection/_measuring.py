"""What knowing a missing cell would be worth.

The generator completes a row many times, and the model predicts each completion. The
part of those predictions' spread that one cell accounts for goes once it is known.
A gap may itself tell the model much, so that evidence is weighed against what the
model says of the row with its gaps.
"""

from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .._models import unfreeze
from .._parameters import check_count
from .._table import Schema, select_columns
from .._task import Predictions
from .._typing import Array, TableLike
from ..explain import GenerativeExplainer
from ..generative import joint_draws
from ._inspected import MAX_CELLS, Inspected, Rows

_N_SAMPLES = 16
_KNOTS = np.array([0.0, 0.1, 0.3, 0.5, 0.7, 0.9])
_MOST_LEVELS = 32
_MIN_DRAWS = 2 * _MOST_LEVELS


def value_of_measuring(
    explainer: Any,
    X: TableLike,
    *,
    costs: Any = None,
    n_draws: int = 256,
) -> pd.DataFrame:
    """Say how much of a row's uncertainty should go once a missing cell is known.

    Each cell is valued as the next one to be measured, so the values of a row do not
    add up. After measuring one, ask again.

    Parameters
    ----------
    explainer : CLUEExplainer or UFIDOExplainer
        A fitted explainer, whose generator completes the rows. Its ``n_jobs``,
        ``device`` and ``verbose`` apply.
    X : array or DataFrame of shape (n_samples, n_features)
        Rows with gaps. The model itself need not accept any.
    costs : dict, Series or array-like of shape (n_features,), default=None
        The positive cost of measuring a cell of each column, by which its value is
        divided. A column that is not named costs 1.
    n_draws : int, default=256
        How many times each row is completed; at least 64.

    Returns
    -------
    pandas.DataFrame
        Shaped and labelled like ``X``, with NaN at the known cells. A value is the
        expected fall in a classifier's entropy or expected cost, or the fall in a
        regressor's standard deviation when its variance falls as expected. Before
        ``costs``, it is at most the row's total uncertainty. If a model of your own met
        no gap in a column in `fit`, its answer for one means nothing, and the row's
        uncertainty is taken to be that over the cell's completions.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skclue import CLUEExplainer, inspection
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> explainer = CLUEExplainer(LogisticRegression(max_iter=500), random_state=0)
    >>> unknown = X[:1] * float("nan")
    >>> inspection.value_of_measuring(explainer.fit(X, y), unknown).idxmax(axis=1)[0]
    'petal length (cm)'
    """
    if not isinstance(unfreeze(explainer), GenerativeExplainer):
        raise TypeError(
            "value_of_measuring needs a generator to fill in the missing cells, which "
            f"a {type(unfreeze(explainer)).__name__} lacks. Pass "
            "CLUEExplainer(FrozenEstimator(model)).fit(X_train)."
        )
    inspected = Inspected.of(explainer, X)
    (rows,), parts = inspected.rows(X), inspected.parts
    prices = _read_costs(costs, rows.schema)
    if check_count("n_draws", n_draws) < _MIN_DRAWS:
        raise ValueError(f"n_draws must be at least {_MIN_DRAWS}; got {n_draws}.")
    is_gap = np.isnan(rows.values)
    is_useful = rows.is_read & ~rows.schema.constant
    gains = np.zeros(is_gap.shape)
    if len(some := np.flatnonzero(np.any(is_gap & is_useful, axis=1))):
        size = 4 * MAX_CELLS // (n_draws * max(len(rows.schema.owners), 64))
        imputer = unfreeze(unfreeze(explainer).generator_)
        is_learnt = np.full(len(is_useful), rows.model.is_network)
        if parts.gap_shares is not None:
            is_learnt |= parts.gap_shares > 0
        work = partial(_gains, imputer, n_draws, is_useful, is_learnt)
        gains[some] = np.concatenate(rows.take(some).map(work, size, "Valuing cells"))
    if parts.ties is not None:
        gains[parts.ties.structural_gaps(rows.values)] = 0
    return pd.DataFrame(
        np.where(is_gap, gains / prices, np.nan),
        rows.table.own_index,
        pd.Index(rows.table.names or rows.schema.names),
    )


def _read_costs(costs: Any, schema: Schema) -> Array:
    prices = np.ones(len(schema.names))
    if costs is None:
        return prices
    if not isinstance(costs, Mapping | pd.Series):
        if np.shape(costs) != prices.shape:
            raise ValueError(
                f"costs must be a dict by column, or a number for each of the "
                f"{len(prices)} columns; got {costs!r}."
            )
        costs = dict(zip(schema.names, costs, strict=True))
    for name, cost in costs.items():
        if not (isinstance(cost, Real) and float(cost) > 0):
            raise ValueError(f"costs must be positive numbers; {name!r} has {cost!r}.")
        prices[select_columns([name], schema.names, "costs", names_first=True)] = cost
    return prices


def _gains(
    imputer: Any, n_draws: int, is_useful: Array, is_learnt: Array, rows: Rows
) -> Array:
    is_wanted = np.isnan(rows.values) & is_useful
    draws = joint_draws(imputer, rows.values, n_draws)
    row_ids = np.arange(len(rows)).repeat(n_draws)
    found = rows.screen(np.concatenate(draws), row_ids, range(_N_SAMPLES))
    now = _as_they_are(rows, draws, found, is_wanted, is_learnt)
    found = found[np.arange(len(row_ids)).reshape(len(rows), n_draws)]
    outputs = np.atleast_3d(found.output)
    deviations = outputs - outputs.mean(axis=1, keepdims=True)

    gains = np.zeros(is_wanted.shape)
    for j in np.flatnonzero(is_wanted.any(axis=0)):
        at = is_wanted[:, j]
        basis = (_levels if rows.schema.categorical[j] else _ramps)(draws[at, :, j])
        shifts = explained_part(deviations[at], basis)
        gains[at, j] = rows.model.task.value_of_information(found[at], shifts, now[at])
    return gains.clip(min=0)


def _as_they_are(
    rows: Rows, draws: Array, found: Predictions, is_wanted: Array, is_learnt: Array
) -> Predictions:
    """Predict (rows, draws) again, leaving open the gaps whose meaning is learnt."""
    stays = np.isnan(rows.values) & is_learnt
    if not rows.model.is_network:  # It may refuse an unseen category.
        stays &= rows.table.missing()
    picks = np.arange(len(found.output)).reshape(draws.shape[:2])
    has_any = np.any(stays, axis=1, keepdims=True)
    if not has_any.any():
        return found[picks]
    # Where no gap is filled, all the draws are the same row.
    is_asked = np.any(is_wanted & ~stays, axis=1)[:, None] | (picks == picks[:, :1])
    is_asked &= has_any
    variants = np.where(stays[:, None], np.nan, draws)[is_asked]
    own = rows.predict_variants(variants, is_asked.nonzero()[0])
    latest = picks.size + is_asked.cumsum().reshape(picks.shape) - 1
    both = Predictions.concatenate([found, own])
    return both[np.where(has_any, latest, picks)]


def explained_part(deviations: Array, basis: Array) -> Array:
    """Project (rows, draws, outputs) on a basis, less what any basis would explain."""
    basis = basis - basis.mean(axis=1, keepdims=True)
    sizes, axes = np.linalg.eigh(basis.mT @ basis)
    is_real = sizes > 1e-8
    basis = basis @ (axes * (is_real / np.sqrt(sizes.clip(min=1e-8)))[:, None])
    fit = basis @ (basis.mT @ deviations)
    explained, left = (np.sum(a**2, axis=(1, 2)) for a in (fit, deviations - fit))
    rank, n_draws = is_real.sum(axis=1), deviations.shape[1]
    real = (explained - left * rank / (n_draws - 1 - rank)).clip(min=0)
    return fit * np.sqrt(real / np.where(explained > 0, explained, 1))[:, None, None]


def _ramps(cells: Array) -> Array:
    """Return a basis of broken lines, with knots spread over each row's draws."""
    # A draw in which the cell cannot exist counts as its least value.
    least = np.nan_to_num(np.fmin.reduce(cells, axis=1, keepdims=True))
    cells = np.where(np.isnan(cells), least, cells)
    # Beside a spike, such as zero, the knots must go among the other values.
    ranked = np.sort(cells, axis=1)
    counts = np.cumsum(np.diff(ranked, axis=1, prepend=ranked[:, :1]) > 0, axis=1)
    places = np.argmax(counts[..., None] >= counts[:, -1:, None] * _KNOTS, axis=1)
    knots = np.take_along_axis(ranked, places, axis=1)
    spans = ranked[:, -1:] - ranked[:, :1]
    ramps = (cells[..., None] - knots[:, None]).clip(min=0)
    return ramps / np.where(spans > 0, spans, 1)[..., None]


def _levels(cells: Array) -> Array:
    """Return a basis with a member for each of a row's commonest levels."""
    codes = np.nan_to_num(cells).astype(int)
    counts = np.array([np.bincount(row, minlength=codes.max() + 1) for row in codes])
    commonest = np.argsort(-counts, axis=1, kind="stable")[:, :_MOST_LEVELS]
    return (codes[..., None] == commonest[:, None]).astype(float)
