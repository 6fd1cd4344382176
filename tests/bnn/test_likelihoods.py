"""The predictive mixtures against figures worked out by hand or by SciPy."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats

from skclue.bnn._likelihoods import Categorical, Gaussian


def column(*values):
    return torch.tensor(values, dtype=torch.float64)[:, None]


def test_gaussian_decomposition():
    mixture = Gaussian(mean=column(-4, 4), std=column(1, 17**0.5))
    assert_allclose(mixture.uncertainty(), [[5, 3, 4]])


def test_epistemic_spread_survives_a_large_mean_in_single_precision():
    mixture = Gaussian(column(4096.5, 4095.5).float(), column(1, 1).float())
    assert mixture.uncertainty()[0, 2] == 0.5


def test_gaussian_mixture_density_and_quantiles():
    mixture = Gaussian(mean=column(-3, 2), std=column(0.5, 2))
    parts = stats.norm([-3, 2], [0.5, 2])
    assert mixture.log_prob(torch.tensor([1.0])).item() == pytest.approx(
        np.log(parts.pdf(1).mean())
    )
    for probability in [0.001, 0.3, 0.5, 0.95]:
        reached = parts.cdf(mixture.quantile(probability).item()).mean()
        assert reached == pytest.approx(probability, abs=1e-10)


def test_training_loss_is_gaussian_within_three_deviations_and_linear_beyond():
    outputs = torch.tensor([[[1.0, 0.3]]], dtype=torch.float64)
    std = Gaussian.pool(outputs[None]).std.item()
    scores = torch.tensor([0, -1, 2.5, 3, 103], dtype=torch.float64)
    loss = Gaussian.loss(outputs, 1 + std * scores)[0]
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
    mixture = Categorical(
        torch.tensor(probabilities, dtype=torch.float64).log()[:, None]
    )
    assert_allclose(mixture.uncertainty()[0] / np.log(2), expected, atol=1e-12)


def test_spread_over_missing_cells_is_aleatoric():
    outputs = torch.tensor([[-3.0, -50], [3.0, -50]], dtype=torch.float64)
    one_sample_two_draws = outputs[None, :, None]
    uncertainty = Gaussian.pool(one_sample_two_draws).uncertainty()
    assert_allclose(uncertainty, [[3, 3, 0]], atol=1e-6)
