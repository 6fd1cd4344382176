"""Slips and codes are found, and ordinary columns are left alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skclue import write_report
from skclue._table import Schema, as_table
from skclue._table._outliers import find_outliers

from ..helpers import (
    customers,
    quick_explainer,
    quick_imputer,
    quick_regressor,
    quick_truth,
    quick_vaeac,
)

RNG = np.random.default_rng(0)
AGES, FLAG = RNG.integers(18, 90, 400), RNG.random(400) < 0.3
INCOMES = RNG.lognormal(10, 1, 400)
CLAIMS = RNG.normal(500, 80, 400).round()


def wild(cells, **settings):
    """Find the outliers of a column whose rows are all different."""
    cells = np.asarray(cells, float)
    others = np.arange(len(cells))
    return find_outliers(cells, lambda: [cells, others, others], **settings)


@pytest.mark.parametrize("is_target", [False, True])
@pytest.mark.parametrize(
    ("column", "added"),
    [
        (AGES, [999999]),
        (AGES, [999999] * 200),
        (AGES, [4242.5]),
        (AGES, [-1e30]),
        (AGES, [1e30] * 20),
        (AGES, [2**31 - 1] * 20),
        (AGES, [999] * 10),
        (AGES, [-999] * 600),
        (AGES, [-8888] * 30),
        (AGES - 50, [np.float32(-999.9)] * 30),
        (AGES, [-999, -998, 5000, 999999]),
        (AGES, [-7000, 7000]),
        (AGES[:30], [1234567]),
        (AGES % 18, [97, 98, 99] * 6),
        (FLAG, [99]),
        (~FLAG, [5000]),
        (INCOMES, [-999] * 10),
        (INCOMES, [-999.9] * 10),
        (INCOMES, [1e12]),
        (np.r_[CLAIMS, [250_000] * 20], [1e9]),
    ],
)
def test_wild_values_are_found(column, added, is_target):
    assert wild(np.r_[column, added], is_target=is_target) == sorted(set(added))


@pytest.mark.parametrize("is_target", [False, True])
@pytest.mark.parametrize(
    ("column", "added"),
    [
        (CLAIMS, [250_000] * 20),
        (CLAIMS, [250_000] * 2),
        (CLAIMS, [-50_000] * 20),
        (CLAIMS, [180_000, 250_000, 900_000]),
        (CLAIMS, [9999] * 100),
        (np.resize([9, 19, 29], 400), [99] * 12),
        (np.resize([9, 19, 29], 400), [99, 999, 9999] * 8),
        (np.resize([5, 10, 20], 400), [999] * 12),
        (AGES + 0.99, [999.99] * 12),
        (np.resize([1, 2, 3], 400), [99] * 100),
    ],
)
def test_a_value_that_rows_share_is_data(column, added, is_target):
    assert wild(np.r_[column, added], is_target=is_target) == []


@pytest.mark.parametrize("limit", [9999, 99_999])
def test_nines_are_sooner_data_in_a_target(limit):
    cells = np.r_[CLAIMS, [limit] * 20]
    assert wild(cells) == [limit]
    assert wild(cells, is_target=True) == []


ORDINARY = {
    "log-normal": lambda rng, n: rng.lognormal(0, 3, n),
    "pareto": lambda rng, n: rng.pareto(1, n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "rare flag": lambda rng, n: np.arange(n) < 1,
    "rare amounts": lambda rng, n: rng.lognormal(5, 2, n) * (rng.random(n) < 0.03),
    "two groups": lambda rng, n: rng.normal(size=n) + 1000 * (np.arange(n) % 5 == 0),
    "prices": lambda rng, n: np.resize([9, 19, 29, 99], n),
    "percentages": lambda rng, n: rng.integers(0, 100, n),
    "minus one for none": lambda rng, n: rng.integers(-1, 500, n),
}


@pytest.mark.parametrize("kind", ORDINARY)
@pytest.mark.parametrize("n_rows", [30, 300, 3000])
def test_ordinary_columns_are_left_alone(kind, n_rows):
    rng = np.random.default_rng(0)
    for _ in range(20):
        assert wild(ORDINARY[kind](rng, n_rows)) == []


def dirty_customers():
    X, y = customers()
    return X.assign(age=X["age"].mask(X.index % 40 == 0, 999999)), y


def test_a_wild_cell_is_read_as_a_gap_and_squashes_nothing():
    X = dirty_customers()[0]
    clean = as_table(X.replace(999999, np.nan))
    with pytest.warns(UserWarning, match="999999 in column 'age'"):
        schema = Schema.from_state(Schema.infer(as_table(X)).to_state())
    expected = Schema.infer(clean)
    assert_array_equal(
        schema.encode(schema.read(as_table(X))), expected.encode(expected.read(clean))
    )
    # Any other large number is an unfamiliar row, which the model must get to see.
    assert schema.read(as_table(X.assign(age=888888)))[0, 2] == 888888


@pytest.mark.parametrize(
    "make", [quick_regressor, quick_imputer, quick_vaeac, quick_truth, quick_explainer]
)
def test_every_estimator_warns_once(make):
    with pytest.warns(UserWarning, match="slips or codes") as caught:
        make().fit(*dirty_customers())
    assert sum(w.category is UserWarning for w in caught) == 1


@pytest.mark.filterwarnings("ignore:.*slips or codes")
@pytest.mark.parametrize("make", [quick_imputer, quick_vaeac])
def test_an_imputer_fills_wild_cells_as_it_does_gaps(make):
    X = dirty_customers()[0]
    imputer, gappy = make().fit(X), X.replace(999999, np.nan)
    for fill in (imputer.transform, lambda X: imputer.sample_imputations(X, 1, 0)[0]):
        assert_array_equal(fill(X)["age"], fill(gappy)["age"])
        assert fill(X)["age"].max() == gappy["age"].max()
        assert fill(X).dtypes.equals(X.dtypes)


@pytest.mark.filterwarnings("ignore:.*slips or codes")
def test_an_explainer_hands_wild_cells_back_as_they_came():
    X, y = dirty_customers()
    ages = quick_explainer().fit(X, y).explain(X).counterfactuals["age"]
    assert_array_equal(ages == 999999, X["age"] == 999999)


@pytest.mark.parametrize("make", [quick_regressor, quick_explainer, quick_truth])
def test_a_wild_target_is_left_out(make):
    X, y = customers()
    with pytest.warns(UserWarning, match=r"y has .*: -999,.* 2 row") as caught:
        model = make().fit(X, y.mask(y.index < 2, -999))
    assert sum(w.category is UserWarning for w in caught) == 1
    predicted = getattr(model, "estimator_", model).predict(X)
    assert_allclose(predicted.mean(), y.mean(), atol=0.5)


def test_a_rarely_bright_pixel_is_not_wild():
    X = np.random.default_rng(0).uniform(0, 1, (100, 4))
    X[0, 0] = 255
    schema = Schema.infer(as_table(X), image_shape=(2, 2))
    assert schema.pixel_range[1] == 255


def test_a_column_may_vary_only_where_the_target_is_wild():
    X, y = customers(200)
    X["flag"], X["rare"], y[:1] = 0.0, np.nan, 9_999_999
    X.loc[0, ["flag", "rare"]] = 1.0
    with pytest.warns(UserWarning, match="y has values that look like slips"):
        model = quick_regressor(n_steps=300).fit(X, y)
    assert model.score(X[1:], y[1:]) > 0.5


def claims(n_rows=1000):
    """Claims of a few hundred, and total losses wherever the risk is high."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=["risk", *"abc"])
    return X, rng.normal(500, 80, n_rows).round(), X["risk"].to_numpy() > 1.5


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["total loss", "refund", "prices"])
def test_a_target_that_the_columns_predict_is_learnt(kind):
    X, y, is_high = claims()
    large = {"total loss": 50_000, "refund": -50_000, "prices": 99}[kind]
    y = np.where(is_high, large, np.where(y > 500, 9, 19) if large == 99 else y)
    model = quick_regressor(n_steps=1000).fit(X, y)
    assert_allclose(np.median(model.predict(X[X["risk"] > 1.8])), large, rtol=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["total loss", "prices"])
def test_a_target_that_nothing_predicts_keeps_its_mean(kind):
    X, y, _ = claims()
    large, y = (250_000, y) if kind == "total loss" else (99, 9 + y % 3 * 10)
    y = np.where(X.index % 20 == 0, large, y)
    model = quick_regressor(n_steps=1000).fit(X, y)
    assert_allclose(model.predict(X).mean(), y.mean(), rtol=0.2)


@pytest.mark.parametrize("columns", [["z"], ["flag", "z"], ["risk", "a", "z"]])
@pytest.mark.parametrize("n_copies", [1, 3])
def test_a_shared_value_is_kept_in_a_table_of_any_width(columns, n_copies):
    X, y, is_high = claims()
    X = X.assign(flag=is_high, z=np.where(is_high, 250_000, y))[columns]
    assert Schema.infer(as_table(pd.concat([X] * n_copies))).columns[-1].high == 250_000


def test_copies_of_a_row_do_not_vouch_for_its_slip():
    X = claims(200)[0]
    X.loc[0, "a"] = 1e6
    with pytest.warns(UserWarning, match="1000000 in column 'a'"):
        Schema.infer(as_table(pd.concat([X] * 5)))


@pytest.mark.parametrize(
    "make", [quick_regressor, quick_imputer, quick_vaeac, quick_truth, quick_explainer]
)
@pytest.mark.filterwarnings("ignore:.*does not describe", "ignore:.*unstable")
def test_dropping_can_be_turned_off(make):
    X, y = dirty_customers()
    model = make(drop_outliers=False).fit(X, y.mask(y.index < 2, -999))
    for part in (model, getattr(model, "estimator_", model)):
        assert part._schema.columns[2].high == 999999


@pytest.mark.slow
def test_an_explainer_and_its_network_learn_from_a_shared_value():
    X, y = customers(400)
    is_large = X.index % 20 == 0
    X["fee"], y = np.where(is_large, 5000, 10 + X.index % 7), y + 20 * is_large
    explainer = quick_explainer(n_steps=600).fit(X, y)
    e = explainer.explain(X[is_large])
    assert_allclose(e.prediction_before.mean(), y[is_large].mean(), rtol=0.1)
    assert_allclose(e.prediction_after, explainer.estimator_.predict(e.counterfactuals))


@pytest.mark.filterwarnings("ignore:.*slips or codes")
def test_the_report_counts_what_was_left_out(tmp_path):
    X, y = dirty_customers()
    explainer = quick_explainer().fit(X, y.mask(y.index.isin([1, 2]), -999))
    write_report(path := tmp_path / "r.html", explainer.explain(X, top=20))
    text = " ".join(path.read_text("utf-8").split())
    assert "learnt from 118 rows. It left out 2 more" in text
    assert "It took 3 cells for slips or codes" in text
