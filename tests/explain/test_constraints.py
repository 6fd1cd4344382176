"""Limits on the changes, and on the prediction."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_array_equal

from ..helpers import (
    customers,
    new_customers,
    quick_classifier,
    quick_dense,
    quick_explainer,
    quick_sensitivity,
    quick_ufido,
    with_params,
)

X, Y = customers(400)
NEW = new_customers(16)
NUMBERS = ["income", "debt", "age"]
BANDS = pd.qcut(Y, 3, ["low", "middle", "high"])


def intervals(name):
    low, high = X[name].min(), X[name].max()
    ends = st.floats(low - 0.2 * (high - low), high + 0.2 * (high - low))
    both = st.tuples(ends, ends).map(sorted)
    return both | st.tuples(ends, st.none()) | st.tuples(st.none(), ends)


BOUNDS = st.fixed_dictionaries(
    {},
    optional={
        **{name: intervals(name) for name in NUMBERS},
        "plan": st.sets(st.sampled_from(["Basic", "Plus", "Pro"]), min_size=1),
        "owner": st.booleans().map(lambda flag: [flag]),
    },
)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["sparse", "dense"])
def test_constraints_always_hold(dense, method):
    explained = []

    @settings(max_examples=40)
    @given(
        immutable=st.lists(st.sampled_from(list(X)), max_size=2),
        bounds=BOUNDS,
        direction=st.dictionaries(st.sampled_from(NUMBERS), st.sampled_from([-1, 1])),
        max_changes=st.integers(1, 3),
        dtype=st.sampled_from(["float64", "float32", "Float32"]),
    )
    def check(**limits):
        explained.append(check_constraints(dense, method, **limits))

    check()
    # They all hold of a search that changes nothing.
    assert np.mean(explained) > 0.4


def check_constraints(dense, method, immutable, bounds, direction, max_changes, dtype):
    rows = NEW.astype({"income": dtype, "debt": dtype})
    limit = max_changes if method == "sparse" else None
    explainer = with_params(
        dense,
        method=method,
        lambda_0=0.02,
        min_drop=0,
        immutable=immutable,
        bounds=bounds,
        direction=direction,
        max_changes=limit,
    )
    e = explainer.explain(rows)
    new, changed = e.counterfactuals, pd.DataFrame(e.changed, columns=list(X))
    assert_array_equal(changed, (new != rows).fillna(False) & rows.notna())
    assert not changed[immutable].any(axis=None)
    assert changed.sum(axis=1).max() <= (limit or 5)
    assert new.dtypes.equals(rows.dtypes)
    for name, sign in direction.items():
        assert (sign * (new[name] - rows[name])[changed[name]] > 0).all()
    for name, allowed in bounds.items():
        cells = new[name][changed[name]]
        if name in NUMBERS:
            low, high = allowed
            assert all(
                (low is None or low <= x) and (high is None or x <= high)
                for x in map(float, cells)
            )
        else:
            assert set(cells) <= set(allowed)
    return np.mean(e.status == "explained")


@pytest.mark.parametrize("method", ["sparse", "dense"])
def test_the_search_makes_use_of_the_room_that_it_has(dense, method):
    rows = X[X["debt"] > 1.1]
    bounds = {"debt": (0.9, None), "income": (None, 45_000)}
    e = with_params(dense, method=method, lambda_0=0.02, bounds=bounds).explain(rows)
    assert np.mean(e.status == "explained") > 0.7
    assert e.counterfactuals["debt"].min() == pytest.approx(0.9, abs=1e-12)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"bounds": [("age", (1, 2))]}, "bounds must be a dict"),
        ({"bounds": {"agee": (1, 2)}}, "bounds lists 'agee'"),
        ({"bounds": {"age": (2, 1)}}, r"'age' must be \(low, high\)"),
        ({"bounds": {"age": 30}}, r"'age' must be \(low, high\)"),
        ({"bounds": {"age": (np.nan, 30)}}, r"'age' must be \(low, high\)"),
        ({"bounds": {"plan": ["Gold"]}}, "some of 'Basic', 'Plus', 'Pro'"),
        ({"bounds": {"plan": "Pro"}}, "must be a list"),
        ({"direction": {"plan": 1}}, "no order"),
        ({"direction": {"age": "up"}}, r"\+1 or -1"),
        ({"max_changes": 0}, "max_changes must be a positive"),
        ({"max_changes": 2, "method": "dense"}, "needs method='sparse'"),
        ({"lambda_y": -1}, "lambda_y"),
    ],
)
def test_bad_constraints_are_refused_by_fit_and_by_explain(sparse, params, message):
    with pytest.raises(ValueError, match=message):
        quick_explainer(**params).fit(X, Y)
    with pytest.raises(ValueError, match=message):
        with_params(sparse, **params).explain(NEW)


@pytest.mark.parametrize("method", ["sparse", "dense"])
def test_lambda_y_keeps_a_mean_in_place(dense, method):
    found = (
        with_params(dense, method=method, lambda_0=0.05, lambda_y=v).explain(X[:80])
        for v in (0, 5)
    )
    loose, tight = (
        np.abs(e.prediction_after - e.prediction_before).mean() for e in found
    )
    assert tight < 0.4 * loose


@pytest.fixture(scope="module")
def classifier():
    return quick_explainer(quick_classifier(n_steps=600), n_steps=600).fit(X, BANDS)


def test_lambda_y_keeps_a_class_in_place(classifier):
    found = (with_params(classifier, lambda_y=v).explain(X[:80]) for v in (0, 20))
    loose, tight = (np.mean(e.prediction_after != e.prediction_before) for e in found)
    assert loose > 0.15
    assert tight < 0.03
    assert with_params(classifier, lambda_y=20).transform(X[:80]).any(1).mean() > 0.5


@pytest.mark.parametrize("label", ["low", "high"])
def test_target_class_is_reached_with_more_certainty(classifier, label):
    e = classifier.explain(X[:80], target_class=label)
    explained = e[e.status == "explained"]
    assert set(explained.prediction_after) == {label}
    assert np.sum(explained.prediction_before != label) > 15
    assert np.all(
        explained.uncertainty_after.total < explained.uncertainty_before.total
    )
    assert not e[e.status != "explained"].changed.any()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "params"),
    [(quick_dense, {}), (quick_ufido, {}), (quick_sensitivity, {"delta_0": 0.5})],
)
def test_the_published_methods_follow_a_target_class(make, params):
    explainer = make(quick_classifier(n_steps=300), n_steps=300, **params).fit(X, BANDS)
    low, high = (explainer.explain(X[:40], target_class=c) for c in ("low", "high"))
    assert np.sum(low.prediction_after == "low") > np.sum(
        high.prediction_after == "low"
    )
    assert set(low.prediction_after[low.status == "explained"]) == {"low"}


def test_a_target_class_must_exist(classifier, sparse):
    with pytest.raises(ValueError, match="one of 'high', 'low', 'middle'; got 'top'"):
        classifier.explain(NEW, target_class="top")
    with pytest.raises(ValueError, match="is a regressor"):
        sparse.explain(NEW, target_class=1)
