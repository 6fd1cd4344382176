"""Fitted networks find the uncertainty that was planted, and of the right kind."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit

from skclue import BayesianMLPClassifier, BayesianMLPRegressor
from skclue._table import Schema, as_table
from skclue.bnn._gaps import Gaps
from skclue.bnn._network import StackedMLP

from ..helpers import KINDS, customers, quick_classifier, quick_regressor

SETTINGS = {"n_steps": 2000, "random_state": 0}


def noise_level(x):
    return 0.1 + 0.9 * expit(3 * x)


def planted(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n_rows, 3))
    return X, 2 * X[:, 1] + rng.normal(0, noise_level(X[:, 0]))


@pytest.fixture(scope="module")
def regressor():
    return BayesianMLPRegressor(**SETTINGS).fit(*planted(800, 0))


@pytest.fixture(scope="module")
def classifier():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (800, 3))
    return BayesianMLPClassifier(**SETTINGS).fit(
        X, rng.random(800) < expit(3 * X[:, 1])
    )


def test_aleatoric_deviation_follows_planted_noise(regressor):
    X, _ = planted(500, 1)
    found, truth = regressor.predict_uncertainty(X).aleatoric, noise_level(X[:, 0])
    assert np.corrcoef(found, truth)[0, 1] > 0.95
    assert np.median(found / truth) == pytest.approx(1, abs=0.15)


@pytest.mark.slow
def test_aleatoric_entropy_follows_planted_overlap(classifier):
    X, _ = planted(500, 1)
    truth = stats.bernoulli(expit(3 * X[:, 1])).entropy()
    assert np.abs(classifier.predict_uncertainty(X).aleatoric - truth).mean() < 0.06


@pytest.mark.slow
def test_rare_large_errors_count_as_noise():
    y = np.where(np.arange(400) % 25 == 0, 5.0, 0.0)
    X = np.resize([0.0, 1.0], (400, 1))
    found = quick_regressor(n_steps=1500).fit(X, y).predict_uncertainty(X).aleatoric
    assert np.all(found > 0.5 * y.std())


def test_intervals_cover_what_they_promise(regressor):
    X, y = planted(2000, 1)
    low, high = regressor.predict_interval(X).T
    assert 0.87 < np.mean((low < y) & (y < high)) < 0.95


@pytest.mark.slow
def test_epistemic_uncertainty_rises_in_a_gap():
    rng = np.random.default_rng(0)
    x = rng.uniform(1.5, 3.5, 300) * rng.choice([-1, 1], 300)
    model = BayesianMLPRegressor(**SETTINGS)
    model.fit(x[:, None], np.sin(2 * x) + rng.normal(0, 0.1, 300))
    inside = model.predict_uncertainty(np.linspace(-0.5, 0.5, 9)[:, None]).epistemic
    assert inside.min() > 3 * np.median(model.predict_uncertainty(x[:, None]).epistemic)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["regressor", "classifier"])
def test_hiding_an_informative_column_raises_the_total(name, request):
    model, (X, _) = request.getfixturevalue(name), planted(200, 1)

    def total_without(column):
        hidden = np.where(np.arange(3) == column, np.nan, X)
        return model.predict_uncertainty(hidden).total.mean()

    complete = total_without(None)
    assert total_without(1) > 2 * complete
    assert total_without(2) == pytest.approx(complete, rel=0.1)


def test_a_hidden_column_adds_its_share_of_the_variance(regressor):
    variance = noise_level(-1.0) ** 2 + 2**2 * stats.uniform(-2, 4).var()
    total = regressor.predict_uncertainty([[-1, np.nan, 0]]).total
    assert total == pytest.approx(np.sqrt(variance), rel=0.15)


@pytest.mark.slow
def test_hiding_an_informative_category_raises_the_total():
    X, _ = customers(300)
    y = 5 * (X["plan"] == "Pro") + X["debt"]
    model = quick_regressor(n_steps=1000).fit(X, y)
    hidden = model.predict_uncertainty(X.assign(plan=None)).total
    assert hidden.min() > 4 * model.predict_uncertainty(X).total.mean()


@pytest.mark.slow
@pytest.mark.parametrize("n_gaps", [30, 200], ids=["drawn", "learnt"])
def test_training_gaps_do_not_blur_complete_rows(n_gaps):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = 2 * X[:, 0] + rng.normal(0, 0.2, 600)
    X[:n_gaps, 0] = np.nan
    total = quick_regressor(n_steps=2000).fit(X, y).predict_uncertainty(X).total
    assert np.median(total[n_gaps:]) == pytest.approx(0.2, rel=0.3)
    assert np.median(total[:n_gaps]) == pytest.approx(2, rel=0.2)


def test_draws_have_the_exact_conditional_mean_and_covariance():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 4)) @ rng.normal(size=(4, 4)) + rng.normal(
        size=(4000, 4)
    )
    schema = Schema.infer(as_table(X))
    rows = schema.encode(X)
    covariance = np.cov(rows.T)
    with_gaps = np.where(rng.random(X.shape) < 0.2, np.nan, rows)
    gaps = Gaps.fit(torch.tensor(with_gaps), schema, rng)

    # The second row has fewer gaps, and so is padded.
    asked = torch.tensor([[np.nan, 1.0, np.nan, -0.5], [0.0, 0.0, 0.0, np.nan]])
    filled, deviations = gaps._condition(asked.double(), max_missing=2)
    lost, known = [0, 2], [1, 3]
    slope = covariance[np.ix_(lost, known)] @ np.linalg.inv(
        covariance[np.ix_(known, known)]
    )
    left = covariance[np.ix_(lost, lost)] - slope @ covariance[np.ix_(known, lost)]
    assert_allclose(filled[0, lost], slope @ [1.0, -0.5], atol=0.05)
    assert_allclose(np.cov(deviations[:, 0, lost].T, bias=True), left, atol=0.05)
    assert_array_equal(deviations[:, 1, :3], 0)


def test_public_methods_describe_one_gaussian_mixture():
    regressor = quick_regressor(
        likelihood="gaussian", n_posterior_samples=100, n_steps=600
    )
    regressor.fit(*planted(200, 0))
    X, y = planted(20, 1)
    X[::3, 1] = np.nan
    means, stds = regressor.predict_samples(X, return_std=True)
    prediction, total = regressor.predict(X, return_std=True)
    uncertainty, parts = regressor.predict_uncertainty(X), stats.norm(means, stds)
    assert means.shape == (100, 20)
    assert_allclose(prediction, means.mean(axis=0))
    assert_allclose(uncertainty.epistemic, means.std(axis=0))
    assert_allclose(uncertainty.aleatoric**2, np.mean(stds**2, axis=0))
    assert_allclose(total, np.hypot(uncertainty.aleatoric, uncertainty.epistemic))
    assert_array_equal(uncertainty.to_frame()["epistemic"], uncertainty.epistemic)
    assert uncertainty.to_frame().columns.tolist() == KINDS
    # One row in a million is allowed to be a surprise.
    densities = np.exp(regressor.log_likelihood(X, y))
    assert_allclose(densities, parts.pdf(y).mean(axis=0), 1e-3)
    ends = regressor.predict_interval(X, confidence_level=0.8)
    assert_allclose(parts.cdf(ends[:, 0]).mean(axis=0), 0.1, 1e-3)
    assert_allclose(parts.cdf(ends[:, 1]).mean(axis=0), 0.9, 1e-3)


def test_public_methods_describe_one_categorical_mixture(classifier):
    X, y = planted(20, 1)
    X[::3, 1] = np.nan
    samples, proba = classifier.predict_samples(X), classifier.predict_proba(X)
    uncertainty = classifier.predict_uncertainty(X)
    assert samples.shape == (100, 20, 2)
    assert_allclose(proba, samples.mean(axis=0))
    assert_allclose(uncertainty.total, stats.entropy(proba, axis=1))
    assert_allclose(uncertainty.aleatoric, stats.entropy(samples, axis=2).mean(axis=0))
    assert_allclose(uncertainty.total, uncertainty.aleatoric + uncertainty.epistemic)
    chosen = np.where(y > 0, proba[:, 1], proba[:, 0])
    assert_allclose(classifier.log_likelihood(X, y > 0), np.log(chosen))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("make", [quick_regressor, quick_classifier])
def test_input_gradient_matches_finite_differences(make, kind):
    X, y = planted(100, 0)
    X[:, 2] += X[:, 0]
    model = make().fit(X, y.round().clip(-1, 1))
    X = planted(6, 1)[0]  # Training rows may lie on a knot.
    X[0, 2] = np.nan
    schema = model._schema
    posterior = model._posterior(torch.device("cpu"))
    rows = torch.tensor(schema.encode(X))
    gradient = posterior.summarise_with_gradient(
        rows,
        posterior.chunks(rows),
        lambda m, _: {"loss": model._task.split(m.members)[kind]},
    )["gradient"]

    for j, column in enumerate(schema.columns):
        step = 1e-5 * column.scale * np.eye(3)[j]
        up, down = (
            getattr(model.predict_uncertainty(X + s), kind) for s in (step, -step)
        )
        expected = (up - down) / 2e-5 / model._task.unit
        assert_allclose(gradient[:, j], expected, rtol=1e-5, atol=1e-8)


@pytest.mark.slow
def test_more_rows_make_no_larger_activations(regressor, monkeypatch):
    sizes, forward = [], StackedMLP.__call__

    def record(networks, inputs):
        sizes.append(len(inputs))
        return forward(networks, inputs)

    monkeypatch.setattr(StackedMLP, "__call__", record)
    X, _ = planted(5000, 1)
    X[::50, 0] = np.nan
    regressor.predict(X[:2500])
    largest = max(sizes)
    regressor.predict(X)
    assert max(sizes) == largest < 1000


def test_predictions_do_not_depend_on_the_other_rows(regressor):
    X, _ = planted(400, 1)
    X[np.random.default_rng(0).random(X.shape) < 0.2] = np.nan
    alone = [regressor.predict_uncertainty(X[[i]]).total[0] for i in range(0, 400, 20)]
    assert_allclose(regressor.predict_uncertainty(X).total[::20], alone, rtol=1e-10)
