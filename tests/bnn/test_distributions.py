"""The components of predictive mixtures, against SciPy's and against simulation."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats

from skclue.bnn._likelihoods import PredictiveMixture
from skclue.bnn._likelihoods._distributions import (
    LogNormal,
    NegativeBinomial,
    Normal,
    PointMass,
    _exp_times_ndtr,
    exp_linear,
)

LIMITS = [(-np.inf, np.inf), (0.0, np.inf), (-np.inf, 1.5), (-0.5, 1.5)]


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def components(*values):
    """One network, with a component for each value, and one row."""
    return tensor(values)[None, :, None]


@pytest.mark.parametrize(("low", "high"), LIMITS)
def test_a_normal_piles_up_at_its_limits(low, high):
    ours, theirs = Normal(tensor(0.3), tensor(1.2), low, high), stats.norm(0.3, 1.2)
    inside = [0.1, 0.7, 1.4]
    assert_allclose(ours.log_prob(tensor(inside)), theirs.logpdf(inside))
    assert_allclose(ours.cdf(tensor(inside)), theirs.cdf(inside))
    if low > -np.inf:
        assert_allclose(ours.log_prob(tensor(low)), theirs.logcdf(low))
        assert_allclose(ours.cdf(tensor([low - 1e-9, low])), [0, theirs.cdf(low)])
    if high < np.inf:
        assert_allclose(ours.log_prob(tensor(high)), theirs.logsf(high))
        assert ours.cdf(tensor([high])) == 1

    mean = theirs.expect(lambda z: np.clip(z, low, high))
    variance = theirs.expect(lambda z: (np.clip(z, low, high) - mean) ** 2)
    assert_allclose(ours.moments(), [mean, variance], rtol=1e-6)


def test_far_below_its_knee_a_log_normal_is_scipys():
    ours = LogNormal(tensor(1.0), tensor(0.4), linear_above=9.0, rate=2.0)
    theirs = stats.lognorm(s=0.8, scale=np.exp(-16))
    assert_allclose(ours.moments()[0], theirs.mean(), rtol=1e-6)


@pytest.mark.parametrize("high", [np.inf, 1.5])
@pytest.mark.parametrize(("loc", "scale"), [(-2, 0.3), (0, 1), (1, 3), (4, 0.5)])
def test_a_log_normal_goes_on_as_a_line(loc, scale, high):
    ours = LogNormal(tensor(loc), tensor(scale), high=high, linear_above=0.5, rate=1.3)
    z = stats.norm(loc, scale).ppf((np.arange(200_000) + 0.5) / 200_000)
    values = exp_linear(1.3 * (z.clip(max=high) - 0.5))
    assert_allclose(ours.moments(), [values.mean(), values.var()], 1e-3, 1e-7)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_wide_log_normal_does_not_overflow(dtype):
    scores = torch.linspace(-60, 5, 200, dtype=dtype)
    logs = scores.square() / 2 - 1
    expected = np.exp(logs.double().numpy() + stats.norm.logcdf(scores.double()))
    assert_allclose(_exp_times_ndtr(logs, scores), expected, rtol=5e-4)


@pytest.mark.parametrize(("low", "high"), LIMITS)
def test_quantiles_of_far_apart_and_narrow_normals(low, high):
    rng = np.random.default_rng(0)
    weights = rng.dirichlet([0.5] * 3, (2, 300)).transpose(0, 2, 1)
    loc = rng.normal(0, 3, weights.shape)
    scale = np.exp(rng.uniform(-9, 1, weights.shape))
    normal = Normal(tensor(loc), tensor(scale), low, high)
    mixture = PredictiveMixture(tensor(weights).log(), normal)
    levels = [1e-6, 0.05, 0.5, 0.95]
    for level, found in zip(levels, mixture.quantiles(levels), strict=True):
        assert torch.all(mixture.cdf(found + 1e-9) >= level - 1e-7)
        assert torch.all(mixture.cdf(found - 1e-9) <= level + 1e-7)


@pytest.mark.parametrize(
    ("mean", "shape"), [(0.2, 0.3), (3, 1.5), (400, 2500), (3000, 2500)]
)
def test_negative_binomial(mean, shape):
    ours = NegativeBinomial(tensor(mean), tensor(shape))
    theirs = stats.nbinom(shape, shape / (shape + mean))
    counts = [0, 1, 5, 380]
    assert_allclose(ours.log_prob(tensor(counts)), theirs.logpmf(counts))
    anywhere = [-1, -0.5, 2.5, *counts]
    assert_allclose(ours.cdf(tensor(anywhere)), theirs.cdf(anywhere))
    assert_allclose(ours.moments(), theirs.stats())

    mixture = PredictiveMixture(
        components(0), NegativeBinomial(components(mean), components(shape))
    )
    for level in [0.001, 0.3, 0.5, 0.95, 0.9999]:
        assert mixture.quantile(level) == theirs.ppf(level)


def test_point_masses():
    weights = [0.2, 0.5, 0.3]
    ours = PredictiveMixture(components(*weights).log(), PointMass(components(0, 1, 2)))
    theirs = stats.rv_discrete(values=([0, 1, 2], weights))
    assert_allclose([ours.mean.item(), ours.std.item()], [1.1, theirs.std()])
    assert ours.log_prob(tensor([2])).exp() == pytest.approx(0.3)
    assert ours.log_prob(tensor([3])) == -np.inf
    for level in [0.1, 0.21, 0.69, 0.71, 0.99]:
        assert ours.quantile(level) == theirs.ppf(level)
