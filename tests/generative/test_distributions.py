"""Draws and densities, against distributions that are known exactly."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import make_blobs

from skclue import VAEACImputer, VAEImputer
from skclue.generative._likelihood import Normal, add_gumbel_noise

from ..helpers import customers, quick_imputer, quick_vaeac

pytestmark = pytest.mark.slow

MEAN, SCALE = np.array([0, 100, -5]), np.array([1, 20, 0.1])
COVARIANCE = np.outer(SCALE, SCALE) * 0.8 ** np.abs(np.subtract.outer(*[range(3)] * 2))
GAUSSIAN = stats.multivariate_normal(MEAN, COVARIANCE)
X, NEW = GAUSSIAN.rvs(2000, random_state=0), GAUSSIAN.rvs(500, random_state=1)
both = pytest.mark.parametrize("make", [quick_imputer, quick_vaeac])


@pytest.fixture(
    scope="module",
    params=[
        (VAEImputer, False),
        (VAEImputer, True),
        (VAEACImputer, False),
        (VAEACImputer, True),
    ],
    ids=str,
)
def model(request):
    kind, two_level = request.param
    return kind(two_level=two_level, n_steps=1200, width=32, random_state=0).fit(X)


def test_the_density_is_in_the_columns_own_units(model):
    errors = model.score_samples(NEW) - GAUSSIAN.logpdf(NEW)
    # Above 0, it would not be a density at all.
    assert -0.15 < errors.mean() < 0.03
    assert np.abs(errors).mean() < 0.3


def test_the_density_of_a_row_with_gaps_is_the_marginal(model):
    errors = model.score_samples(NEW * [np.nan, 1, np.nan]) - stats.norm(
        100, 20
    ).logpdf(NEW[:, 1])
    assert np.abs(errors).mean() < 0.2
    assert_allclose(model.score_samples(np.full((1, 3), np.nan)), 0, atol=0.1)


def test_samples_have_the_right_moments(model):
    rows = model.sample(20_000, random_state=0)
    assert_allclose((rows.mean(axis=0) - X.mean(axis=0)) / SCALE, 0, atol=0.07)
    assert_allclose(rows.std(axis=0), X.std(axis=0), rtol=0.05)
    assert_allclose(np.corrcoef(rows.T), np.corrcoef(X.T), atol=0.06)


def test_imputations_follow_the_joint_conditional(model):
    gappy = np.tile([1, np.nan, np.nan], (1000, 1))
    tables = model.sample_imputations(gappy, 3, random_state=0)
    draws = (np.concatenate(tables) - MEAN) / SCALE
    assert_array_equal(draws[:, 0], 1)
    assert_allclose(draws.mean(axis=0), [1, 0.8, 0.64], atol=0.12)
    assert_allclose(np.cov(draws.T)[1:, 1:], [[0.36, 0.288], [0.288, 0.59]], atol=0.12)


def test_the_second_level_is_a_density_that_fits_better():
    corners = [[0, 0], [0, 2], [2, 0], [2, 2]]
    blobs, new = (
        make_blobs(1000, centers=corners, cluster_std=0.15, random_state=k)[0]
        for k in (0, 1)
    )
    one, two = (
        quick_imputer(n_steps=600, width=32, two_level=flag).fit(blobs)
        for flag in (False, True)
    )
    assert two.score_samples(new).mean() > one.score_samples(new).mean() + 0.05
    grid = np.mgrid[-1:3:0.1, -1:3:0.1].reshape(2, -1).T
    assert np.exp(two.score_samples(grid)).sum() * 0.01 == pytest.approx(1, abs=0.06)
    assert_array_equal(*(m.transform([[2, np.nan]]) for m in (one, two)))


@both
def test_categories_are_drawn_in_proportion(make):
    rng = np.random.default_rng(0)
    wet = rng.random(1500) < 0.3
    table = pd.DataFrame(
        {"wet": wet, "coat": np.where(rng.random(1500) < 0.2 + 0.6 * wet, "on", "off")}
    )
    imputer = make(n_steps=800, width=32).fit(table)
    assert imputer.sample(4000, 0)["wet"].mean() == pytest.approx(0.3, abs=0.05)
    tables = imputer.sample_imputations(table.assign(coat=None), 4, random_state=0)
    filled = pd.concat(tables)
    coats = (filled["coat"] == "on").groupby(filled["wet"]).mean()
    assert_allclose(coats, [0.2, 0.8], atol=0.08)
    assert np.exp(
        imputer.score_samples(table.drop_duplicates())
    ).sum() == pytest.approx(1, abs=0.03)


@both
def test_draws_are_valid_tables_and_follow_their_seed(make):
    table = customers()[0].astype({"plan": "category"}).assign(same=3)
    imputer = make(two_level=True).fit(table)
    gappy = table.assign(debt=table["debt"].where(table["owner"]))
    for draw in [
        lambda seed: imputer.sample(120, seed),
        lambda seed: imputer.sample_imputations(gappy, 2, seed)[1],
    ]:
        pd.testing.assert_frame_equal(draw(1), draw(1))
        pd.testing.assert_series_equal(draw(1).dtypes, table.dtypes)
        assert not draw(None).equals(draw(None))
        assert draw(1)["debt"].between(*table["debt"].agg(["min", "max"])).all()
        assert set(draw(1)["same"]) == {3}
    first, second = imputer.sample_imputations(gappy, 2)
    assert_array_equal((first != second).any(axis=1), ~table["owner"])
    assert_allclose(
        imputer.score_samples(gappy)[5:8], imputer.score_samples(gappy[5:8])
    )
    with pytest.raises(ValueError, match="n_imputations must be"):
        imputer.sample_imputations(gappy, 0)
    with pytest.raises(ValueError, match="n_samples must be"):
        imputer.sample(-1)


def test_the_divergence_and_the_gumbel_draws():
    normal = Normal(torch.tensor([[1.0, 0]]), torch.tensor([[2.0, 1]]))
    assert float(normal.divergence()) == pytest.approx(2 - np.log(2))
    logits = torch.tensor([0.1, 0.2, 0.7]).log().expand(20_000, 3)
    drawn = add_gumbel_noise(logits, torch.Generator().manual_seed(0)).argmax(1)
    assert_allclose(drawn.bincount() / 20_000, [0.1, 0.2, 0.7], atol=0.01)
