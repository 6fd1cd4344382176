"""R-hat and the effective sample size, on chains whose mixing is known."""

import numpy as np
import pytest
from scipy import signal

from skclue.bnn._diagnostics import effective_sample_size, r_hat


def autoregressive(correlation, n_draws=2000):
    noise = np.random.default_rng(0).normal(size=(n_draws + 200, 4, 40))
    return signal.lfilter([1], [1, -correlation], noise, axis=0)[200:]


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9, -0.3])
def test_the_effective_size_of_an_autoregressive_chain(correlation):
    draws = autoregressive(correlation)
    expected = 8000 * (1 - correlation) / (1 + correlation)
    assert np.median(effective_sample_size(draws)) == pytest.approx(expected, rel=0.06)
    assert np.median(r_hat(draws)) == pytest.approx(1, abs=0.015)


def test_chains_that_disagree():
    offsets = np.array([-0.3, -0.3, 0.3, 0.3])
    draws = autoregressive(0) + offsets[:, None]
    expected = np.sqrt(1 + np.tile(offsets, 2).var(ddof=1))
    assert np.median(r_hat(draws)) == pytest.approx(expected, abs=0.005)
    assert np.all(effective_sample_size(draws) < 100)


def test_one_chain_that_drifts():
    draws = autoregressive(0)[:, :1] + np.linspace(0, 4, 2000)[:, None, None]
    assert np.all(r_hat(draws) > 1.3)


def test_only_the_order_of_the_values_matters_to_the_sample_size():
    draws = autoregressive(0.5, 51)
    sizes = map(effective_sample_size, (draws, np.exp(5 * draws)))
    assert np.array_equal(*sizes)


@pytest.mark.parametrize("statistic", [r_hat, effective_sample_size])
@pytest.mark.parametrize("draws", [np.ones((20, 4, 2)), autoregressive(0, 3)])
def test_constants_and_too_few_draws_give_nan(statistic, draws):
    assert np.isnan(statistic(draws)).all()


def test_r_hat_sees_chains_of_different_widths():
    draws = np.random.default_rng(0).normal(size=(1000, 4, 1))
    assert r_hat(draws * [[1], [1], [0.01], [0.01]]) == pytest.approx(1.7, abs=0.05)
