"""From a search's result to an explanation: what the model is asked, and when."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import Bunch

from skclue._search import Counterfactuals
from skclue.explain import _card_figures, details_of, model_of
from skclue.explain._building import build_explanation

from ..helpers import (
    customers,
    new_customers,
    quick_explainer,
    with_params,
)

X, Y = customers(400)
GAPPY = new_customers(16)


def prepared(model):
    encoder = OneHotEncoder(handle_unknown="ignore"), ["plan", "owner"]
    return make_pipeline(
        make_column_transformer(encoder, remainder="passthrough"), model
    )


@pytest.fixture(scope="module")
def classifier():
    forest = RandomForestClassifier(10, min_samples_leaf=5, random_state=0)
    return quick_explainer(prepared(forest)).fit(X, Y > 6)


@pytest.fixture(scope="module")
def regressor():
    forest = RandomForestRegressor(30, min_samples_leaf=5, random_state=0)
    return quick_explainer(prepared(forest)).fit(X, Y)


@pytest.fixture
def calls(sparse, monkeypatch):
    """List the method and the number of rows of each question to a model."""
    log, cls = [], type(model_of(sparse))

    def count(name, method):
        def counted(self, X, *args, **kwargs):
            log.append((name, getattr(X, "n_rows", None) or len(X)))
            return method(self, X, *args, **kwargs)

        monkeypatch.setattr(cls, name, counted)

    for name in ("predict", "intervals"):
        count(name, getattr(cls, name))
    return log


def show(e):
    e[0].plot()
    frames = (part.to_frame(per=per) for part in (e, e[1:]) for per in ("cell", "row"))
    return [str(e), str(e[0]), e._repr_html_(), *(frame.to_csv() for frame in frames)]


def searched(explainer, rows):
    """Return the explained rows, and all that a search can know of them."""
    e = explainer.explain(rows)
    predictions = model_of(explainer).predict(e.counterfactuals, e.kind)
    details = details_of(e)
    found = Counterfactuals(
        details.after.values, e.follows, predictions, details.shares
    )
    found = replace(found, intervals=details.after.intervals)
    return explainer._explained_rows(rows), found, e


def test_showing_asks_a_users_model_nothing(regressor, classifier, calls):
    results = [
        regressor.explain(GAPPY),
        classifier.explain(GAPPY, both_sides=True),
        *regressor.explain_diverse(GAPPY[:4], 2),
    ]
    results.append(results[1].sides[0])
    assert calls
    calls.clear()
    for e in results:
        assert show(e) == show(pickle.loads(pickle.dumps(e)))
    assert not calls


def test_a_network_is_asked_for_a_card_only_when_it_is_shown(sparse, calls):
    e = sparse.explain(GAPPY)
    assert "intervals" not in dict(calls)
    assert details_of(e).shares is details_of(e).gap_falls is None
    loaded = pickle.loads(pickle.dumps(e))
    assert show(e) == show(loaded)
    # They came with the predictions.
    assert "intervals" not in dict(calls)


def test_what_a_search_knows_is_not_asked_again(regressor, calls):
    given, found, expected = searched(regressor, GAPPY)
    calls.clear()
    e = build_explanation(given, found, regressor.min_drop)
    n_moved, n_gaps = e.changed.any(axis=1).sum(), GAPPY.isna().sum().sum()
    assert n_moved
    assert calls == [("predict", 8 * n_gaps)]
    assert show(regressor._with_witnesses(e)) == show(expected)
    assert_array_equal(e.support, expected.support)


def test_complete_rows_of_a_classifier_need_no_call(classifier, calls):
    given, found, _ = searched(classifier, X[:5])
    calls.clear()
    build_explanation(given, found, classifier.min_drop)
    assert not calls


def test_what_is_skipped_is_asked_when_it_is_shown(regressor, calls):
    given, found, expected = searched(regressor, GAPPY)
    calls.clear()
    e = build_explanation(given, found, regressor.min_drop, for_cards=False)
    assert not calls
    assert show(regressor._with_witnesses(e)) == show(expected)


def test_intervals_are_asked_for_once_a_row_and_only_if_due(regressor, calls):
    e = regressor.explain(GAPPY[:3])
    n_moved = e.changed.any(axis=1).sum()
    assert [n for name, n in calls if name == "intervals"] == [3, n_moved]
    calls.clear()
    with_params(regressor, uncertainty="epistemic").transform(GAPPY[:3])
    with_params(regressor, uncertainty="epistemic").score(GAPPY[:3])
    assert "intervals" not in dict(calls)


@pytest.mark.parametrize("name", ["sparse", "regressor"])
def test_several_answers_are_those_of_the_model(name, request):
    explainer = request.getfixturevalue(name)
    given = explainer._explained_rows(GAPPY)
    for e in explainer.explain_diverse(GAPPY):
        found = Counterfactuals(details_of(e).after.values, e.follows)
        again = build_explanation(given, found, explainer.min_drop)
        assert_allclose(e.uncertainty_after.total, again.uncertainty_after.total)
        assert_allclose(e.to_frame()["share"], again.to_frame()["share"])
        assert_allclose(e.support, again.support)


def test_gaps_are_tried_in_chunks_and_more_thinly_if_many(
    regressor, calls, monkeypatch
):
    rows = GAPPY.copy()
    rows.iloc[0, :4] = np.nan
    rows["owner"] = rows["owner"].astype(object).where(rows.index > 0)
    details, model = details_of(regressor.explain(rows)), model_of(regressor)
    calls.clear()
    _card_figures.compute_gap_falls(model, details.take([0]), is_thinned=True)
    assert calls == [("predict", 5 * 4)]
    monkeypatch.setattr(_card_figures, "_MAX_CELLS", 35)
    falls = _card_figures.compute_gap_falls(model, details, is_thinned=True)
    assert max(n_rows for _, n_rows in calls[1:]) == 7
    assert_allclose(falls, details.gap_falls, atol=1e-6)
    assert_array_equal(~np.isnan(falls), rows.isna())


@pytest.mark.parametrize(
    ("is_confirmed", "sentence"),
    [
        (False, "No plausible change was found that makes the model surer."),
        (True, "that holds up across samples of the data."),
    ],
)
def test_no_change_is_a_finding(sparse, is_confirmed, sentence):
    e = with_params(sparse, confirm=is_confirmed, immutable=list(X)).explain(X[:1])
    e = pickle.loads(pickle.dumps(e))
    for text in (str(e), e._repr_html_(), e.to_frame(per="row")["reason"][0]):
        assert sentence in text
        assert "Nothing was changed" not in text


def test_a_published_method_only_says_that_nothing_was_changed(dense):
    e = with_params(dense, immutable=list(X)).explain(X[:1])
    assert "Nothing was changed." in str(e)


def test_shards_are_joined_with_what_they_have(regressor):
    whole = searched(regressor, X[:3])[1]
    whole = replace(whole, paths=[Bunch(loss=k) for k in range(3)])
    twice = Counterfactuals.concatenate([whole, whole])
    assert_array_equal(twice.predictions.per_member[3:], whole.predictions.per_member)
    assert_array_equal(twice.shares[3:], whole.shares)
    assert twice.paths == 2 * whole.paths
    bare = Counterfactuals.concatenate([Counterfactuals(whole.values, whole.follows)])
    assert bare.predictions is bare.shares is bare.paths is None
