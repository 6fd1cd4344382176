import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn import config_context
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skclue import VAEACImputer, VAEImputer
from skclue._table import Layout, Schema, as_table
from skclue.generative._likelihood import RowLikelihood

from ..helpers import customers, numbers, quick_explainer, quick_imputer, quick_vaeac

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


@pytest.mark.parametrize("variance", [1, 0.25, None])
def test_row_likelihood_sums_the_known_cells(variance):
    schema = Schema.infer(as_table(pd.DataFrame({"n": [-1.0, 1.0], "c": ["a", "b"]})))
    layout = Layout(schema, torch.device("cpu"), torch.float64)
    outputs = torch.tensor([0.2, 1.0, 3.0, -1.0, 0, 0], dtype=torch.float64).expand(
        3, -1
    )
    rows = schema.encode(np.array([[0.5, 0], [np.nan, 0], [0.5, np.nan]]))
    result = RowLikelihood(layout, variance).log_prob(outputs, torch.tensor(rows))
    std = np.log1p(np.exp(-1)) + 0.1 if variance is None else variance**0.5
    number, label = stats.norm(0.2, std).logpdf(0.5), special.log_softmax([1, 3])[0]
    assert_allclose(result, [number + label, label, number])


@pytest.mark.slow
def test_a_small_fixed_variance_reconstructs_numbers_and_categories():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(500, 3))).rename(columns=str)
    X["rare"] = rng.choice(["a", "b", "c"], 500, p=[0.8, 0.1, 0.1])
    imputer = VAEImputer(decoder_variance=0.1, n_steps=600, random_state=0).fit(X)
    rebuilt = imputer.decode(imputer.encode(X))
    assert (rebuilt["rare"] == X["rare"]).mean() > 0.98
    assert (rebuilt.iloc[:, :3] - X.iloc[:, :3]).abs().mean(axis=None) < 0.2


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
    ("nothing", "expected"),
    [
        (pd.Series([None] * 4, dtype=object), 0),
        (pd.Series([None] * 4, dtype="Int64"), 0),
        (pd.Series([None] * 4, dtype="string"), "0"),
        (pd.Series([None] * 4, dtype=pd.CategoricalDtype([3, 4])), 3),
        (pl.Series([None] * 4, dtype=pl.String), "0"),
        (pl.Series([None] * 4), 0),
    ],
)
def test_an_empty_column_does_not_stop_the_next_step(nothing, expected):
    frame = pd.DataFrame if isinstance(nothing, pd.Series) else pl.DataFrame
    X = frame({"x": [0.0, 1.0, 10.0, 11.0], "none": nothing})
    model = make_pipeline(quick_imputer(), KMeans(2, random_state=0)).fit(X)
    assert list(model[0].transform(X)["none"]) == [expected] * 4
    assert sorted(model[1].cluster_centers_[:, 0]) == [0.5, 10.5]


def test_an_unseen_category_is_handed_back():
    imputer = quick_imputer().fit(pd.DataFrame({"x": [1, 2], "c": ["a", "b"]}))
    with pytest.warns(UserWarning, match="unseen in training: 'new'"):
        filled = imputer.transform(pd.DataFrame({"x": [1], "c": ["new"]}))
    assert filled["c"].tolist() == ["new"]


DAYS = pd.Series(pd.date_range("2021-03-04", periods=60)).mask(lambda s: s.index < 3)
DATES = {
    "datetime": DAYS,
    "zoned": DAYS.dt.tz_localize("UTC"),
    "objects": DAYS.dt.date,
    "text": DAYS.dt.strftime("%Y-%m-%d"),
    "periods": DAYS.dt.to_period("D"),
    "durations": DAYS - DAYS[5],
    "empty": DAYS.mask(DAYS.index >= 0),
}


def gappy_customers():
    X, y = customers(60)
    return X.assign(income=X["income"].mask(X.index % 5 == 0)), y


@pytest.mark.parametrize("kind", DATES)
def test_dates_are_passed_through_and_not_stored(kind):
    X = gappy_customers()[0].assign(day=DATES[kind])
    imputer = quick_imputer(n_steps=5).fit(X)
    for filled in (imputer.transform(X), *imputer.sample_imputations(X, 1)):
        pd.testing.assert_series_equal(filled["day"], X["day"])
        assert filled["income"].notna().all()
    for new in (imputer.sample(3), imputer.decode(imputer.encode(X))):
        assert new.dtypes.equals(X.dtypes) or kind == "periods"
        assert new.columns[new.isna().any()].tolist() == ["day"]
    assert imputer.get_feature_names_out().tolist() == list(X)
    other = X.assign(day=X["day"].to_numpy()[::-1])
    assert_array_equal(imputer.score_samples(other), imputer.score_samples(X))
    assert "2021" not in repr(imputer._schema_state)


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("ms"), pl.String])
def test_polars_dates_are_passed_through(dtype):
    days = pl.Series([None, datetime.date(2021, 3, 4)] * 2).cast(dtype)
    X = pl.DataFrame({"day": days, "x": [1.0, 2.0, None, 3.0]})
    imputer = quick_vaeac(n_steps=5).fit(X)
    assert imputer.transform(X)["day"].equals(X["day"], check_dtypes=True)
    assert imputer.transform(X)["x"].null_count() == 0
    assert imputer.sample(3).null_count().row(0) == (3, 0)


def test_dates_in_an_array_are_passed_through():
    X = np.array([[datetime.date(2021, 3, 4), 1.0], [None, None]] * 2)
    filled = quick_imputer(n_steps=5).set_output(transform="pandas").fit_transform(X)
    assert filled["x0"].tolist() == X[:, 0].tolist()
    assert filled["x1"].tolist() == [1] * 4


def test_an_imputer_that_saw_dates_serves_as_a_generator():
    X, y = gappy_customers()
    X = X[["income", "debt"]].assign(day=DAYS)
    without_day = make_column_transformer((SimpleImputer(), ["income", "debt"]))
    generator = FrozenEstimator(quick_imputer().fit(X))
    model = make_pipeline(without_day, LogisticRegression())
    explainer = quick_explainer(model, generator=generator).fit(X, y > y.median())
    found = explainer.explain(X[:10])
    pd.testing.assert_series_equal(found.counterfactuals["day"], X["day"][:10])


@pytest.mark.slow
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
