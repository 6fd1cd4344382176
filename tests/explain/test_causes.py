"""Noise apart from level, far-out cells, and the members' support."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from skclue._search import UncertaintyTrend

from ..helpers import (
    KINDS,
    customers,
    new_customers,
    quick_classifier,
    quick_explainer,
    quick_regressor,
    with_params,
)

NOTE = "usually comes with a lower prediction"


@pytest.fixture(scope="module")
def multiplicative():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3500, 4))).add_prefix("x")
    noise = np.where(X["x3"] > 0.5, 0.25, 0.1) * rng.normal(size=len(X))
    y = np.exp(0.8 * X["x0"] + 0.4 * X["x1"]) * (1 + noise)
    explainer = quick_explainer(quick_regressor(n_steps=2000), n_steps=600)
    return explainer.fit(X[:3000], y[:3000]), X[3000:].query("x3 > 0.6")


def leaders(explanation):
    return explanation.to_frame().sort_values("share").groupby("row")["feature"].last()


def test_a_card_says_when_the_drop_is_only_a_lower_prediction(multiplicative):
    explainer, rows = multiplicative
    e = with_params(explainer, immutable=["x3"]).explain(rows, top=20)
    assert all(NOTE in str(row) for row in e)
    e = with_params(explainer, immutable=["x0", "x1"]).explain(rows, top=20)
    assert set(e.status) == {"explained"}
    assert e.to_string(max_rows=None).count(NOTE) <= 2


def test_relative_names_the_cause_of_the_noise(multiplicative):
    explainer, rows = multiplicative
    assert np.mean(leaders(explainer.explain(rows, top=40)) == "x3") < 0.5
    e = with_params(explainer, relative=True).explain(rows, top=40)
    assert np.sum(leaders(e) == "x3") >= 34
    assert NOTE not in e.to_string(max_rows=None)
    e = e[e.status == "explained"]
    assert np.all(e.uncertainty_after.total <= 0.95 * e.uncertainty_before.total)


def test_relative_is_refused_for_a_classifier():
    X, y = customers()
    with pytest.raises(ValueError, match="relative=True is for regressors"):
        quick_explainer(quick_classifier(), relative=True).fit(X, y > 6)


def test_the_usual_uncertainty_follows_a_known_curve():
    locations = np.random.default_rng(0).uniform(-1, 1, (2000, 1))
    noise = np.exp(2 * locations[:, 0] + np.resize([-0.3, 0.3], 2000))
    usual = UncertaintyTrend.fit(locations, noise)
    at = torch.tensor([[-0.9], [0.0], [0.4], [0.9]])
    for points in (at, at.numpy()):
        assert_allclose(usual.log(points), 2 * at[:, 0], atol=0.08)


@pytest.mark.parametrize("name", ["income", "debt", "age"])
def test_a_cell_far_outside_the_range_is_named(sparse, name):
    rows = customers(10, seed=1)[0]
    assert "far outside" not in sparse.explain(rows).to_string(max_rows=None)
    rows[name] *= 100
    for e in with_params(sparse, immutable=[name]).explain(rows):
        assert f"unlike the training data. {name} is " in str(e)
        assert "far outside the training range" in e._repr_html_()


@pytest.mark.parametrize("kind", KINDS)
def test_support_counts_the_samples_whose_variance_falls(sparse, kind):
    e = with_params(sparse, uncertainty=kind).explain(new_customers())

    def parts(rows):
        mean, std = sparse.estimator_.predict_samples(rows, return_std=True)
        dissent = (mean - mean.mean(axis=0)) ** 2
        return [std**2 + dissent, std**2, dissent][KINDS.index(kind)]

    moved = e.changed.any(axis=1)
    expected = np.mean(parts(e.counterfactuals) < parts(e.original), axis=0)
    assert_allclose(e.support[moved], expected[moved])
    assert e.support[moved].mean() > 0.6
    assert not e.support[~moved].any()
    assert_array_equal(e[3:9].support, e.support[3:9])


def test_support_of_classes_counts_the_cross_entropies_that_fall():
    X, y = customers(300)
    explainer = quick_explainer(quick_classifier(n_steps=400)).fit(X, y > 6)
    e = explainer.explain(X, top=20)
    before, after = (
        -special.xlogy(p, p.mean(axis=0)).sum(-1)
        for p in map(
            explainer.estimator_.predict_samples, (e.original, e.counterfactuals)
        )
    )
    assert set(e.status) == {"explained"}
    assert_allclose(e.support, np.mean(after < before, axis=0))


def test_trees_are_members_and_a_linear_model_has_none():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    y = X[:, 0] + rng.normal(0, 0.4, 600) > 0
    forest, linear = (
        quick_explainer(model).fit(X, y).explain(X, top=20)
        for model in (
            RandomForestClassifier(30, min_samples_leaf=5),
            LogisticRegression(),
        )
    )
    assert_allclose(30 * forest.support, np.round(30 * forest.support))
    assert forest.support.mean() > 0.7
    assert np.isnan(linear.support).all()
