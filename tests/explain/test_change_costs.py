"""Explanations prefer the columns that are cheap to change."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ..helpers import customers, new_customers, quick_explainer, with_params
from .test_confirming import classifier, explainer_of, normals, toss

X, NEW = normals(1000, 4), normals(200, 4, seed=1)
CLOSE_CALLS = NEW[abs(NEW.x0 + NEW.x1) < 0.5]


@pytest.fixture(scope="module")
def twins():
    """The first two columns have the same effect."""
    model = classifier(lambda rows: 3 * (rows.x0 + rows.x1))
    return explainer_of(model).fit(X, toss(3 * (X.x0 + X.x1)))


def moves(explainer, rows, costs):
    return abs(with_params(explainer, change_costs=costs).transform(rows)).sum(axis=0)


@pytest.mark.parametrize(("dear", "cheap"), [(0, 1), (1, 0)])
def test_of_two_columns_that_help_alike_the_cheap_one_changes(twins, dear, cheap):
    plain = moves(twins, CLOSE_CALLS, None)
    priced = moves(twins, CLOSE_CALLS, {f"x{dear}": 10})
    assert plain[dear] > 0.3 * plain[cheap]
    assert priced[dear] < 0.05 * priced[cheap]


def test_a_dear_column_still_changes_where_nothing_else_helps(twins):
    priced = with_params(twins, change_costs={"x0": 10}, immutable=["x1"])
    assert np.mean(priced.explain(CLOSE_CALLS).changed[:, 0]) > 0.9


def test_a_cheap_column_is_tried_though_many_dear_ones_matter_more():
    X, slopes = normals(3000, 11), np.append(np.full(10, 1.5), 0.8)
    model = classifier(lambda rows: rows @ slopes)
    costs = dict.fromkeys(X.columns[:10], 1000)
    priced = explainer_of(model, change_costs=costs).fit(X, toss(X @ slopes))
    changed = priced.explain(X, top=40).changed
    assert changed[:, 10].mean() > 0.9
    assert changed[:, :10].mean() < 0.02


def test_the_first_of_several_answers_is_the_cheap_one(twins):
    priced = with_params(twins, change_costs={"x0": 10})
    first, _ = priced.explain_diverse(CLOSE_CALLS, 2)
    assert_array_equal(first.changed.mean(axis=0), [0, 1, 0, 0])


def test_to_the_latent_search_equal_costs_are_a_price_of_distance(dense):
    rows = new_customers()
    costs = dict.fromkeys(rows, 4)
    priced = with_params(dense, lambda_0=0.5, change_costs=costs).transform(rows)
    assert_allclose(priced, with_params(dense, lambda_0=2).transform(rows))


def test_the_latent_search_moves_a_dear_column_less(dense):
    rows = new_customers()
    assert moves(dense, rows, {"debt": 30})[1] < 0.7 * moves(dense, rows, None)[1]


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ([1, 2], "must be a dict"),
        ({"salary": 2}, "salary"),
        *(
            ({"age": bad}, r"costs\['age'\] must be")
            for bad in (0, np.inf, np.nan, "2")
        ),
    ],
)
def test_bad_costs_are_refused_before_training(costs, message):
    with pytest.raises(ValueError, match=message):
        quick_explainer(change_costs=costs).fit(*customers())
