"""``error_costs``: what is read from a model, and what is refused."""

import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skclue import UncertaintyClassifier

from ..helpers import quick_classifier, quick_explainer, quick_sensitivity, quick_ufido
from .loans import COSTS, NEW, X, Y, at_threshold, expected_cost

LINEAR = LogisticRegression()
SEARCH = {"scoring": "balanced_accuracy", "cv": 2}
NESTINGS = {
    "bare": at_threshold(LINEAR),
    "last in a pipeline": make_pipeline(StandardScaler(), at_threshold(LINEAR)),
    "round a pipeline": at_threshold(make_pipeline(StandardScaler(), LINEAR)),
    "in a search": GridSearchCV(
        at_threshold(LINEAR), {"threshold": [0.1, 0.99]}, **SEARCH
    ),
    "round a search": at_threshold(GridSearchCV(LINEAR, {"C": [1, 2]}, **SEARCH)),
    "round a frozen model": at_threshold(FrozenEstimator(clone(LINEAR).fit(X, Y))),
    "round a fitted model": FrozenEstimator(at_threshold(clone(LINEAR).fit(X, Y))),
    "round another": at_threshold(at_threshold(LINEAR, 0.7)),
    "in a wrapper": UncertaintyClassifier(at_threshold(LINEAR), n_refits=2),
    "round a network": at_threshold(quick_classifier()),
    "round a network, in a search": GridSearchCV(
        at_threshold(quick_classifier()), {}, **SEARCH
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", NESTINGS)
def test_a_threshold_is_read_wherever_it_stands(name):
    model = UncertaintyClassifier(NESTINGS[name]).fit(X, Y)
    p_bad = model.predict_proba(NEW)[:, 0]
    assert_allclose(model.predict_uncertainty(NEW).total, expected_cost(p_bad))
    assert_array_equal(model.predict(NEW) == "bad", p_bad >= 0.1)
    explainer = quick_sensitivity(NESTINGS[name]).fit(X, Y)
    e = explainer.explain(NEW)
    assert_allclose(e.uncertainty_before.total, expected_cost(p_bad))
    assert_array_equal(e.prediction_before, model.predict(NEW))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scoring", "positive"),
    [("balanced_accuracy", 1), (make_scorer(f1_score, pos_label="bad"), 0)],
)
def test_a_tuned_threshold_is_on_its_scorers_class(scoring, positive):
    tuned = TunedThresholdClassifierCV(LINEAR, scoring=scoring).fit(X, Y)
    found = (
        UncertaintyClassifier(FrozenEstimator(tuned)).fit(X).predict_uncertainty(NEW)
    )
    chances = tuned.predict_proba(NEW)[:, positive]
    assert_allclose(found.total, expected_cost(chances, tuned.best_threshold_))


def test_a_threshold_hides_no_step_of_the_pipeline_inside():
    rows = X.assign(id=X.index)
    pipeline = make_pipeline(make_column_transformer((StandardScaler(), [*X])), LINEAR)
    explainer = quick_explainer(at_threshold(pipeline)).fit(rows, Y)
    assert explainer.explain(rows, top=5).changed.any(axis=0).tolist()[::3] == [
        True,
        False,
    ]


def test_none_and_plain_models_keep_the_entropy():
    for model, costs in [(at_threshold(LINEAR), None), (LINEAR, "auto")]:
        wrapper = UncertaintyClassifier(model, error_costs=costs).fit(X, Y)
        entropy = stats.entropy(wrapper.predict_proba(NEW), axis=1)
        assert_allclose(wrapper.predict_uncertainty(NEW).total, entropy)
        assert_array_equal(wrapper.predict(NEW), clone(model).fit(X, Y).predict(NEW))


def test_a_threshold_that_is_no_probability_keeps_the_entropy_and_says_so():
    with pytest.warns(UserWarning, match="not a probability.*Pass error_costs"):
        model = UncertaintyClassifier(
            FixedThresholdClassifier(LINEAR, threshold=0)
        ).fit(X, Y)
    entropy = stats.entropy(model.predict_proba(NEW), axis=1)
    assert_allclose(model.predict_uncertainty(NEW).total, entropy)


MATRIX = pd.DataFrame([[1, 0], [0, 9]], ["good", "bad"], ["bad", "good"])


@pytest.mark.parametrize("costs", [COSTS, pd.Series(COSTS)[::-1], MATRIX])
def test_explicit_costs_set_the_units_and_the_prediction(costs):
    model = UncertaintyClassifier(LINEAR, error_costs=costs).fit(X, Y)
    p_bad = model.predict_proba(NEW)[:, 0]
    assert_allclose(model.predict_uncertainty(NEW).total, 10 * expected_cost(p_bad))
    assert_array_equal(model.predict(NEW) == "bad", p_bad >= 0.1)


def test_costs_that_disagree_with_a_threshold_warn_and_win():
    UncertaintyClassifier(at_threshold(LINEAR), error_costs=COSTS).fit(X, Y)
    with pytest.warns(UserWarning, match=r"'bad' from a probability of 0\.3.* of 0\.1"):
        model = UncertaintyClassifier(at_threshold(LINEAR, 0.3), error_costs=COSTS).fit(
            X, Y
        )
    assert_array_equal(
        model.predict(NEW) == "bad", model.predict_proba(NEW)[:, 0] >= 0.1
    )


def members_of(model):
    if hasattr(model, "predict_samples"):
        return model.predict_samples(NEW)
    return np.array([member.predict_proba(NEW) for member in model.estimators_])


@pytest.mark.parametrize(
    "model",
    [
        quick_classifier(),
        VotingClassifier([("a", LINEAR), ("b", GaussianNB())], voting="soft"),
    ],
)
@pytest.mark.parametrize("make", [UncertaintyClassifier, quick_sensitivity])
def test_members_split_the_expected_cost(model, make):
    fitted = make(model, error_costs=COSTS).fit(X, Y)
    found, members = (
        fitted.predict_uncertainty(NEW),
        members_of(fitted.estimator_)[..., 0],
    )
    assert_allclose(found.total, 10 * expected_cost(members.mean(axis=0)))
    assert_allclose(found.aleatoric, 10 * expected_cost(members).mean(axis=0))
    assert_allclose(found.epistemic, found.total - found.aleatoric, atol=1e-12)
    assert 0 < np.mean(found.epistemic > 0) < 1


def test_a_forest_under_a_threshold_has_its_members():
    forest = RandomForestClassifier(20, min_samples_leaf=10, random_state=0)
    inside, beside = (
        UncertaintyClassifier(model, error_costs=costs)
        .fit(X, Y)
        .predict_uncertainty(NEW)
        for model, costs in [(at_threshold(forest), "auto"), (forest, COSTS)]
    )
    assert inside.epistemic.any()
    assert_allclose(10 * inside.to_frame(), beside.to_frame(), atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("inner", "outer"), [(COSTS, "auto"), (None, COSTS), (COSTS, None)]
)
def test_a_wrappers_refits_serve_any_measure(inner, outer):
    def wrapper(costs):
        return UncertaintyClassifier(
            LINEAR, error_costs=costs, n_refits=4, random_state=0
        )

    found = quick_sensitivity(wrapper(inner), error_costs=outer).fit(X, Y)
    expected = wrapper(inner if outer == "auto" else outer).fit(X, Y)
    assert_allclose(*(m.predict_uncertainty(NEW).to_frame() for m in (found, expected)))


def test_refits_look_inside_a_threshold_on_a_frozen_model():
    model = UncertaintyClassifier(NESTINGS["round a frozen model"], n_refits=4).fit(
        X, Y
    )
    assert model.predict_uncertainty(NEW).epistemic.max() > 1e-3


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ({"bad": -9, "good": 1}, "missing 'bad' costs -9"),
        ({"bad": 9, "good": np.nan}, "missing 'good' costs nan"),
        ({"bad": np.inf, "good": 1}, "missing 'bad' costs inf"),
        ({"bad": "9", "good": 1}, "missing 'bad' costs '9'"),
        (-MATRIX, "deciding 'good' for a true 'bad' costs -9"),
        ({"bad": 0, "good": 0.0}, "all zero, for 'bad', 'good'"),
        (0 * MATRIX, "all zero"),
        ({"bad": 9}, "missing: 'good'"),
        ({}, "missing: 'bad', 'good'"),
        ({"Bad": 9, "good": 1}, "unknown: 'Bad'; missing: 'bad'"),
        (MATRIX.assign(review=1), "columns .* \\(unknown: 'review'"),
        (MATRIX.iloc[[0, 0, 1]], "rows .* \\(repeated: 'good'"),
        ([9, 1], "must be 'auto', None, a dict"),
        ("balanced", "must be 'auto', None, a dict"),
    ],
)
@pytest.mark.parametrize("make", [UncertaintyClassifier, quick_sensitivity])
def test_unusable_costs_are_named(make, costs, message):
    with pytest.raises(ValueError, match=f"error_costs.*{message}"):
        make(LINEAR, error_costs=costs).fit(X, Y)


def test_costs_with_a_free_decision_say_so():
    with pytest.warns(UserWarning, match="always free"):
        model = UncertaintyClassifier(LINEAR, error_costs={"bad": 1, "good": 0}).fit(
            X, Y
        )
    assert not model.predict_uncertainty(NEW).total.any()


@pytest.mark.parametrize("make", [quick_explainer, quick_ufido, quick_sensitivity])
def test_a_regressor_has_no_costs(make):
    with pytest.raises(ValueError, match="error_costs are for a classifier"):
        make(Ridge(), error_costs=COSTS).fit(X, X["debt"])


@pytest.mark.parametrize(
    "costs", [{True: 9, False: 1}, pd.DataFrame([[0, 1], [9, 0]], *[[False, True]] * 2)]
)
@pytest.mark.parametrize("make", [UncertaintyClassifier, quick_sensitivity])
def test_costs_are_saved(make, costs):
    model = make(quick_classifier(), error_costs=costs).fit(X, Y == "bad")
    data = skops.io.dumps(model)
    trusted = skops.io.get_untrusted_types(data=data)
    expected = model.predict_uncertainty(NEW).to_frame()
    for loaded in (
        skops.io.loads(data, trusted=trusted),
        pickle.loads(pickle.dumps(model)),
    ):
        assert repr(loaded.error_costs) == repr(costs)
        assert_array_equal(loaded.predict_uncertainty(NEW).to_frame(), expected)
