"""Fitted networks on the targets, columns and rows that everyday tables have."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import load_breast_cancer

from skclue import BayesianMLPClassifier, BayesianMLPRegressor, CLUEExplainer
from skclue.bnn._network import StackedMLP

from ..helpers import INFERENCE_METHODS, numbers, quick_imputer, quick_regressor

pytestmark = pytest.mark.slow

#: A target as a function of the first column, and the likelihood that suits it.
TARGETS = {
    "heavy tails": (lambda x, r: 2 * x + 0.3 * r.standard_t(2.5, len(x)), "mixture"),
    "two modes": (
        lambda x, r: x + r.choice([-2, 2], len(x)) + r.normal(0, 0.3, len(x)),
        "mixture",
    ),
    "capped": (lambda x, r: r.normal(2 * x, 0.5).clip(max=1), "mixture"),
    "skewed": (lambda x, r: r.lognormal(5 + x, 0.6), "amount"),
    "often zero": (lambda x, r: r.lognormal(5 + x, 0.6) * (r.normal(x) > 0), "amount"),
    "visits": (
        lambda x, r: r.negative_binomial(0.8, 0.8 / (0.8 + np.exp(0.5 + x))),
        "count",
    ),
    "stars": (lambda x, r: r.normal(3.5 + 1.5 * x).round().clip(1, 5), "score"),
}
ONE_OF_EACH = ["capped", "often zero", "visits", "stars"]
SMALL = {"hidden_layer_sizes": (16, 16), "n_posterior_samples": 40, "random_state": 0}


def table(kind, n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 4))
    return X, TARGETS[kind][0](X[:, 0], rng)


@cache
def fitted(kind, inference="sghmc"):
    n_steps = 2000 if inference == "sghmc" else 800
    model = BayesianMLPRegressor(inference=inference, n_steps=n_steps, **SMALL)
    return model.fit(*table(kind, 1000, 0))


def pinball(y, quantiles, levels):
    errors = y[:, None] - quantiles
    return np.maximum(levels * errors, (levels - 1) * errors).mean()


@pytest.mark.parametrize(
    ("kind", "inference"),
    [(kind, "sghmc") for kind in TARGETS]
    + [(kind, method) for kind in ONE_OF_EACH for method in INFERENCE_METHODS[1:]],
)
def test_predictions_come_close_to_the_true_distribution(kind, inference):
    model, (X, y) = fitted(kind, inference), table(kind, 500, 1)
    assert model.likelihood_ == TARGETS[kind][1]
    rng, levels = np.random.default_rng(2), np.linspace(0.05, 0.95, 10)
    truth = np.array([TARGETS[kind][0](X[:, 0], rng) for _ in range(1000)])
    best = pinball(y, np.quantile(truth, levels, axis=0).T, levels)
    assert pinball(y, model.predict_quantiles(X, levels), levels) < 1.08 * best
    mean, std = model.predict(X, return_std=True)
    assert np.median(np.abs(mean - truth.mean(0))) < 0.2 * truth.std(0).mean()
    assert std.mean() == pytest.approx(truth.std(0).mean(), rel=0.2)


def test_two_modes_have_a_valley_between_them():
    X = np.zeros((3, 4))
    left, middle, right = fitted("two modes").log_likelihood(X, [-2, 0, 2])
    assert_allclose([left, right], np.log(stats.norm(0, 0.3).pdf(0) / 2), atol=0.3)
    assert middle < left - 3


def test_limits_are_reached_exactly_and_never_passed():
    X, levels = table("capped", 200, 1)[0], [0.001, 0.5, 0.999]
    X[0] = [0.75, 0, 0, 0]
    assert fitted("capped").predict_quantiles(100 * X, levels).max() == 1
    at_cap = fitted("capped").log_likelihood(X[:1], [1])
    assert np.exp(at_cap) == pytest.approx(stats.norm(1.5, 0.5).sf(1), abs=0.08)
    for kind in ["often zero", "visits"]:
        assert fitted(kind).predict_quantiles(100 * X, levels).min() == 0
    at_zero = fitted("often zero").log_likelihood(X[:1], [0])
    assert np.exp(at_zero) == pytest.approx(stats.norm.cdf(-0.75), abs=0.08)


def test_a_target_that_is_merely_positive_may_go_below_zero():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (200, 1))
    model = quick_regressor(n_steps=500).fit(X, rng.normal(20 + 6 * X[:, 0], 2))
    assert model.predict_interval([[-50]])[0, 0] < 0


@pytest.mark.parametrize("kind", ["visits", "stars"])
def test_whole_numbers_get_probabilities_that_add_up(kind):
    model, values = fitted(kind), np.arange(400)
    chances = np.exp(model.log_likelihood(np.zeros((400, 4)), values))
    mean, std = model.predict(np.zeros((1, 4)), return_std=True)
    assert chances.sum() == pytest.approx(1)
    assert chances @ values == pytest.approx(mean[0], rel=1e-3)
    assert chances @ (values - mean) ** 2 == pytest.approx(std[0] ** 2, rel=1e-2)
    quantiles = model.predict_quantiles(np.zeros((1, 4)), [0.1, 0.6, 0.97])[0]
    assert_array_equal(quantiles, chances.cumsum().searchsorted([0.1, 0.6, 0.97]))


@pytest.mark.parametrize("kind", ONE_OF_EACH)
def test_samples_add_up_to_the_prediction(kind):
    model, X = fitted(kind), table(kind, 30, 1)[0]
    X[::3, 0] = np.nan
    means, stds = model.predict_samples(X, return_std=True)
    uncertainty = model.predict_uncertainty(X)
    assert means.shape == (40, 30)
    assert_allclose(model.predict(X), means.mean(0))
    assert_allclose(uncertainty.epistemic, means.std(0))
    assert_allclose(uncertainty.aleatoric**2, np.mean(stds**2, axis=0))
    assert_array_equal(
        model.predict_interval(X, 0.5), model.predict_quantiles(X, [0.25, 0.75])
    )


@pytest.mark.parametrize("kind", TARGETS)
def test_far_rows_are_unfamiliar(kind):
    model, X = fitted(kind), table(kind, 200, 1)[0]
    usual, far = (model.predict_uncertainty(rows).epistemic for rows in (X, 100 * X))
    assert np.mean(far > usual.max()) > 0.95
    assert np.isfinite(model.predict(1e300 * X, return_std=True)).all()


def test_a_classifier_is_not_certain_about_far_rows():
    X, y = load_breast_cancer(return_X_y=True)
    model = BayesianMLPClassifier(n_steps=600, **SMALL).fit(X, y)
    usual, far = (model.predict_uncertainty(rows).epistemic for rows in (X, 100 * X))
    assert far.min() > max(0.5, usual.max())


@pytest.mark.parametrize("kind", ["skewed", "capped", "visits"])
def test_hiding_the_only_useful_column_gives_the_marginal(kind):
    """That is what a model fitted without the column would predict."""
    X, y = table(kind, 2000, 1)
    X[:, 0], levels = np.nan, np.array([0.1, 0.3, 0.5, 0.7, 0.9])
    found = fitted(kind).predict_quantiles(X[:100], levels).mean(0)
    assert pinball(y, found, levels) < 1.02 * pinball(y, np.quantile(y, levels), levels)
    assert fitted(kind).predict(X[:100], True)[1].mean() == pytest.approx(
        y.std(), rel=0.2
    )


def test_a_hidden_column_that_is_mostly_zero_is_guessed_so():
    rng = np.random.default_rng(0)
    X = np.column_stack(
        [rng.lognormal(8, 1, 800) * (rng.random(800) < 0.2), rng.random(800)]
    )
    y = rng.normal(5.0 * (X[:, 0] > 0), 0.3)
    model = quick_regressor(n_steps=1000).fit(X, y)
    assert model.predict([[np.nan, 0.5]]) == pytest.approx(y.mean(), abs=0.4)


def test_a_row_with_gaps_costs_few_passes(monkeypatch):
    model, passes, forward = (
        quick_regressor(n_posterior_samples=100),
        [],
        StackedMLP.__call__,
    )
    X, y = numbers()
    model.fit(X, y)

    def count(networks, inputs):
        passes.append(len(networks.weights) * len(inputs))
        return forward(networks, inputs)

    monkeypatch.setattr(StackedMLP, "__call__", count)
    model.predict([X[0], [np.nan, 1, 30]])
    assert passes == [100, 320]


def test_a_narrow_peak_is_followed():
    rng = np.random.default_rng(5)
    X, grid = rng.uniform(0, 1, (60, 1)), np.linspace(0, 1, 300)[:, None]
    y = np.sinc(10 * X[:, 0] - 5) + rng.normal(0, 0.03, 60)
    model = BayesianMLPRegressor(random_state=0).fit(X, y)
    assert model.score(grid, np.sinc(10 * grid[:, 0] - 5)) > 0.85


def test_a_threshold_and_a_spike_are_followed_and_can_be_explained():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(0, 1, 1500), rng.integers(0, 40, (1500, 3))])
    is_high = X[:, 0] > 0.37
    y = rng.normal(3.0 * is_high + 3.0 * (X[:, 1] == 17), 0.2 + 0.6 * is_high)
    model = BayesianMLPRegressor(n_steps=3000, random_state=0)
    explainer = CLUEExplainer(model, quick_imputer(n_steps=200), random_state=0).fit(
        X, y
    )
    rows = [
        [x0, x1, 20, 20]
        for x0, x1 in [(0.36, 5), (0.38, 5), (0.2, 16), (0.2, 17), (0.2, 18)]
    ]
    assert_allclose(explainer.estimator_.predict(rows), [0, 3, 0, 3, 0], atol=0.6)
    crossed = explainer.explain(X[is_high][:40]).counterfactuals[:, 0] < 0.37
    assert crossed.mean() > 0.85


def test_long_tails_and_rare_flags_do_not_blow_up():
    rng = np.random.default_rng(0)
    X = np.column_stack(
        [rng.normal(size=3000), rng.pareto(1, 3000), np.arange(3000) % 500 == 0]
    )
    y = X[:, 0] + np.log1p(X[:, 1]) + rng.normal(0, 0.3, 3000)
    model = BayesianMLPRegressor(n_steps=1000, **SMALL).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.9
    assert model.predict(X[1000:], True)[1].max() < np.ptp(y[:1000])


def test_a_likelihood_that_does_not_fit_says_so():
    model = BayesianMLPRegressor(likelihood="gaussian", n_steps=1500, **SMALL)
    with pytest.warns(
        UserWarning, match="'gaussian' likelihood does not describe.*outside"
    ):
        model.fit(*table("visits", 1000, 0))
    y = np.repeat([-5, -1, 1, 5], [1, 499, 499, 1])
    with pytest.warns(UserWarning, match="does not describe.*below their predicted"):
        model.fit(np.zeros((1000, 1)), np.random.default_rng(0).normal(y, 0.01))


@pytest.mark.parametrize(
    ("likelihood", "y", "message"),
    [
        ("poisson", [1, 2, 3], "likelihood must be one of 'auto', 'gaussian'"),
        ("amount", [1, -2, 3], "positive or zero.*from -2"),
        ("count", [1, 2.5, 3], "whole numbers"),
        ("score", [1, 2, 300], "at most 32 levels"),
    ],
)
def test_an_impossible_likelihood_is_refused(likelihood, y, message):
    with pytest.raises(ValueError, match=message):
        quick_regressor(likelihood=likelihood).fit(np.eye(3), y)


@pytest.mark.parametrize("quantiles", [0.5, [], [0], [0.5, 1], [50], [np.nan], [[0.5]]])
def test_bad_quantiles_are_refused(quantiles):
    with pytest.raises(ValueError, match="quantiles must be"):
        fitted("stars").predict_quantiles(np.zeros((1, 4)), quantiles)
