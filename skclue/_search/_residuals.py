"""What is left of a regressor's targets once their mean is taken out.

Wherever the mean is misjudged, the error passes for noise, and a flat noise then seems
to have reasons. No one family fits steps, curves and products, so three are stacked.
"""

import numpy as np
from scipy.optimize import nnls
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, SplineTransformer
from threadpoolctl import threadpool_limits

from .._table import Schema
from .._typing import Array

_N_FOLDS, _MAX_COLUMNS, _MAX_LEVELS = 4, 8, 32
_N_KNOTS, _N_LANDMARKS = 8, 200
# In standard deviations, so that one wild cell cannot bend a whole fit.
_MAX_SCORE = 6


def residuals(
    schema: Schema,
    values: Array,
    y: Array,
    boosted: Array,
    relevances: Array,
    clusters: Array,
) -> Array:
    """Improve on held-out ``boosted`` means; ``clusters`` are numbered at random."""
    if clusters.max() < _N_FOLDS:
        return y - boosted
    folds = PredefinedSplit(clusters % _N_FOLDS)
    smooth = cross_val_predict(Ridge(), _basis(schema, values, relevances), y, cv=folds)
    trees = HistGradientBoostingRegressor(
        max_leaf_nodes=6, early_stopping=False, random_state=0
    )
    # Gaps go below all else, since a fold may have nothing but gaps in a column.
    filled = np.where(np.isnan(values), np.fmin.reduce(values, initial=0) - 1, values)
    with threadpool_limits(1, "openmp"):
        stepped = cross_val_predict(trees, filled, y, cv=folds)
    means = np.column_stack([boosted, smooth, stepped])
    return y - means @ nnls(means, y)[0]


def _basis(schema: Schema, values: Array, relevances: Array) -> Array:
    """Return all numbers, and levels, curves and products of the relevant columns."""
    centres = [getattr(column, "centre", 0) for column in schema.columns]
    scores = np.nan_to_num((values - centres) * schema.inverse_scales)
    parts = [scores := scores.clip(-_MAX_SCORE, _MAX_SCORE)]
    top = np.argsort(-relevances)[: min(_MAX_COLUMNS, np.count_nonzero(relevances))]
    if len(labels := top[schema.categorical[top]]):
        encoder = OneHotEncoder(max_categories=_MAX_LEVELS, sparse_output=False)
        parts.append(encoder.fit_transform(values[:, labels]))
    if len(numbers := top[~schema.categorical[top]]):
        some, n_landmarks = scores[:, numbers], min(_N_LANDMARKS, len(scores))
        kernel = Nystroem(
            gamma=0.5 / len(numbers), n_components=n_landmarks, random_state=0
        )
        # These are scaled up, as their entries are small and the penalty is shared.
        parts.append(10 * kernel.fit_transform(some))
        parts.append(3 * SplineTransformer(n_knots=_N_KNOTS).fit_transform(some))
        parts.append(PolynomialFeatures().fit_transform(some))
    return np.hstack(parts)
