"""Stacked networks, their written-out gradient, and their prior."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats

from skclue.bnn._features import InputRoles
from skclue.bnn._likelihoods import Categorical, Gaussian
from skclue.bnn._network import Backpropagation, StackedMLP, count_weights, split_layers
from skclue.bnn._prior import Block, Gains, Prior, ScaledBackpropagation


def test_stacked_networks_equal_separate_ones():
    rng, widths = np.random.default_rng(0), [3, 5, 2]
    weights, X = rng.normal(size=(4, count_weights(widths))), rng.normal(size=(6, 3))
    outputs = StackedMLP(widths, torch.tensor(weights))(torch.tensor(X))
    for flat, output in zip(weights, outputs, strict=True):
        w1, b1, w2, b2 = np.split(flat, [15, 20, 30])
        hidden = X @ w1.reshape(3, 5) + b1
        assert_allclose(output, hidden / (1 + np.exp(-hidden)) @ w2.reshape(5, 2) + b2)


@pytest.mark.parametrize("hidden", [[], [5], [4, 6, 3]])
@pytest.mark.parametrize(
    ("likelihood", "n_outputs"), [(Gaussian(0, 1), 2), (Categorical(3), 3)]
)
def test_the_written_out_gradient_is_autograds(likelihood, n_outputs, hidden):
    rng, widths = np.random.default_rng(0), [3, *hidden, n_outputs]
    weights = torch.tensor(rng.normal(0, 0.7, (4, count_weights(widths))))
    inputs = torch.tensor(rng.normal(size=(4, 30, 3)))
    targets = torch.tensor(rng.integers(3, size=(4, 30)))
    if isinstance(likelihood, Gaussian):
        targets = 4.0 * targets  # Some lie in the linear tail.
    network = Backpropagation(widths, weights)
    losses, slope = likelihood.loss_and_gradient(network.forward(inputs), targets)
    network.backward(slope)

    weights.requires_grad_()
    expected = likelihood.loss(StackedMLP(widths, weights)(inputs), targets)
    expected.sum().backward()
    assert_allclose(losses, expected.detach())
    assert_allclose(network.gradient, weights.grad, atol=1e-9)


def test_precisions_follow_their_gamma_conditionals():
    # A precision for the weights that leave each input, and one for the biases.
    prior = Prior([2, 2], [Block(0.5, shape=2, pooled=(2,)), Block(1.0, shape=10)])
    weights = torch.tensor([[1.0, 2.0, 3.0, 4.0, 0.5, 0.0], [0, 0, 0, 0, 6.0, 0]])
    precision, rng, draws = prior.mean_precision(weights), np.random.default_rng(0), []
    assert precision.tolist() == [[4, 4, 4, 4, 1, 1]] * 2
    for _ in range(1500):
        prior.resample(weights, precision, rng)
        draws.append(precision.numpy().copy())
    draws = np.array(draws)
    assert np.all(draws[..., ::2] == draws[..., 1::2])
    for chain, entry, shape, rate in [
        (0, 0, 3, 0.5 + 2.5),
        (0, 2, 3, 0.5 + 12.5),
        (0, 4, 11, 10.125),
        (1, 0, 3, 0.5),
        (1, 4, 11, 28),
    ]:
        truth = stats.gamma(shape, scale=1 / rate)
        assert stats.kstest(draws[:, chain, entry], truth.cdf).pvalue > 0.001
        prior.refit(weights.square(), precision)
        assert precision[chain, entry] == pytest.approx(truth.mean())


def test_the_levels_of_a_category_do_not_narrow_the_prior():
    def input_precision(n_levels):
        inputs = torch.eye(n_levels)[torch.arange(500) % n_levels]
        widths = [n_levels, 4, 2]
        prior = Prior.for_inputs(inputs, widths, Gaussian(0, 1).outputs)
        flat = prior.mean_precision(torch.zeros(1, count_weights(widths)))
        return split_layers(flat, widths)[0].weight.unique().item()

    assert input_precision(2) == input_precision(100)


def test_the_linear_path_leads_to_the_first_outputs():
    rng, widths = np.random.default_rng(0), [3, 5, 4]
    layers = torch.tensor(rng.normal(size=(2, count_weights(widths))))
    path, X = rng.normal(size=(2, 3, 2)), torch.tensor(rng.normal(size=(6, 3)))
    whole = StackedMLP(widths, torch.cat([layers, torch.tensor(path).flatten(1)], 1))
    expected = np.pad(X.numpy() @ path, [(0, 0), (0, 0), (0, 2)])
    for inputs in (X, X.expand(2, -1, -1)):
        assert_allclose(whole(inputs) - StackedMLP(widths, layers)(X), expected)


@pytest.mark.parametrize("hidden", [[5], [4, 3]])
@pytest.mark.parametrize("n_located", [1, 3])
def test_the_gradient_through_the_gains_is_the_numerical_one(n_located, hidden):
    rng, widths = np.random.default_rng(0), [16, *hidden, 3]
    columns = np.array([*range(12), 0, 0, 1, 1])
    roles = InputRoles(columns, np.isin(range(16), [12, 13]), np.r_[[0] * 14, 0.5, 1])
    gains = Gains.for_inputs(roles, 3, n_located)
    size = count_weights(widths) + gains.count_extra(16)
    raw = torch.tensor(rng.normal(0, 0.5, (2, size)))
    inputs, slope = (torch.tensor(rng.normal(size=(2, 7, n))) for n in (16, 3))
    network = ScaledBackpropagation(gains, widths, raw)
    assert_allclose(
        network.forward(inputs), StackedMLP(widths, network.weights())(inputs)
    )
    network.backward(slope)

    def loss(k, step):
        moved = raw.clone()
        moved[:, k] += step
        outputs = ScaledBackpropagation(gains, widths, moved).forward(inputs)
        return (outputs * slope).sum((1, 2))

    numerical = [(loss(k, 1e-6) - loss(k, -1e-6)) / 2e-6 for k in range(size)]
    assert_allclose(network.gradient, torch.stack(numerical, 1), 1e-5, 1e-6)
