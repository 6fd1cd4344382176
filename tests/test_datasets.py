"""The synthetic tables agree with the truth that comes with them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skclue.datasets import make_uncertain_classification, make_uncertain_regression

both = pytest.mark.parametrize(
    "make", [make_uncertain_regression, make_uncertain_classification]
)


@pytest.mark.parametrize("mixed", [False, True])
def test_targets_follow_the_truth(mixed):
    X, y, truth = make_uncertain_regression(20_000, mixed=mixed, random_state=0)
    scores = (y - truth.predict(X)) / truth.predict_uncertainty(X).total
    assert stats.kstest(scores, "norm").pvalue > 0.01

    X, y, truth = make_uncertain_classification(20_000, mixed=mixed, random_state=0)
    chances = truth.predict_proba(X)
    log_loss = -np.log(chances[np.arange(len(y)), y]).mean()
    assert log_loss == pytest.approx(
        truth.predict_uncertainty(X).total.mean(), abs=0.01
    )
    assert np.mean(truth.predict(X) == y) == pytest.approx(
        chances.max(1).mean(), abs=0.01
    )


def test_the_density_is_that_of_the_samples():
    truth = make_uncertain_regression(n_features=4)[2]
    X, _ = truth.sample(20_000, random_state=0)
    covariance = 0.6 ** np.abs(np.subtract.outer(range(4), range(4)))
    assert_allclose(X.cov(), covariance, atol=0.04)
    assert_allclose(
        truth.score_samples(X), stats.multivariate_normal(cov=covariance).logpdf(X)
    )

    mixed = make_uncertain_regression(n_features=4, mixed=True)[2]
    X, _ = mixed.sample(20_000, random_state=0)
    # If these are the chances of the three labels, their reciprocals average to the
    # number of combinations that are counted.
    chances = np.exp(mixed.score_samples(X) - truth.score_samples(X.iloc[:, :4]))
    assert np.mean(X["count"].between(4, 6) / chances) == pytest.approx(
        3 * 2 * 3, rel=0.08
    )


@both
def test_the_causes_are_where_the_truth_says(make):
    X, _, truth = make(5000, n_causes=3, random_state=0)
    assert (truth.aleatoric_causes, truth.epistemic_cause) == (
        ["x0", "x3", "x6"],
        "x11",
    )
    calm = X.assign(x0=-2, x3=-2, x6=-2)
    for name in truth.aleatoric_causes:
        noisy = truth.predict_uncertainty(calm.assign(**{name: 3}))
        assert noisy.aleatoric.mean() > 3 * truth.predict_uncertainty(calm).total.mean()
        assert not noisy.epistemic.any()
    population, _ = truth.sample(5000, random_state=0)
    assert np.mean(X["x11"] > 1) < 0.01 < 0.14 < np.mean(population["x11"] > 1)


@both
def test_mixed_columns_are_read_from_any_container(make):
    X, y, truth = make(50, 2, mixed=True, random_state=0)
    assert X.dtypes.astype(str).tolist()[1:] == ["float64", "category", "bool", "int64"]
    for table in [X.to_numpy(), pl.from_pandas(X), X.astype({"colour": str})]:
        assert_array_equal(truth.predict(table), truth.predict(X))
        assert_array_equal(truth.score_samples(table), truth.score_samples(X))
    again = make(50, 2, mixed=True, random_state=0)
    pd.testing.assert_frame_equal(again[0], X)
    assert_array_equal(again[1], y)


@both
def test_bad_input_is_refused(make):
    with pytest.raises(ValueError, match="n_samples must be"):
        make(0)
    with pytest.raises(ValueError, match="n_features=3 is too few for n_causes=3"):
        make(n_features=3, n_causes=3)
    X, _, truth = make(5, 2, mixed=True)
    for table, message in [
        (X.assign(x1=np.nan), "missing cells in 'x1'"),
        (X.assign(colour="pink"), "'colour' holds 'pink'"),
        (X.iloc[:, ::-1], "same order"),
        (X.to_numpy()[:, :2], "X has 2 features, but the truth has 5"),
    ]:
        with pytest.raises(ValueError, match=message):
            truth.predict(table)
