"""A network prefers the simplest explanation that the rows allow."""

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import BayesianRidge

from skclue import BayesianMLPRegressor

pytestmark = pytest.mark.slow


def fit(X, y, **params):
    return BayesianMLPRegressor(random_state=0, **params).fit(X, y)


def test_a_linear_target_is_fitted_as_well_as_by_a_linear_model():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2300, 10))
    y = X @ rng.normal(size=10) + rng.normal(size=2300)
    peer = BayesianRidge().fit(X[:300], y[:300]).predict(X[300:], return_std=True)
    own = fit(X[:300], y[:300]).log_likelihood(X[300:], y[300:])
    assert np.mean(stats.norm(*peer).logpdf(y[300:]) - own) < 0.06


@pytest.mark.parametrize(("slope", "low", "high"), [(0, 1, 1.13), (1, 2, 3)])
def test_the_noise_changes_only_if_it_does(slope, low, high):
    rng = np.random.default_rng(0)
    X = rng.uniform(-0.5, 0.5, (2000, 6))
    y = rng.normal(np.sin(5 * X[:, 0]) + X[:, 1], 0.5 * np.exp(slope * X[:, 2]))
    noise = fit(X[:1500], y[:1500]).predict_uncertainty(X[1500:]).aleatoric
    assert low < np.quantile(noise, 0.95) / np.quantile(noise, 0.05) < high


def test_a_few_points_give_a_smooth_curve():
    X, grid = np.linspace(-5, 5, 25)[:, None], np.linspace(-5, 5, 200)[:, None]
    y = np.random.default_rng(0).normal(np.sinc(X[:, 0]), 0.01)
    errors = fit(X, y).predict(grid) - np.sinc(grid[:, 0])
    assert np.sqrt(np.mean(errors**2)) < 0.03


@pytest.mark.filterwarnings("ignore:The networks were still improving")
@pytest.mark.filterwarnings("ignore:The 'gaussian' likelihood does not describe")
def test_one_exception_does_not_ruin_a_gaussian():
    X = np.linspace(-1, 1, 300)[:, None]
    model = fit(X, X[:, 0], likelihood="gaussian", n_steps=1000)
    assert model.predict_uncertainty([[0.0]]).total < 0.02
    assert -20 < model.log_likelihood([[0.0]], [1.0]) < -10
