"""The Markov chain methods against posteriors that are known exactly."""

import numpy as np
import pytest
import torch
from scipy import stats

from skclue.bnn._inference._base import DECAY_SHARE, Plan
from skclue.bnn._inference._psgld import PSGLD
from skclue.bnn._inference._sghmc import SGHMC

from .problems import LinearRegression, assert_same_gaussian


def make(sampler, weights, step_size, precision=0.0, **settings):
    step_size, precision = weights.new_tensor(step_size), weights.new_tensor(precision)
    generator = torch.Generator().manual_seed(3)
    return sampler(weights, step_size, precision, generator, **settings)


def first_noise(weights):
    generator = torch.Generator().manual_seed(3)
    return torch.empty_like(weights).normal_(generator=generator).item()


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "step_size"), [(SGHMC, 0.03), (PSGLD, 0.02)])
@pytest.mark.parametrize("gradient_noise", [0, 10])
def test_recovers_a_gaussian(kind, step_size, gradient_noise):
    mean, covariance = np.array([1.0, -2.0]), np.array([[0.09, 0.06], [0.06, 0.16]])
    centre, precision = torch.tensor(mean), torch.tensor(np.linalg.inv(covariance))
    weights = torch.zeros(2000, 2, dtype=torch.float64)
    sampler = make(kind, weights, step_size, noise_share=min(gradient_noise, 1))
    generator = torch.Generator().manual_seed(0)
    for step in range(3000):
        noise = gradient_noise * torch.randn(weights.shape, generator=generator)
        weights.grad = (weights - centre) @ precision + noise
        sampler.set_adapting(step < 1500)
        sampler.step()
    assert_same_gaussian(weights.numpy(), mean, covariance, 0.12)


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [100, 20], ids=["all rows", "minibatches"])
@pytest.mark.parametrize(
    ("method", "step_size", "n_chains", "n_steps"),
    [
        ("sghmc", 0.02, 1, 25_000),
        ("sghmc", 0.015, 40, 2000),
        ("psgld", 0.004, 40, 3000),
    ],
)
def test_recovers_bayesian_linear_regression(
    method, step_size, n_chains, n_steps, batch_size
):
    truth = LinearRegression()
    draws = truth.sample(method, Plan(n_steps, n_chains, 4000, batch_size, step_size))
    assert_same_gaussian(draws, truth.mean, np.linalg.inv(truth.precision), 0.2)


def test_one_step_of_sghmc_follows_the_update_equations():
    weights = torch.tensor([2.0], dtype=torch.float64)
    weights.grad = torch.tensor([2.0], dtype=torch.float64)
    make(SGHMC, weights, 0.1, precision=0.5, noise_share=0.8).step()

    # g = 2 + 0.5 * 2, and V moves half of the way from 1 to g**2, to 5.
    mobility = 0.1**2 / np.sqrt(5)
    noise = np.sqrt(2 * mobility * 0.05 - 0.8 * 0.1**4) * first_noise(weights)
    assert weights.item() == pytest.approx(2 - mobility * 3 + noise, rel=1e-12)


def test_one_step_of_psgld_follows_the_update_equations():
    weights = torch.tensor([2.0], dtype=torch.float64)
    weights.grad = torch.tensor([2.0], dtype=torch.float64)
    make(PSGLD, weights, 0.1, precision=0.5, noise_share=0.8).step()

    mobility = 0.1 / 3
    noise = np.sqrt(mobility - 0.8 * 0.1**2 / 4) * first_noise(weights)
    assert weights.item() == pytest.approx(2 - mobility * 3 / 2 + noise, rel=1e-12)


@pytest.mark.parametrize(("kind", "step_size"), [(SGHMC, 0.02), (PSGLD, 0.016)])
def test_noise_is_clamped_where_gradients_supply_too_much(kind, step_size):
    weights = torch.zeros(2)
    sampler = make(kind, weights, step_size)
    for sign in [1, -1] * 400:  # The clamp binds above 2 * 0.05 / 0.02**2 = 4 / 0.016.
        weights.grad = sign * torch.tensor([200.0, 300.0])
        sampler.step()
    assert sampler.clamped().tolist() == [False, True]


def test_a_freak_gradient_is_cut_in_its_own_chain_alone():
    def moved(gradients):
        weights = torch.zeros(2, 9)
        weights.grad = torch.tensor(gradients)[:, None].repeat(1, 9)
        make(SGHMC, weights, 0.1).step()
        return weights

    assert torch.allclose(moved([1e6, 1.0]), moved([4.0, 1.0]))
    assert not torch.allclose(moved([3.0, 1.0]), moved([4.0, 1.0]))


def test_momentum_is_drawn_with_the_mobility_as_variance():
    weights = torch.zeros(20_000)
    sampler = make(SGHMC, weights, 0.1)
    weights.grad = torch.full_like(weights, 3.0)
    sampler.step()
    sampler.resample_momentum()
    velocity = sampler.state[weights]["velocity"].numpy()
    assert stats.kstest(velocity, stats.norm(0, 0.1 / 5**0.25).cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("n_steps", "n_samples", "expected"),
    [(100, 20, [76, 82, 88, 94, 100]), (3, 10, [1, 2, 3]), (7, 1, [7])],
)
def test_samples_are_spaced_evenly_up_to_the_last_step(n_steps, n_samples, expected):
    assert list(Plan(n_steps, 4, n_samples, 1).sampled_steps) == expected


def test_a_plan_is_cut_short_only_once_the_loss_has_settled():
    plan = Plan(6000, 4, 100, 128, stops_early=True)
    flat = np.ones((900, 4))
    falling = flat - 0.1 * np.log2(np.arange(1, 901))[:, None]
    short = plan.given(flat, n_rows=1000)
    # The steps begin to decay at once.
    assert short.n_burn_in_steps * (1 - DECAY_SHARE) == pytest.approx(900, abs=1)
    assert plan.given(falling, n_rows=1000) == plan
    assert plan.given(flat[:500], n_rows=1000) == plan
    assert plan.given(flat, n_rows=100_000) == plan
    assert Plan(6000, 4, 100, 128).given(flat, n_rows=1000).n_steps == 6000
