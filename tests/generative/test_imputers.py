import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn import config_context

from skclue import VAEACImputer, VAEImputer
from skclue._table import Layout, Schema, as_table
from skclue.generative._likelihood import RowLikelihood

from ..helpers import customers, numbers, quick_imputer, quick_vaeac

both = pytest.mark.parametrize("make", [quick_imputer, quick_vaeac])


@pytest.mark.slow
@pytest.mark.parametrize("gaps_in_training", [True, False])
@pytest.mark.parametrize("kind", [VAEImputer, VAEACImputer])
def test_imputations_approach_the_exact_conditional_mean(kind, gaps_in_training):
    rng = np.random.default_rng(0)
    covariance = 0.8 ** np.abs(np.subtract.outer(np.arange(10), np.arange(10)))
    X = rng.multivariate_normal(np.zeros(10), covariance, 1000)
    hidden = rng.random(X.shape) < 0.05
    exact, incomplete = X.copy(), np.where(hidden, np.nan, X)
    for row, lost in zip(exact, hidden, strict=True):
        weights = np.linalg.solve(covariance[np.ix_(~lost, ~lost)], row[~lost])
        row[lost] = covariance[np.ix_(lost, ~lost)] @ weights

    imputer = kind(random_state=0)
    filled = imputer.fit(incomplete if gaps_in_training else X).transform(incomplete)
    # Filling in the mean would be off by 0.87.
    assert np.sqrt(np.mean((filled - exact)[hidden] ** 2)) < 0.2
    assert_array_equal(filled[~hidden], X[~hidden])


@pytest.mark.slow
@both
def test_learns_mixed_columns_though_no_row_is_complete(make):
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=600)
    X = pd.DataFrame(
        {
            "kind": pd.Categorical.from_codes(kind, ["ant", "bee", "cow"]),
            "size": pd.array(np.array([10, 30, 20])[kind] + rng.integers(-1, 2, 600)),
            "mass": np.array([5.0, 1.0, 3.0])[kind] + rng.normal(0, 0.1, 600),
        }
    )
    hidden = np.eye(3, dtype=bool)[np.arange(600) % 3]
    filled = make(n_steps=800, width=64).fit_transform(X.mask(hidden))
    pd.testing.assert_series_equal(filled.dtypes, X.dtypes)
    assert np.mean(filled["kind"] == X["kind"]) > 0.98
    assert np.abs(filled["size"] - X["size"])[hidden[:, 1]].mean() < 1.5
    assert np.abs(filled["mass"] - X["mass"])[hidden[:, 2]].mean() < 0.3


@pytest.mark.parametrize("learns_variance", [False, True])
def test_row_likelihood_sums_the_known_cells(learns_variance):
    schema = Schema.infer(as_table(pd.DataFrame({"n": [-1.0, 1.0], "c": ["a", "b"]})))
    layout = Layout(schema, torch.device("cpu"), torch.float64)
    outputs = torch.tensor([0.2, 1.0, 3.0, -1.0, 0, 0], dtype=torch.float64).expand(
        3, -1
    )
    rows = schema.encode(np.array([[0.5, 0], [np.nan, 0], [0.5, np.nan]]))
    result = RowLikelihood(layout, learns_variance).log_prob(
        outputs, torch.tensor(rows)
    )
    std = np.log1p(np.exp(-1)) + 0.1 if learns_variance else 1
    number, label = stats.norm(0.2, std).logpdf(0.5), special.log_softmax([1, 3])[0]
    assert_allclose(result, [number + label, label, number])


@pytest.mark.slow
@both
def test_codes_decode_to_the_rows_that_they_came_from(make):
    X, _ = customers(300)
    X["limit"] = X["income"] / 10 + 500
    imputer = make(n_steps=600, width=64).fit(X)
    codes = imputer.encode(X)
    rebuilt = imputer.decode(codes)
    assert codes.shape == (300, imputer.latent_dim_)
    pd.testing.assert_series_equal(rebuilt.dtypes, X.dtypes)
    assert rebuilt["income"].corr(X["income"]) > 0.95
    with pytest.raises(ValueError, match="latent space has 6 dimensions"):
        imputer.decode(codes[:, :2])


@both
def test_a_row_is_filled_alike_in_any_company(make):
    X = numbers(300)[0]
    X[np.random.default_rng(0).random(X.shape) < 0.4] = np.nan
    imputer = make().fit(X)
    alone = np.concatenate([imputer.transform(row[None]) for row in X[::30]])
    assert_allclose(imputer.transform(X)[::30], alone, rtol=1e-10)


@both
def test_whole_columns_are_rounded_unless_that_is_turned_off(make):
    X = numbers()[0]
    X[::4, 2] = np.nan
    assert not np.any(make().fit_transform(X)[::4, 2] % 1)
    assert np.all(make(integer_features=None).fit_transform(X)[::4, 2] % 1)


@both
def test_polars_nulls_and_nans_are_both_filled(make):
    X = pl.DataFrame(
        {
            "n": [1.0, 2.5, None, float("nan")],
            "i": [None, 1, 5, 9],
            "c": [*"ab", None, "a"],
        }
    )
    filled = make().fit_transform(X)
    assert filled.schema == X.schema
    assert not as_table(filled).missing().any()


@both
def test_columns_that_never_varied_are_filled_with_what_is_known(make):
    X = pd.DataFrame(
        {"x": [1.0, 2.0], "one": [0.1, None], "c": ["a", None], "none": np.nan}
    )
    assert make().fit_transform(X).iloc[1].tolist() == [2, 0.1, "a", 0]


@pytest.mark.parametrize(
    ("name", "frame"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)]
)
@pytest.mark.parametrize("given", [np.array, pd.DataFrame, pl.DataFrame])
def test_set_output_overrides_the_container(name, frame, given):
    X = given(np.array([[1.0, 2.0], [np.nan, 3.5], [4.0, 5.0]]))
    results = [quick_imputer().set_output(transform=name).fit_transform(X)]
    with config_context(transform_output=name):
        results.append(quick_imputer().fit_transform(X))
    for result in results:
        assert isinstance(result, frame)
        assert_array_equal(result, quick_imputer().fit_transform(X))


@pytest.mark.slow
@both
def test_automatic_training_stops_before_it_memorises_noise(make):
    X, new = np.random.default_rng(0).normal(size=(2, 100, 8))
    stopped, long = (make(n_steps=n, width=48).fit(X) for n in ("auto", 1000))
    assert stopped.n_steps_ < long.n_steps_ == 1000
    new[:, 0] = np.nan
    # Nothing can be told from the other columns, so the best guess is 0.
    assert stopped.transform(new)[:, 0].std() < 0.7 * long.transform(new)[:, 0].std()
