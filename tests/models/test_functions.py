"""A plain function is a fitted model."""

import copy
import pickle
import pickletools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from skclue import UncertaintyClassifier, UncertaintyRegressor, inspection

from ..helpers import customers, quick_sensitivity, quick_ufido
from . import zoo
from .test_explaining import explainer_of

X, Y = customers(200)


def chance(X):
    return special.expit(8 * (np.asarray(X["debt"]) - 0.8))


def both(X):
    return np.column_stack([1 - chance(X), chance(X)])


def mean(X):
    return np.full(len(X), Y.mean())


LABELS = np.where(np.random.default_rng(0).random(200) < chance(X), "yes", "no")


@pytest.mark.parametrize(
    "function",
    [
        chance,
        both,
        FrozenEstimator(both),
        lambda X: chance(X)[:, None],
        lambda X: chance(X).tolist(),
        lambda X: pd.Series(chance(X)),
        lambda X: pd.DataFrame(both(X)),
        lambda X: pd.DataFrame({"yes": chance(X), "no": 1 - chance(X)}),
        lambda X: pl.DataFrame(both(X)),
    ],
)
def test_probabilities_may_come_in_any_form(function):
    model = UncertaintyClassifier(function).fit(X, LABELS)
    assert model.classes_.tolist() == ["no", "yes"]
    assert_allclose(model.predict_proba(X), both(X))
    assert_array_equal(model.predict(X), np.where(chance(X) > 0.5, "yes", "no"))


@pytest.mark.parametrize("make", [explainer_of, quick_sensitivity, quick_ufido])
def test_every_explainer_takes_a_function_and_can_be_saved(make):
    explainer = clone(make(chance, task="classification")).fit(X)
    e = explainer.explain(X, top=10)
    assert explainer.estimator_ is chance
    assert e.classes.tolist() == [0, 1]
    assert_allclose(e.proba_after, both(e.counterfactuals))
    assert e.uncertainty_after.total.mean() < e.uncertainty_before.total.mean()

    data = pickle.dumps((explainer, e), protocol=2)
    named = [arg for op, arg, _ in pickletools.genops(data) if op.name == "GLOBAL"]
    assert not [name for name in named if name.startswith("skclue._models._libraries")]
    loaded, explanation = pickle.loads(data)
    assert_array_equal(loaded.explain(X, top=10).delta, e.delta)
    assert str(explanation) == str(e)


def test_a_function_gets_the_users_own_table_and_cannot_spoil_it():
    def in_place(rows):
        rows["debt"] -= 0.8
        return special.expit(8 * rows["debt"])

    rows = X.copy()
    e = explainer_of(in_place).fit(rows, LABELS).explain(rows, top=5)
    assert rows.equals(X)
    assert_allclose(e.proba_after, both(e.counterfactuals))

    seen, rows = set(), pl.DataFrame(X)
    explainer = explainer_of(lambda X: seen.add(type(X)) or both(X))
    explainer.fit(rows).explain(rows, top=5)
    assert seen == {pl.DataFrame}


def test_a_bound_method_explains_as_its_model_does():
    model = zoo.prepared(LogisticRegression()).fit(X, LABELS)
    explainer = explainer_of(model.predict_proba).fit(X, LABELS)
    e = pickle.loads(pickle.dumps(explainer)).explain(X, top=10)
    assert_array_equal(e.prediction_after, model.predict(e.counterfactuals))
    assert_allclose(e.proba_after, model.predict_proba(e.counterfactuals), 1e-9, 1e-14)

    e = explainer.set_params(lambda_0=0.001).explain(X, top=10)
    shares = copy.deepcopy(e).to_frame()["share"]
    model.fit(X, X["owner"])
    assert_array_equal(e.to_frame()["share"], shares)


@pytest.mark.slow
def test_a_search_tunes_the_explainer_of_a_function():
    search = GridSearchCV(explainer_of(both), {"lambda_0": [0.1, 1e3]}, cv=2)
    assert search.fit(X, LABELS).best_params_ == {"lambda_0": 0.1}


def test_a_regressors_function_learns_from_its_errors():
    y = np.random.default_rng(0).normal(X["age"], 1 + 9 * (X["debt"] > 0.8))
    e = explainer_of(lambda X: X["age"]).fit(X, y).explain(X, top=10)
    assert e.classes is None
    assert e.changed[:, 1].all()
    with pytest.raises(ValueError, match=r"function.*Call fit\(X, y\)"):
        explainer_of(mean).fit(X)
    with pytest.raises(ValueError, match="function cannot be trained again"):
        UncertaintyRegressor(mean, n_refits=2).fit(X, Y)


def test_inspection_takes_a_function():
    wrapper = UncertaintyClassifier(chance).fit(X)
    curves = [
        inspection.review_curve(m, X, 1 * (LABELS == "yes")) for m in (both, wrapper)
    ]
    pd.testing.assert_frame_equal(*curves)
    assert len(set(inspection.select_for_labelling(both, X, 5))) == 5


@pytest.mark.parametrize(
    ("function", "y", "task", "message"),
    [
        (chance, None, "auto", "task='classification'"),
        (lambda X: chance(X).round(), LABELS, "auto", "task=.*Labels will not do"),
        (lambda X: X["age"] % 3, X["age"] % 3, "auto", "task='regression'"),
        (lambda X: X["plan"], LABELS, "auto", "not labels"),
        (both, X["plan"], "auto", "of 2 classes, but y has 3: 'Basic'"),
        (both, Y, "regression", "predicts 2 numbers for each row"),
        (mean, None, "classification", "The function must .* add up to 1"),
        (lambda X: 0.5, None, "classification", r"shape \(\) for 200 rows"),
    ],
)
def test_a_function_that_is_unclear_or_wrong_is_refused(function, y, task, message):
    with pytest.raises(ValueError, match=message):
        explainer_of(function, task=task).fit(X, y)
