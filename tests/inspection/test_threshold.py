import numpy as np
import pytest
from scipy import special, stats
from sklearn.frozen import FrozenEstimator

from skclue import UncertaintyRegressor, inspection
from skclue.inspection._review import certified_threshold

from .formulas import Classifier, Regressor, normals


@pytest.mark.parametrize(
    "risk",
    [
        lambda t: t / 10,
        # The error stays just above the limit, or the surest rows are the worst.
        lambda t: 0.052 + 0 * t,
        lambda t: 0.08 - 0.025 * t,
    ],
)
def test_the_promise_holds_over_many_draws(risk):
    rng, limits = np.random.default_rng(0), []
    for _ in range(300):
        uncertainty = rng.random(1000)
        # ``risk`` is the mean error below t, and this is the error at t.
        chances = 2 * risk(uncertainty) - risk(0 * uncertainty)
        is_wrong = rng.random(1000) < chances
        limits.append(certified_threshold(uncertainty, is_wrong, 0.05, 0.8))
    limits = np.clip(limits, 0, 1)
    assert np.mean((limits > 0) & (risk(limits) > 0.05)) <= 0.2 + 0.05


def test_most_of_the_safe_rows_pass():
    X = normals(2000)
    model = Classifier(lambda t: 4 * t.a).fit(X)
    proba = model.predict_proba(X)
    y = np.where(np.random.default_rng(1).random(2000) < proba[:, 1], "yes", "no")
    limit = inspection.review_threshold(model, X, y, max_error=0.05)
    risks = np.sort(proba.min(axis=1)).cumsum() / np.arange(1, 2001)
    assert (
        0.85 < np.sum(stats.entropy(proba, axis=1) < limit) / np.sum(risks <= 0.05) <= 1
    )


def test_a_slowly_rising_error_does_not_stop_the_tests_early():
    rng, limits = np.random.default_rng(0), []
    for _ in range(100):
        uncertainty = rng.random(2000)
        # The mean error below t is 0.15 + 0.125 * t, so the best threshold is 0.8.
        is_wrong = rng.random(2000) < 0.15 + 0.25 * uncertainty
        limits.append(certified_threshold(uncertainty, is_wrong, 0.25, 0.95))
    assert 0.65 < np.mean(limits) / 0.8 < 1


def test_the_fewest_rows_that_can_pass():
    # 0.95 ** 58 is above 0.05, and 0.95 ** 59 is below.
    X = normals(59)
    model = Classifier(lambda t: t.a).fit(X)
    assert (
        inspection.review_threshold(model, X, model.predict(X), max_error=0.05)
        == np.inf
    )
    with pytest.warns(UserWarning, match="every row needs review.*59 rows"):
        limit = inspection.review_threshold(
            model, X[1:], model.predict(X[1:]), max_error=0.05
        )
    assert limit == 0


def test_equally_uncertain_rows_pass_together():
    uncertainty = np.repeat([0.0, 1.0], 1000)
    is_wrong = np.arange(2000) >= 1700
    assert certified_threshold(uncertainty, is_wrong, 0.05, 0.95) == 1


def test_a_regressor_needs_a_tolerance():
    X = normals(3000)
    noise = Regressor(noise=lambda t: special.expit(2 * t.a)).fit(X)
    model = UncertaintyRegressor(FrozenEstimator(noise)).fit(X)
    std = model.predict_uncertainty(X).total
    y = np.random.default_rng(1).normal(0, std)
    limit = inspection.review_threshold(model, X, y, max_error=0.1, tolerance=0.5)
    assert 0.07 < np.mean(2 * stats.norm.sf(0.5 / std[std < limit])) <= 0.1
    with pytest.raises(ValueError, match="needs a tolerance"):
        inspection.review_threshold(model, X, y, max_error=0.1)
    with pytest.raises(ValueError, match="max_error must be"):
        inspection.review_threshold(model, X, y, max_error=5, tolerance=1)
