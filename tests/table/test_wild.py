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


@pytest.mark.parametrize(
    ("column", "added"),
    [
        (AGES, [999999]),
        (AGES, [4242.5]),
        (AGES, [-1e30]),
        (AGES, [999] * 10),
        (AGES, [-999] * 600),
        (AGES, [-8888] * 30),
        (AGES, [-999, -998, 5000, 5100, 999999]),
        (AGES, [-7000, 7000]),
        (AGES[:30], [1234567]),
        (FLAG, [99]),
        (~FLAG, [5000]),
        (INCOMES, [-999] * 10),
        (INCOMES, [1e12]),
    ],
)
def test_wild_values_are_found(column, added):
    assert find_outliers(np.r_[column, added].astype(float)) == sorted(set(added))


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
        assert find_outliers(ORDINARY[kind](rng, n_rows).astype(float)) == []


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
def test_wild_cells_are_handed_back_as_they_came():
    X, y = dirty_customers()
    assert_array_equal(quick_imputer().fit(X).transform(X)["age"], X["age"])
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


@pytest.mark.parametrize("kind", ["total loss", "refund", "prices"])
def test_a_target_that_the_columns_predict_is_learnt(kind):
    X, y, is_high = claims()
    large = {"total loss": 50_000, "refund": -50_000, "prices": 99}[kind]
    y = np.where(is_high, large, np.where(y > 500, 9, 19) if large == 99 else y)
    assert find_outliers(y.astype(float)) == [large]
    model = quick_regressor(n_steps=1000).fit(X, y)
    assert_allclose(np.median(model.predict(X[X["risk"] > 1.8])), large, rtol=0.15)


@pytest.mark.filterwarnings("ignore:.*slips or codes")
def test_only_what_nothing_predicts_is_wild():
    X, y, is_high = claims()
    by_chance = np.arange(len(X)) % 25 == 0

    def wild(cells, target=None, **others):
        table = as_table(X.assign(**others, z=cells))
        return Schema.infer(table, target=target).columns[-1].wild

    assert wild(np.where(is_high, 50_000, y)) == []
    assert wild(np.where(is_high & (X.index % 3 == 0), 50_000, y)) == []
    assert wild(np.where(by_chance, 50_000, y)) == [50_000]
    assert wild(np.where(by_chance, 50_000, y), target=by_chance) == []
    # A slip is still found beside a real class.
    assert wild(np.r_[1e9, np.where(is_high, 50_000, y)[1:]]) == [1e9]
    # A record that is unknown throughout explains none of its codes.
    unknown = {"a": X["a"].mask(by_chance, -999), "b": X["b"].mask(by_chance)}
    assert wild(np.where(by_chance, -999, y), **unknown) == [-999]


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


def test_a_network_may_keep_what_its_explainer_leaves_alone():
    X, y = customers(400)
    is_large = X.index % 20 == 0
    X["fee"], y = np.where(is_large, 9999, 10 + X.index % 7), y + 20 * is_large
    with pytest.warns(UserWarning, match="9999 in column 'fee'"):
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
