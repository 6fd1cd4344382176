"""skclue's networks and what a user might pick instead, behind one interface.

A model takes a split and a seed, fits, and returns a function that scores the test
rows. So only the fit is timed.
"""

import os
from functools import partial

import numpy as np
from scipy import special, stats
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skclue import BayesianMLPClassifier, BayesianMLPRegressor


def score_mixture(y, means, stds):
    """Score an equal mixture of Gaussians; its components are the first axis."""
    mixture = stats.norm(np.atleast_2d(means), np.atleast_2d(stds))
    log_densities = mixture.logpdf(y)
    return {
        "log-likelihood": np.mean(special.logsumexp(log_densities, axis=0))
        - np.log(len(log_densities)),
        "RMSE": np.sqrt(np.mean((mixture.mean().mean(axis=0) - y) ** 2)),
        "90% cover": 100 * np.mean(np.abs(mixture.cdf(y).mean(axis=0) - 0.5) < 0.45),
    }


def score_probabilities(y, proba):
    """Score the probabilities of classes that count up from 0."""
    return {
        "log-likelihood": np.log(proba[np.arange(len(y)), y]).mean(),
        "error %": 100 * np.mean(proba.argmax(axis=1) != y),
    }


def regressor(data, seed, **params):
    """Fit skclue's regressor on the raw table."""
    model = BayesianMLPRegressor(random_state=seed, device="cpu", **params)
    model.fit(data.X_train, data.y_train)

    def score():
        X, y = data.X_test, data.y_test
        low, high = model.predict_interval(X).T
        return {
            "log-likelihood": model.log_likelihood(X, y).mean(),
            "RMSE": np.sqrt(np.mean((model.predict(X) - y) ** 2)),
            "90% cover": 100 * np.mean((low <= y) & (y <= high)),
        }

    return score


def classifier(data, seed, **params):
    """Fit skclue's classifier on the raw table."""
    model = BayesianMLPClassifier(random_state=seed, device="cpu", **params)
    model.fit(data.X_train, data.y_train)
    return lambda: score_probabilities(data.y_test, model.predict_proba(data.X_test))


def gaussian_process(data, seed):
    """Fit an RBF kernel with a length scale per column, plus noise."""
    kernel = ConstantKernel() * RBF(np.ones(data.X_train.shape[1])) + WhiteKernel()
    process = GaussianProcessRegressor(kernel, normalize_y=True, random_state=seed)
    model = make_pipeline(StandardScaler(), process).fit(data.X_train, data.y_train)
    return lambda: score_mixture(
        data.y_test, *model.predict(data.X_test, return_std=True)
    )


def boosting_regressor(data, seed):
    """Fit boosted trees. They give no spread, so cross-validation supplies one."""
    model = HistGradientBoostingRegressor(random_state=seed)
    errors = cross_val_predict(model, data.X_train, data.y_train) - data.y_train
    model.fit(data.X_train, data.y_train)
    return lambda: score_mixture(data.y_test, model.predict(data.X_test), errors.std())


def boosting_classifier(data, seed):
    """Fit boosted trees."""
    model = HistGradientBoostingClassifier(random_state=seed)
    model.fit(data.X_train, data.y_train)
    return lambda: score_probabilities(data.y_test, model.predict_proba(data.X_test))


def ngboost_regressor(data, seed):
    """Fit NGBoost, choosing the number of trees on held-out rows as its paper does."""
    from ngboost import NGBRegressor

    X, y = data.X_train.to_numpy(float), data.y_train
    make = partial(NGBRegressor, random_state=seed, verbose=False)
    cut = round(0.8 * len(y))
    trial = make(n_estimators=2000).fit(
        X[:cut], y[:cut], X[cut:], y[cut:], early_stopping_rounds=50
    )
    model = make(n_estimators=trial.best_val_loss_itr + 1).fit(X, y)

    def score():
        normal = model.pred_dist(data.X_test.to_numpy(float))
        return score_mixture(data.y_test, normal.loc, normal.scale)

    return score


def bde(data, seed):
    """Fit sklearn-contrib-bde with the settings in its README."""
    os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=8"
    from bde import BdeRegressor
    from bde.loss import GaussianNLL

    scaler = StandardScaler().fit(data.X_train)
    X_train, X_test = (scaler.transform(X).astype(np.float32) for X in data[:2])
    centre, scale = data.y_train.mean(), data.y_train.std()
    model = BdeRegressor(
        hidden_layers=[16, 16],
        n_members=8,
        seed=seed,
        loss=GaussianNLL(),
        epochs=200,
        validation_split=0.15,
        lr=1e-3,
        weight_decay=1e-4,
        warmup_steps=5000,
        n_samples=2000,
        n_thinning=2,
        patience=10,
    ).fit(X_train, ((data.y_train - centre) / scale).astype(np.float32))
    # JAX returns before it has finished, and the wait belongs to the fit.
    np.asarray(model.predict(X_train[:1]))

    def score():
        raw = np.asarray(model.predict(X_test, raw=True), dtype=float)
        means, raw_stds = raw.reshape(-1, len(X_test), 2).transpose(2, 0, 1)
        stds = np.logaddexp(0, raw_stds) + 1e-6
        return score_mixture(data.y_test, centre + scale * means, scale * stds)

    return score


OTHER_METHODS = ["psgld", "sgvi", "mc_dropout"]
REGRESSORS = {
    "skclue": regressor,
    **{name: partial(regressor, inference=name) for name in OTHER_METHODS},
    "gp": gaussian_process,
    "ngboost": ngboost_regressor,
    "boosting": boosting_regressor,
    "bde": bde,
}
CLASSIFIERS = {
    "skclue": classifier,
    **{name: partial(classifier, inference=name) for name in OTHER_METHODS},
    "boosting": boosting_classifier,
}
