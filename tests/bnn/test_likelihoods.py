"""The predictive mixtures against figures worked out by hand or by SciPy."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats

from skclue._task import Entropy, StandardDeviation
from skclue.bnn._likelihoods import (
    LIKELIHOODS,
    ClassProbabilities,
    Gaussian,
    PredictiveMixture,
    fit_likelihood,
    likelihood_from_state,
)
from skclue.bnn._likelihoods._components import measure_sharpness, sharpen
from skclue.bnn._likelihoods._distributions import Normal

from ..helpers import KINDS

RNG = np.random.default_rng(0)
NORMAL, SKEWED = RNG.normal(size=400), RNG.lognormal(3, 1, 400)
#: A family, and training targets that bring out one of its forms.
FORMS = {
    "gaussian": ("gaussian", 5 + NORMAL),
    "mixture": ("mixture", 5 + NORMAL),
    "floored": ("mixture", np.abs(NORMAL)),
    "clipped": ("mixture", 3 * NORMAL.clip(-1, 0.5)),
    "amount": ("amount", SKEWED),
    "zeros and a cap": ("amount", SKEWED.clip(max=60) * (NORMAL > -1)),
    "minimum charge": ("amount", SKEWED.clip(min=10)),
    "count": ("count", (SKEWED / 10).round()),
    "count from 1": ("count", (SKEWED / 10).round() + 1),
    "score": ("score", NORMAL.round()),
}
GAUSSIAN = Gaussian(centre=0.0, unit=1.0)


def column(*values):
    return torch.tensor(values, dtype=torch.float64)[:, None]


def normals(means, stds):
    parts = Normal(means[:, None], stds[:, None])
    return PredictiveMixture(torch.zeros_like(parts.loc), parts)


@pytest.fixture(params=FORMS)
def form(request):
    name, y = FORMS[request.param]
    return likelihood_from_state(LIKELIHOODS[name].fit(y).to_state()), y


def random_outputs(likelihood, *shape):
    size = *shape, len(likelihood.outputs)
    return torch.tensor(np.random.default_rng(1).normal(0, 0.6, size))


def split(predictive, measure=None):
    parts = (measure or StandardDeviation()).split(predictive.members)
    return torch.column_stack([parts[kind] for kind in KINDS])


def test_gaussian_decomposition():
    mixture = normals(column(-4, 4), column(1, 17**0.5))
    assert_allclose(split(mixture), [[5, 3, 4]])


def test_epistemic_spread_survives_a_large_mean_in_single_precision():
    mixture = normals(column(4096.5, 4095.5).float(), column(1, 1).float())
    assert split(mixture)[0, 2] == 0.5


def test_gaussian_mixture_density_and_quantiles():
    mixture = normals(column(-3, 2), column(0.5, 2))
    parts = stats.norm([-3, 2], [0.5, 2])
    assert mixture.log_prob(torch.tensor([1.0])).item() == pytest.approx(
        np.log(parts.pdf(1).mean())
    )
    for probability in [0.001, 0.3, 0.5, 0.95]:
        reached = parts.cdf(mixture.quantile(probability).item()).mean()
        assert reached == pytest.approx(probability, abs=1e-10)


def test_training_loss_is_gaussian_within_three_deviations_and_linear_beyond():
    outputs = torch.tensor([[[1.0, 0.3]]], dtype=torch.float64)
    std = Gaussian(0, 1, surprise=0).pool(outputs[None]).std.item()
    scores = torch.tensor([0, -1, 2.5, 3, 103], dtype=torch.float64)
    loss = GAUSSIAN.loss(outputs, 1 + std * scores)[0]
    assert_allclose(loss[:4], -stats.norm(1, std).logpdf(1 + std * scores[:4]))
    assert_allclose(loss[4] - loss[3], 300)


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [
        ([[0.5, 0.5], [0.5, 0.5]], [1, 1, 0]),
        ([[1, 1e-300], [1e-300, 1]], [1, 0, 1]),
        ([[0.5, 0.5, 1e-300], [1e-300, 0.5, 0.5]], [1.5, 1, 0.5]),
    ],
)
def test_entropy_decomposition(probabilities, expected):
    mixture = ClassProbabilities(
        torch.tensor(probabilities, dtype=torch.float64).log()[:, None]
    )
    assert_allclose(split(mixture, Entropy())[0] / np.log(2), expected, atol=1e-12)


def test_spread_over_missing_cells_is_aleatoric():
    outputs = torch.tensor([[-3.0, -50], [3.0, -50]], dtype=torch.float64)
    one_sample_two_draws = outputs[None, :, None]
    uncertainty = split(GAUSSIAN.pool(one_sample_two_draws))
    assert_allclose(uncertainty, [[3, 3, 0]], atol=1e-6)


def test_the_written_out_slope_is_autograds(form):
    likelihood, y = form
    outputs = random_outputs(likelihood, 2, len(y))
    targets = torch.tensor(likelihood.encode(y)).expand(2, -1)
    losses, slope = likelihood.loss_and_gradient(outputs, targets)
    expected = likelihood.loss(outputs.requires_grad_(), targets)
    expected.sum().backward()
    assert_allclose(losses, expected.detach(), atol=1e-8)
    assert_allclose(slope, outputs.grad, atol=1e-7)


@pytest.mark.parametrize("form", list(FORMS)[1:], indirect=True)
def test_training_and_prediction_use_one_distribution(form):
    likelihood, y = form
    outputs = random_outputs(likelihood, 1, len(y)) / 2
    targets = torch.tensor(likelihood.encode(y))
    predicted = likelihood.pool(outputs[:, None]).log_prob(targets)
    assert_allclose(predicted, -likelihood.loss(outputs, targets)[0], atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("n_draws", [1, 4])
def test_moments_quantiles_and_density_describe_one_distribution(form, n_draws):
    """Simulate by inverting the cdf, and integrate the density in the user's units."""
    likelihood, _ = form
    outputs = random_outputs(likelihood, 3, n_draws, 1)
    mixture = likelihood.pool(outputs)
    levels = (np.arange(300) + 0.5) / 300
    draws = likelihood.decode(np.array([mixture.quantile(p).item() for p in levels]))
    standard = (draws - likelihood.centre) / likelihood.unit
    total = split(mixture)[0, 0].item()
    assert standard.mean() == pytest.approx(
        mixture.mean.mean().item(), abs=0.02 * total
    )
    assert standard.std() == pytest.approx(total, rel=0.05)

    def probability(y):
        many = likelihood.pool(outputs.expand(-1, -1, len(y), -1))
        encoded = many.log_prob(torch.tensor(likelihood.encode(y))).numpy()
        return np.exp(encoded + likelihood.log_jacobian(y))

    values, counts = np.unique(draws, return_counts=True)
    assert_allclose(
        probability(values)[counts > 1], counts[counts > 1] / 300, atol=0.004
    )
    if isinstance(mixture.components, Normal):
        first, *_, last = np.flatnonzero(np.isin(draws, values[counts == 1]))
        grid = np.linspace(draws[first], draws[last], 20_000)
        mass = np.trapezoid(probability(grid), grid)
        assert mass == pytest.approx(levels[last] - levels[first], abs=1e-3)


@pytest.mark.parametrize(
    ("form", "impossible"),
    [
        ("floored", [-0.1]),
        ("clipped", [-3.1, 1.6]),
        ("amount", [-1, 0]),
        ("zeros and a cap", [-1, 61]),
        ("count", [-1, 0.5]),
        ("score", [0.5, 50]),
    ],
    indirect=["form"],
)
def test_impossible_targets_have_no_probability(form, impossible):
    likelihood, y = form[0], np.array(impossible, dtype=float)
    mixture = likelihood.pool(random_outputs(likelihood, 3, 1, len(y)))
    encoded = mixture.log_prob(torch.tensor(likelihood.encode(y))).numpy()
    assert np.all(encoded + likelihood.log_jacobian(y) == -np.inf)


def test_wild_outputs_give_finite_figures_and_slopes(form):
    likelihood, y = form
    outputs = (50 * random_outputs(likelihood, 5, 1, len(y))).requires_grad_()
    uncertainty = split(likelihood.pool(outputs))
    uncertainty.sum().backward()
    assert uncertainty.isfinite().all()
    assert outputs.grad.isfinite().all()

    targets = torch.tensor(likelihood.encode(y)).float().expand(5, -1)
    for result in likelihood.loss_and_gradient(outputs[:, 0].detach().float(), targets):
        assert result.isfinite().all()


def test_a_repeated_value_cannot_get_a_spike():
    y = (2 * NORMAL).round() / 2
    likelihood = LIKELIHOODS["mixture"].fit(y)
    narrowest = torch.zeros(1, 1, 1, len(likelihood.outputs), dtype=torch.float64)
    narrowest[..., 1 + likelihood.n_components] = -50
    peak = likelihood.pool(narrowest).log_prob(torch.zeros(1)).exp() / likelihood.unit
    assert peak.item() * 0.5 == pytest.approx(1)


def targets_of_every_kind():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 1000))
    rate = np.exp(1 + 0.6 * x)
    return x[:, None], {
        "normal": (x + noise, "mixture"),
        "heavy tails": (x + rng.standard_t(2, 1000), "mixture"),
        "temperature": (22 + 3 * x + noise, "mixture"),
        "whole temperature": ((22 + 3 * x + noise).round(), "mixture"),
        "year": ((1980 + 15 * x).round(), "mixture"),
        "price": (np.exp(9 + 0.6 * x), "amount"),
        "whole price": (np.exp(9 + 0.6 * x).round(), "amount"),
        "claim": (np.exp(5 + x) * (noise > 1.5), "amount"),
        "fee": (np.exp(3 + x).clip(min=10), "amount"),
        "wide count without noise": ((3 * rate).round(), "amount"),
        "poisson": (rng.poisson(rate), "count"),
        "rare events": (rng.poisson(rate / 10), "count"),
        "overdispersed": (rng.poisson(rate * np.exp(noise)), "count"),
        "count without noise": (rate.round().clip(max=10), "score"),
        "stars": ((4 + x + noise).round().clip(1, 5), "score"),
        "flag": (noise > 0, "score"),
        "constant": (np.full(1000, 3), "gaussian"),
    }


@pytest.mark.parametrize("kind", targets_of_every_kind()[1])
def test_the_choice_suits_the_target(kind):
    X, targets = targets_of_every_kind()
    y, expected = targets[kind]
    chosen = fit_likelihood("auto", X, y.astype(float), np.random.default_rng(0))
    assert chosen.name == expected


@pytest.mark.parametrize(
    ("y", "low", "high"),
    [
        (20 + 4 * NORMAL, -np.inf, np.inf),
        (np.abs(NORMAL), 0, np.inf),
        ((70 + 30 * NORMAL).clip(-50, 100), -np.inf, 100),
        (NORMAL.clip(min=-1), -1, np.inf),
        (NORMAL.round(1), -np.inf, np.inf),
    ],
    ids=["merely positive", "magnitude", "capped", "floored", "rounded"],
)
def test_limits_need_evidence(y, low, high):
    likelihood = LIKELIHOODS["mixture"].fit(y)
    assert (likelihood.low, likelihood.high) == (low, high)


@pytest.mark.parametrize("own_error", [0.0, 1.0])
def test_only_errors_that_cancel_between_chains_are_taken_off(own_error):
    rng = np.random.default_rng(0)
    targets, errors = rng.normal(0, 0.3, 2000), rng.normal(0, own_error, (4, 1, 2000))
    loc = torch.tensor(
        np.tile(errors, (25, 1, 1)) + rng.normal(0, 0.02, (100, 1, 2000))
    )
    scale = torch.full_like(loc, np.hypot(0.3, own_error))
    sharpness = measure_sharpness(0 * loc, loc, scale, torch.tensor(targets), 4)
    assert 0.3 < sharpness < 0.5 if own_error else sharpness == 1


def test_sharpening_spares_other_modes():
    loc = torch.tensor([[-0.1, 50], [0, 51], [0.1, 52]])[..., None]
    log_weights = torch.tensor([0.9, 0.1]).log().expand(3, 2)[..., None]
    new_loc, new_scale = sharpen(log_weights, loc, torch.ones_like(loc), 0.5)
    assert_allclose(new_loc[..., 0], [[-0.05, 50], [0, 51], [0.05, 52]], atol=1e-3)
    assert_allclose(new_scale[..., 0], [[0.5, 1]] * 3, atol=0.01)
