"""The variational methods against optima that are known exactly."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from skclue.bnn._inference import METHODS, Problem
from skclue.bnn._inference._base import Plan
from skclue.bnn._inference._dropout import DROPOUT_RATE
from skclue.bnn._likelihoods import Gaussian
from skclue.bnn._network import StackedMLP
from skclue.bnn._prior import Prior

from .problems import NOISE, LinearRegression, assert_same_gaussian


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [100, 20])
def test_sgvi_finds_the_best_factorised_gaussian(batch_size):
    """That has the posterior's mean, and the diagonal of its precision."""
    truth = LinearRegression()
    draws = truth.sample("sgvi", Plan(2000, 4, 4000, batch_size))
    assert_same_gaussian(
        draws, truth.mean, np.diag(1 / truth.precision.diagonal()), 0.1
    )


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [100, 20])
def test_dropout_on_a_linear_model_is_ridge_regression(batch_size):
    """Each input gains a penalty of rate / (1 - rate) times its sum of squares."""
    truth = LinearRegression()
    draws = truth.sample("mc_dropout", Plan(1500, 4, 4000, batch_size))
    odds = DROPOUT_RATE / (1 - DROPOUT_RATE)
    penalty = np.diag([*(odds * np.square(truth.X).sum(0) / NOISE**2), 0])
    expected = np.linalg.solve(truth.precision + penalty, truth.pull)
    assert np.abs(expected - truth.mean).max() > 0.04
    assert_allclose(draws.mean(0), expected, atol=0.01)
    assert_allclose(np.mean(draws == 0, axis=0), [DROPOUT_RATE] * 2 + [0], atol=0.015)


@pytest.mark.parametrize("method", ["sgvi", "mc_dropout"])
def test_drawn_networks_behave_as_the_noisy_network_of_training(method):
    widths, rng, n_draws = [2, 5, 5, 2], np.random.default_rng(0), 4000
    row = torch.tensor([[0.7, -1.2]])
    prior = Prior.for_inputs(row, widths, Gaussian(0, 1).outputs)
    problem = Problem(row, torch.zeros(1), Gaussian(0, 1), prior)
    chains = METHODS[method](problem, Plan(1, 1, 1, 1), rng).requires_grad_(False)
    for parameter in chains.parameters():
        parameter.copy_(torch.tensor(rng.normal(size=parameter.shape)))
    if method == "sgvi":
        chains.log_variance -= 3

    in_training = chains(row.expand(1, n_draws, 2))[0]
    networks = StackedMLP(widths, torch.cat([chains.draw() for _ in range(n_draws)]))
    drawn, spread = networks(row)[:, 0], in_training.std(0)
    assert_allclose(drawn.mean(0) / spread, in_training.mean(0) / spread, atol=0.08)
    assert_allclose(drawn.std(0), spread, rtol=0.1)
