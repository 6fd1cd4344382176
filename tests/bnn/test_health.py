"""Chains that blow up or stop too soon are never passed off as sound."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris, make_friedman1
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from skorch.callbacks import Callback

from skclue import BayesianMLPClassifier, BayesianMLPRegressor
from skclue.bnn._diagnostics import late_gain

from ..helpers import INFERENCE_METHODS, numbers, quick_classifier, quick_regressor

pytestmark = pytest.mark.slow

X, Y = numbers()
# The losses and errors that count as sound below are those of one normal.
quick_gaussian = partial(quick_regressor, likelihood="gaussian")


class BlowUp(Callback):
    """Scales the weights of chain 2 halfway through some epochs."""

    def __init__(self, factor, epochs, heals=False):
        self.factor, self.epochs, self.heals = factor, epochs, heals

    def on_batch_begin(self, net, **kwargs):
        if len(net.history) not in self.epochs:
            return
        weights, step = net.module_.weights.data, len(net.history[-1, "batches"])
        if step == 50:
            self.sound = weights.clone()
            weights[2] *= self.factor
        if step == 51 and self.heals:
            weights.copy_(self.sound)


@pytest.mark.parametrize("inference", INFERENCE_METHODS)
def test_diagnostics_of_a_sound_fit(inference):
    model = quick_gaussian(
        inference=inference, n_steps=1450, n_chains=3, n_posterior_samples=60
    )
    diagnostics = model.fit(*numbers(600)).diagnostics_
    assert diagnostics["loss"].shape == (15, 3)
    # Knowing nothing scores 1.42.
    assert np.all(diagnostics["loss"][-1] < 0.97)
    assert_array_equal(diagnostics["recoveries"], [0, 0, 0])
    assert_array_equal(diagnostics["clamped_share"], [0, 0, 0])
    # A sampler's draws follow each other; the others' are independent.
    is_sampler = inference in ("sghmc", "psgld")
    assert 0.95 < diagnostics["r_hat"] < (1.75 if is_sampler else 1.15)
    assert (4.5 if is_sampler else 25) < diagnostics["ess"] < 90


def test_longer_chains_mix_better():
    short, long = (
        quick_gaussian(n_steps=n, n_posterior_samples=100).fit(X, Y).diagnostics_
        for n in (100, 4000)
    )
    assert long["r_hat"] < 1.5 < short["r_hat"]
    assert long["ess"] > 1.5 * short["ess"]


@pytest.mark.parametrize("epoch", [1, 5], ids=["first epoch", "last epoch"])
@pytest.mark.parametrize("factor", [-100, np.nan])
@pytest.mark.parametrize("inference", INFERENCE_METHODS)
def test_a_chain_that_blows_up_is_recovered(inference, factor, epoch):
    sound = quick_gaussian(inference=inference, n_steps=500).fit(X, Y)
    model = quick_gaussian(
        inference=inference, n_steps=500, callbacks=[BlowUp(factor, [epoch])]
    )
    with pytest.warns(ConvergenceWarning, match="1 of 4 chains became unstable"):
        model.fit(X, Y)

    assert_array_equal(model.diagnostics_["recoveries"], [0, 0, 1, 0])
    shares = model.diagnostics_["step_size"] / sound.diagnostics_["step_size"]
    is_sampler = inference in ("sghmc", "psgld")
    assert_array_equal(shares, [1, 1, 0.5, 1] if is_sampler else 0.5)
    assert model.diagnostics_["loss"].shape == (5, 4)
    errors = model.predict_samples(X) - Y
    assert errors.shape == (12, len(X))
    assert np.sqrt(np.mean(errors**2, axis=1)).max() < Y.std()


def test_a_bad_sample_is_caught_though_its_chain_heals():
    callback = BlowUp(-8, [2], heals=True)
    model = quick_classifier(n_steps=200, n_posterior_samples=400, callbacks=[callback])
    with pytest.warns(ConvergenceWarning, match="1 of 4 chains"):
        model.fit(X, Y > 6)
    assert np.all(np.mean(model.predict_samples(X).argmax(2) == (Y > 6), axis=1) > 0.6)


@pytest.mark.parametrize("step_size", [5, 100, 1e30])
@pytest.mark.parametrize("inference", INFERENCE_METHODS)
def test_a_step_that_is_far_too_large_is_shrunk(inference, step_size):
    model = quick_regressor(inference=inference, n_steps=500, step_size=step_size)
    with pytest.warns(ConvergenceWarning, match="unstable.*step_size=0.0"):
        model.fit(X, Y)
    assert np.all(model.diagnostics_["step_size"] <= 0.04)
    assert model.score(X, Y) > 0.3


def test_a_step_at_which_minibatch_noise_takes_over_is_shrunk():
    X, y = numbers(20_000)
    model = quick_classifier(n_steps=500, batch_size=16, step_size=0.02)
    with pytest.warns(ConvergenceWarning, match="unstable"):
        model.fit(X, y > 6)
    assert np.all(model.diagnostics_["step_size"] < 0.01)


@pytest.mark.parametrize("make", [quick_regressor, quick_classifier])
def test_a_chain_that_always_blows_up_is_an_error(make):
    model = make(callbacks=[BlowUp(-100, range(99))])
    with pytest.raises(RuntimeError, match=r"Chain 2 blew up.*smaller step_size"):
        model.fit(X, Y > 6)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.filterwarnings("ignore:.*became unstable")
@pytest.mark.parametrize("n_steps", [25, 50, 100])
@pytest.mark.parametrize("inference", INFERENCE_METHODS)
def test_a_short_run_says_what_to_change(inference, n_steps):
    model = BayesianMLPRegressor(inference=inference, n_steps=n_steps, random_state=0)
    with pytest.warns(ConvergenceWarning, match="still improving.*Raise n_steps"):
        model.fit(*make_friedman1(500, random_state=0))


def test_a_step_too_small_to_learn_is_not_passed_off_as_converged():
    model = quick_regressor(n_posterior_samples=100, n_steps=400, step_size=1e-6)
    with pytest.warns(ConvergenceWarning, match="hardly moved.*step_size"):
        model.fit(X, Y)


@pytest.mark.filterwarnings("error")
def test_default_fits_do_not_warn():
    BayesianMLPClassifier(random_state=0).fit(*load_iris(return_X_y=True))
    exact = BayesianMLPRegressor(random_state=0).fit(X, X[:, 1])
    assert exact.score(X, X[:, 1]) > 0.999


@pytest.mark.filterwarnings("error:.*unstable")
@pytest.mark.parametrize("hidden", [(48, 48), (160, 160)])
def test_nearly_identical_columns_and_wide_layers_are_stable(hidden):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 1))
    table, y = x + rng.normal(0, 0.01, (100, 100)), np.sin(2 * x[:, 0])
    model = BayesianMLPRegressor(hidden, n_steps=600, random_state=0).fit(table, y)
    assert model.score(table, y) > 0.9


@pytest.mark.parametrize(
    ("trend", "noise", "expected"),
    [
        (np.linspace(2, 0, 400), 0.1, 0.5),
        (2 * np.exp(-np.arange(400) / 20), 0.1, 0),
        (np.linspace(0.01, 0, 400), 0, 0),
        (np.linspace(0.2, 0, 400), 1, 0),
    ],
    ids=["falling", "settled", "negligible", "lost in noise"],
)
def test_what_counts_as_still_improving(trend, noise, expected):
    losses = trend[:, None] + np.random.default_rng(0).normal(0, noise, (400, 4))
    assert late_gain(losses, n_rows=1000) == pytest.approx(expected, abs=0.02)
