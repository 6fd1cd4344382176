"""Choose a likelihood from the training rows."""

import numpy as np
from scipy import stats
from sklearn.ensemble import ExtraTreesRegressor

from ..._table import centre_and_scale
from ..._typing import Array, State
from ._amount import Amount
from ._base import NumericLikelihood, find_limits, is_whole
from ._count import Count
from ._gaussian import Gaussian
from ._mixture import NormalMixture
from ._score import Score

LIKELIHOODS: dict[str, type[NumericLikelihood]] = {
    family.name: family for family in (Gaussian, NormalMixture, Amount, Count, Score)
}

_MAX_SPAN_OF_A_SCORE = 12
# If hardly any count is this low, they are as good as continuous.
_MAX_LOW_COUNT = 10
# The residual variance over the mean, which is 1 for a Poisson count.
_MIN_DISPERSION = 0.75
_MAX_PILOT_ROWS = 2000
_MIN_SKEW = 0.75
# An amount's mean lies at most this many standard deviations above zero.
_MAX_MEAN_OVER_STD = 4.0


def fit_likelihood(
    name: str, rows: Array, y: Array, rng: np.random.Generator
) -> NumericLikelihood:
    """Adapt the named family, or for ``"auto"`` the most suitable, to the targets."""
    family = _choose(rows, y, rng) if name == "auto" else LIKELIHOODS[name]
    return family.fit(y)


def likelihood_from_state(state: State) -> NumericLikelihood:
    """Undo `NumericLikelihood.to_state`."""
    fields = dict(state)
    return LIKELIHOODS[fields.pop("name")](**fields)


def _choose(rows: Array, y: Array, rng: np.random.Generator) -> type[NumericLikelihood]:
    if y.min() == y.max():
        return Gaussian
    if is_whole(y):
        if _looks_like_counts(y) and _dispersion(rows, y, rng) > _MIN_DISPERSION:
            return Count
        if np.ptp(y) <= _MAX_SPAN_OF_A_SCORE:
            return Score
    return Amount if _looks_like_amounts(y) else NormalMixture


def _looks_like_counts(y: Array) -> bool:
    values = np.unique(y)
    if y.min() < 0 or len(values) < 3 or find_limits(y)[1] < np.inf:
        return False
    has_unit_steps = np.median(np.diff(values[:_MAX_LOW_COUNT])) == 1
    return bool(
        has_unit_steps and np.quantile(y, 0.1) <= _MAX_LOW_COUNT and stats.skew(y) > 0
    )


def _dispersion(rows: Array, y: Array, rng: np.random.Generator) -> float:
    """Estimate noise variance over the mean, from a forest's out-of-bag errors."""
    chosen = rng.permutation(len(y))[:_MAX_PILOT_ROWS]
    rows, y = np.nan_to_num(rows[chosen]), y[chosen]
    forest = ExtraTreesRegressor(
        40,
        min_samples_leaf=3,
        max_features=min(rows.shape[1], 20),
        bootstrap=True,
        oob_score=True,
        random_state=int(rng.integers(2**31)),
    )
    expected = forest.fit(rows, y).oob_prediction_
    return float(np.sum((y - expected) ** 2) / max(y.sum(), 1))


def _looks_like_amounts(y: Array) -> bool:
    """Tell whether the targets are skewed, and less so on a log scale."""
    floor = max(find_limits(y)[0], 0)
    positive = y[y > floor] - floor
    if y.min() < 0 or len(np.unique(positive)) < 3:
        return False
    centre, scale = centre_and_scale(positive)
    skew = stats.skew((positive - centre) / scale)
    return bool(
        centre < _MAX_MEAN_OVER_STD * scale
        and skew > max(_MIN_SKEW, abs(stats.skew(np.log(positive))))
    )
