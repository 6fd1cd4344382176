import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from skclue.inspection import value_of_measuring
from skclue.inspection._measuring import explained_part

from ..helpers import customers, new_customers
from .formulas import Classifier, Regressor, explainer_of, normals

NEW = new_customers(15).set_axis(list("abcdefghijklmno"))


@pytest.mark.slow
def test_a_cell_is_worth_its_part_of_the_variance():
    explainer = explainer_of(
        Regressor(lambda X: 2 * X.a + X.b), X := normals(2000), 400
    )
    found = value_of_measuring(explainer, X[:1] * np.nan, n_draws=4096)
    # The variance is 4 from a, 1 from b and 1 from noise.
    assert_allclose(found.iloc[0], 6**0.5 - np.sqrt([2, 5, 6]), rtol=0.2, atol=0.01)


def test_a_coin_that_decides_the_class_is_worth_a_bit():
    X = normals(1000).assign(coin=["heads", "tails"] * 500)
    model = Classifier(lambda X: np.where(X.coin == "heads", 20, -20))
    rows = X[:3].assign(coin=None, a=np.nan)
    found = value_of_measuring(explainer_of(model, X, 200), rows)
    assert_allclose(found["coin"], np.log(2), atol=0.03)
    assert_allclose(found["a"], 0, atol=0.02)


def test_it_asks_for_the_cell_that_matters_in_that_row():
    model = Regressor(lambda X: np.where(X.a > 0, X.b**2, X.c))
    explainer = explainer_of(model, X := normals(500), 100)
    asked = value_of_measuring(explainer, X[:30].assign(b=np.nan, c=np.nan))
    assert_array_equal(asked.idxmax(axis=1), np.where(X.a[:30] > 0, "b", "c"))


def telling(n_rows=1000):
    """A coin that is often not recorded, beside two columns without gaps."""
    coins = np.resize(["heads", "tails", None], n_rows)
    return normals(n_rows, "ab").assign(coin=coins)


def by_coin(X, heads, tails, missing):
    return np.select([X.coin == "heads", X.coin == "tails"], [heads, tails], missing)


@pytest.mark.slow
@pytest.mark.parametrize("chance", [0.01, 0.2, 0.5])
def test_a_coin_is_worth_the_doubt_that_its_telling_gap_leaves(chance):
    model = Classifier(lambda X: by_coin(X, 20, -20, special.logit(chance)))
    explainer, rows = explainer_of(model, telling(), 200), telling(9)[2::3]
    whole = stats.entropy([chance, 1 - chance])
    for gappy in rows, rows.assign(a=[np.nan, 0, np.nan]):
        found = value_of_measuring(explainer, gappy)
        assert_allclose(found["coin"], whole, rtol=0.03)
        assert found.max(axis=None) <= whole
    assert found["a"].max() < 0.05 * whole


def test_a_cells_precision_adds_to_that_of_a_telling_gap():
    model = Regressor(
        lambda X: by_coin(X, 3, -3, 3) + 0 * X.a.to_numpy(),
        lambda X: by_coin(X, 1, 1, 1.5),
    )
    # The model refuses a gap in a, which it has never met.
    rows = telling(9)[2::3].assign(a=[np.nan, 0, 0])
    found = value_of_measuring(explainer_of(model, telling(), 200), rows)
    # The coin brings the variance from 10 to 1, so its precision is 0.9.
    assert_allclose(found["coin"], 1.5 - (1 / 1.5**2 + 0.9) ** -0.5, rtol=0.03)


def test_what_a_basis_explains_by_chance_is_taken_off():
    rng = np.random.default_rng(0)
    basis = rng.normal(size=(400, 64, 16))
    deviations = basis[..., :1] + rng.normal(size=(400, 64, 1))
    deviations -= deviations.mean(axis=1, keepdims=True)
    # Plain least squares would give 1.25.
    assert np.var(explained_part(deviations, basis)) == pytest.approx(1, abs=0.05)


def test_it_is_shaped_and_labelled_like_the_table(sparse):
    found = value_of_measuring(sparse, NEW)
    pd.testing.assert_frame_equal(found.notna(), NEW.isna())
    assert found.max(axis=None) > 0 <= found.min(axis=None)
    assert_allclose(value_of_measuring(sparse, NEW[5:6]), found[5:6], atol=1e-5)
    assert value_of_measuring(sparse, customers(5)[0]).isna().all(axis=None)


@pytest.mark.parametrize(
    "costs", [{"income": 4}, pd.Series({"plan": 1, "income": 4}), [4, 1, 1, 1, 1]]
)
def test_costs_divide(sparse, costs):
    plain, priced = (value_of_measuring(sparse, NEW, costs=c) for c in (None, costs))
    assert_allclose(priced * [4, 1, 1, 1, 1], plain)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"costs": {"income": 0}}, "positive numbers; 'income' has 0"),
        ({"costs": {"income": np.nan}}, "positive numbers"),
        ({"costs": {"incom": 1}}, "incom"),
        ({"costs": [1, 2]}, "each of the 5 columns"),
        ({"n_draws": 10}, "at least 64"),
    ],
)
def test_bad_arguments(sparse, arguments, message):
    with pytest.raises(ValueError, match=message):
        value_of_measuring(sparse, NEW, **arguments)
