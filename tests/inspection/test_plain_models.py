"""Inspecting a model or a wrapper, with no explainer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skclue import UncertaintyClassifier, UncertaintyRegressor, inspection

from ..helpers import customers, quick_explainer, quick_sensitivity, quick_ufido
from ..models import zoo
from ..models.test_explaining import EVERY_MODEL, fitted

(X, Y), (NEW, NEW_Y) = customers(200), customers(60, seed=1)


def linear(model):
    columns = make_column_transformer(
        (OneHotEncoder(), ["plan"]), (StandardScaler(), ["debt", "income"])
    )
    return make_pipeline(columns, model)


@pytest.mark.parametrize("name", EVERY_MODEL)
def test_a_model_gives_what_its_explainer_does(name):
    explainer, (rows, y) = fitted(name), zoo.table_for(name, 60, seed=1)
    state = explainer._external_state
    is_regressor = explainer._model.task.classes is None
    model = state["wrapper"] if state and is_regressor else explainer.estimator_
    assert_frame_equal(
        *(inspection.review_curve(m, rows, y) for m in (model, explainer))
    )
    assert_allclose(
        *(
            inspection.attribute(m, rows[:2], background=rows[2:]).values
            for m in (model, explainer)
        ),
        atol=1e-6,
    )
    total = explainer.predict_uncertainty(rows).total
    change = inspection.compare(model, rows[:30], rows[30:])["contribution"].sum()
    assert change == pytest.approx(total[30:].mean() - total[:30].mean(), abs=1e-6)
    assert len(set(inspection.select_for_labelling(model, rows, 9))) == 9


def test_a_plain_network_is_asked_as_in_an_explainer(sparse):
    for call in (
        lambda m: inspection.attribute(m, NEW[:2], background=X).values,
        lambda m: inspection.select_for_labelling(m, NEW, 5),
        lambda m: inspection.compare(m, X, NEW).astype(float),
    ):
        assert_allclose(call(sparse.estimator_), call(sparse))


def test_one_row_against_one_whose_category_differs():
    model = linear(LogisticRegression()).fit(X, Y > 6)
    row, other = NEW[:1].assign(plan="Pro"), NEW[:1].assign(plan="Basic")
    found = inspection.attribute(model, row, of="prediction", background=other)
    change = (model.predict_proba(row) - model.predict_proba(other))[0, 1]
    assert_allclose(found.values, [[0, 0, 0, change, 0]])


def test_an_identifier_that_the_pipeline_drops_is_left_alone():
    rows = X.assign(id=[f"customer {i}" for i in X.index])
    model = linear(LogisticRegression()).fit(rows, Y > 6)
    found = inspection.attribute(model, rows[:2], background=rows).to_frame()
    assert found["id"].eq(0).all()
    assert found["income"].ne(0).all()


def test_a_wrapper_brings_its_split():
    model = UncertaintyClassifier(linear(LogisticRegression()), n_refits=3)
    curve = inspection.review_curve(model.fit(X, Y > 6), NEW, NEW_Y > 6, of="epistemic")
    assert curve["threshold"][1] == model.predict_uncertainty(NEW).epistemic.max()


def test_the_other_explainers_will_do():
    gappy = NEW[:2].assign(debt=np.nan)
    assert (
        inspection.value_of_measuring(quick_ufido().fit(X, Y), gappy).debt.gt(0).all()
    )
    curve = inspection.review_curve(quick_sensitivity().fit(X, Y), NEW, NEW_Y)
    assert len(curve) == len(NEW) + 1


def test_what_is_lacking_is_named():
    classifier, ridge = (
        linear(LogisticRegression()).fit(X, Y > 6),
        linear(Ridge()).fit(X, Y),
    )
    with pytest.raises(TypeError, match=r"generator.*CLUEExplainer\(FrozenEstimator"):
        inspection.value_of_measuring(classifier, NEW)
    with pytest.raises(ValueError, match="background=X_train"):
        inspection.attribute(classifier, NEW)
    with pytest.raises(ValueError, match=r"UncertaintyRegressor\(FrozenEstimator"):
        inspection.review_curve(ridge, NEW, NEW_Y)
    inspection.review_curve(
        UncertaintyRegressor(FrozenEstimator(ridge)).fit(NEW, NEW_Y), *customers(60, 2)
    )
    for unfitted in (
        LogisticRegression(),
        UncertaintyClassifier(LogisticRegression()),
        quick_explainer().estimator,
    ):
        with pytest.raises(NotFittedError):
            inspection.review_curve(unfitted, NEW, NEW_Y > 6)
    with pytest.raises(TypeError, match="must be a classifier"):
        inspection.review_curve("model", NEW, NEW_Y)
