"""The sampler against posteriors that are known exactly."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats

from skclue._training import resolve_device
from skclue.bnn import _chains
from skclue.bnn._chains import run_chains
from skclue.bnn._network import StackedMLP, initial_weights, tensor_sizes
from skclue.bnn._plan import Plan
from skclue.bnn._prior import GaussianGammaPrior
from skclue.bnn._sghmc import SGHMC

NOISE = 0.5


def assert_same_gaussian(draws, mean, covariance, tolerance):
    """Whitened by the truth, the draws must have mean 0 and identity covariance.

    The tolerances are about three Monte Carlo errors. Averaging over four chains, or
    not scaling a minibatch of a fifth, would be wrong by 3 or more.
    """
    white = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T)
    assert_allclose(white.mean(axis=1), 0, atol=tolerance)
    assert_allclose(np.cov(white), np.eye(len(mean)), atol=tolerance)


@pytest.mark.parametrize(("n_chains", "n_steps"), [(1, 80_000), (4, 20_000)])
@pytest.mark.parametrize("gradient_noise", [0, 3])
def test_recovers_a_gaussian(n_chains, n_steps, gradient_noise):
    mean, covariance = np.array([1.0, -2.0]), np.array([[0.09, 0.06], [0.06, 0.16]])
    centre, precision = torch.tensor(mean), torch.tensor(np.linalg.inv(covariance))
    generator = torch.Generator().manual_seed(0)
    weights = torch.zeros(n_chains, 2, dtype=torch.float64)
    sampler = SGHMC([weights], 0.03, generator=generator)
    noise = gradient_noise * torch.randn(n_steps, n_chains, 2, generator=generator)
    draws = []
    for step in range(n_steps):
        weights.grad = (weights - centre) @ precision + noise[step]
        sampler.step()
        if step == 800:
            sampler.stop_adapting()
        if step % 50 == 0:
            sampler.resample_momentum()
        if step > 1000:
            draws.append(weights.clone())
    assert_same_gaussian(torch.cat(draws).numpy(), mean, covariance, 0.15)


class KnownNoise:
    @staticmethod
    def loss(outputs, targets):
        return ((outputs[..., 0] - targets) / NOISE).square() / 2


class FixedPrior:
    """Strong enough that leaving it out, or scaling it, would move the posterior."""

    PRECISION = 100.0

    def __init__(self, weights, sizes, rng):
        self.precision = torch.full_like(weights.detach(), self.PRECISION)

    def resample(self):
        pass


@pytest.mark.parametrize(("n_chains", "n_steps"), [(1, 20_000), (4, 6_000)])
@pytest.mark.parametrize(
    ("batch_size", "step_size"),
    [(100, 0.015), (20, 0.025)],
    ids=["all rows", "minibatches"],
)
def test_recovers_bayesian_linear_regression(
    n_chains, n_steps, batch_size, step_size, monkeypatch
):
    monkeypatch.setattr(_chains, "GaussianGammaPrior", FixedPrior)
    rng = np.random.default_rng(0)
    X = rng.multivariate_normal([0, 0.5], [[1, 0.6], [0.6, 1]], 100)
    y = X @ [1.0, -0.5] + 0.3 + rng.normal(0, NOISE, 100)
    design = np.column_stack([X, np.ones(100)])
    precision = design.T @ design / NOISE**2 + FixedPrior.PRECISION * np.eye(3)
    covariance = np.linalg.inv(precision)
    mean = covariance @ design.T @ y / NOISE**2

    plan = Plan(
        n_steps, n_chains, n_samples=2000, batch_size=batch_size, step_size=step_size
    )
    inputs, targets = (torch.tensor(a, device=resolve_device("auto")) for a in (X, y))
    run = run_chains(inputs.float(), targets.float(), KnownNoise, [2, 1], plan, rng)
    assert_same_gaussian(run.samples.cpu().numpy(), mean, covariance, 0.25)


def test_one_step_follows_the_update_equations():
    weights = torch.tensor([2.0], dtype=torch.float64)
    prior = torch.tensor([0.5], dtype=torch.float64)
    generator = torch.Generator().manual_seed(3)
    sampler = SGHMC([weights], 0.1, generator=generator, precision=prior)
    weights.grad = torch.tensor([6.0], dtype=torch.float64)
    sampler.step()

    # g = 6 + 0.5 * 2, and V moves half of the way from 1 to g**2, to 25.
    mobility = 0.1**2 / 5
    noise = torch.empty_like(weights).normal_(generator=generator.manual_seed(3)).item()
    expected = 2 - mobility * 7 + np.sqrt(2 * mobility * 0.05 - 0.1**4) * noise
    assert weights.item() == pytest.approx(expected, rel=1e-12)


def test_noise_is_clamped_where_gradients_supply_too_much():
    weights = torch.zeros(2)
    sampler = SGHMC([weights], 0.02, generator=torch.Generator())
    for sign in [1, -1] * 20:  # The clamp binds above 2 * 0.05 / 0.02**2 = 250.
        weights.grad = sign * torch.tensor([200.0, 300.0])
        sampler.step()
    assert sampler.clamped(weights).tolist() == [False, True]


def test_momentum_is_drawn_with_the_mobility_as_variance():
    weights = torch.zeros(20_000)
    sampler = SGHMC([weights], 0.1, generator=torch.Generator().manual_seed(0))
    weights.grad = torch.full_like(weights, 7.0)
    sampler.step()
    sampler.resample_momentum()
    velocity = sampler.state[weights]["velocity"].numpy()
    assert stats.kstest(velocity, stats.norm(0, np.sqrt(0.1**2 / 5)).cdf).pvalue > 0.01


def test_precisions_follow_their_gamma_conditionals():
    weights = torch.tensor([[1.0, 2.0, 3.0, 4.0, 0.5], [0.0, 0.0, 0.0, 0.0, 6.0]])
    prior = GaussianGammaPrior(weights, [4, 1], np.random.default_rng(0))
    draws = []
    for _ in range(1500):
        prior.resample()
        draws.append(prior.precision.numpy().copy())
    draws = np.array(draws)
    assert np.all(draws[..., :4] == draws[..., :1])
    for chain, entry, shape, rate in [
        (0, 0, 12, 25),
        (0, 4, 10.5, 10.125),
        (1, 0, 12, 10),
        (1, 4, 10.5, 28),
    ]:
        truth = stats.gamma(shape, scale=1 / rate)
        assert stats.kstest(draws[:, chain, entry], truth.cdf).pvalue > 0.001


def test_stacked_networks_equal_separate_ones():
    rng, widths = np.random.default_rng(0), [3, 5, 2]
    weights = initial_weights(widths, 4, rng) + 0.1
    X = rng.normal(size=(6, 3))
    outputs = StackedMLP(widths, torch.tensor(weights))(torch.tensor(X)).detach()
    for flat, output in zip(weights, outputs, strict=True):
        w1, b1, w2, b2 = np.split(flat, np.cumsum(tensor_sizes(widths))[:-1])
        hidden = X @ w1.reshape(3, 5) + b1
        assert_allclose(output, hidden / (1 + np.exp(-hidden)) @ w2.reshape(5, 2) + b2)


@pytest.mark.parametrize(
    ("n_steps", "n_samples", "expected"),
    [(100, 20, [60, 70, 80, 90, 100]), (3, 10, [1, 2, 3]), (7, 1, [7])],
)
def test_samples_are_spaced_evenly_up_to_the_last_step(n_steps, n_samples, expected):
    assert list(Plan(n_steps, 4, n_samples, 1, 0.01).sampled_steps) == expected
