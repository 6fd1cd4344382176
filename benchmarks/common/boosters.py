"""LightGBM and CatBoost, each stopped early on a tenth of the training rows."""

import catboost
import lightgbm
import numpy as np
from scipy import stats
from sklearn.model_selection import train_test_split

from benchmarks.common.data import is_classification

MAX_TREES, PATIENCE = 2000, 50


def booster_for(y):
    """Return LightGBM at its defaults."""
    kind = lightgbm.LGBMClassifier if is_classification(y) else lightgbm.LGBMRegressor
    return kind(n_jobs=1, verbose=-1)


def fit_lightgbm(kind, data, seed, **params):
    """Fit with native categories and gaps."""
    X, X_held, y, y_held = train_test_split(
        data.X_train, data.y_train, test_size=0.1, random_state=seed
    )
    model = kind(
        n_estimators=MAX_TREES,
        learning_rate=0.05,
        random_state=seed,
        n_jobs=1,
        verbose=-1,
        **params,
    )
    stop = lightgbm.early_stopping(PATIENCE, verbose=False)
    return model.fit(X, y, eval_set=[(X_held, y_held)], callbacks=[stop])


def lightgbm_probabilities(data, seed):
    """Return the test rows' class probabilities."""
    return fit_lightgbm(lightgbm.LGBMClassifier, data, seed).predict_proba(data.X_test)


def lightgbm_quantiles(data, seed, levels):
    """Return the test rows' quantiles, from a model for each."""
    models = [
        fit_lightgbm(lightgbm.LGBMRegressor, data, seed, objective="quantile", alpha=p)
        for p in levels
    ]
    return np.column_stack([model.predict(data.X_test) for model in models])


def catboost_quantiles(data, seed, levels, *, log):
    """Return the quantiles of a normal on the target, or on its ``log1p``."""
    labels = data.X_train.select_dtypes("category").columns.tolist()
    X_train, X_test = (
        X.assign(**{name: X[name].cat.codes for name in labels}) for X in data[:2]
    )
    y_train = np.log1p(data.y_train) if log else data.y_train
    X, X_held, y, y_held = train_test_split(
        X_train, y_train, test_size=0.1, random_state=seed
    )
    model = catboost.CatBoostRegressor(
        loss_function="RMSEWithUncertainty",
        cat_features=labels,
        random_seed=seed,
        thread_count=1,
        verbose=False,
        allow_writing_files=False,
    ).fit(X, y, eval_set=(X_held, y_held), early_stopping_rounds=PATIENCE)
    mean, variance = model.predict(X_test).T
    quantiles = mean[:, None] + np.sqrt(variance)[:, None] * stats.norm.ppf(levels)
    return np.expm1(quantiles) if log else quantiles
