"""Slips and codes are found, and ordinary columns are left alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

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
