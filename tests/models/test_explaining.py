"""Explanations of other people's models, with the real libraries."""

import copy
import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skclue import CLUESummariser, UncertaintyClassifier, write_report
from skclue._table import as_table

from ..helpers import (
    customers,
    quick_classifier,
    quick_dense,
    quick_explainer,
    quick_imputer,
    quick_sensitivity,
    quick_ufido,
    with_params,
)
from . import zoo

QUICK = ["LightGBM classifier", "forest classifier", "identifier regressor"]
EVERY_MODEL = [
    pytest.param(name, marks=() if name in QUICK else pytest.mark.slow)
    for name in zoo.MODELS
]
X, Y = customers(300)
LABELS = np.where(Y > 6, "high", "low")


def explainer_of(model, **params):
    return quick_explainer(model, quick_imputer(n_steps=100), **params)


@cache
def fitted(name):
    return explainer_of(zoo.MODELS[name][0]).fit(*zoo.table_for(name))


@pytest.fixture
def boosted():
    """A fitted explainer, and new rows."""
    return fitted(QUICK[0]), zoo.table_for(QUICK[0], 150, seed=1)[0]


@pytest.fixture(scope="module")
def logistic():
    return zoo.prepared(LogisticRegression()).fit(X, LABELS)


@pytest.mark.slow
@pytest.mark.parametrize("name", EVERY_MODEL)
def test_every_figure_is_the_models_own(name):
    explainer, (rows, _) = fitted(name), zoo.table_for(name, 200, seed=1)
    e, model = explainer.explain(rows, top=0.2), explainer.estimator_
    assert type(model) is type(zoo.MODELS[name][0])
    assert np.mean(e.status == "explained") >= 0.9
    assert e.changed.sum(axis=1).mean() < 3.5
    assert e.uncertainty_after.total.mean() < 0.75 * e.uncertainty_before.total.mean()

    found = e.counterfactuals
    assert_array_equal(as_table(found).missing(), as_table(e.original).missing())
    assert np.all(getattr(found, "dtypes", None) == getattr(rows, "dtypes", None))
    predicted = model.predict(found).reshape(len(e), -1)[:, 0]
    if e.classes is None:
        assert_allclose(e.prediction_after, predicted, 1e-9, 1e-14)
    else:
        assert_array_equal(e.prediction_after, predicted)
    assert_allclose(
        e.uncertainty_after.total, explainer.predict_uncertainty(found).total
    )
    if e.classes is not None:
        assert_allclose(e.proba_after, model.predict_proba(found), 1e-9, 1e-14)
        entropy = stats.entropy(e.proba_after, axis=1)
        assert_allclose(e.uncertainty_after.total, entropy, atol=1e-6)
    assert np.isnan(e.uncertainty_after.epistemic).all() != zoo.MODELS[name][2]


def test_shares_are_the_shapley_values_of_the_models_own_drop():
    oracle = Oracle(
        lambda X: special.expit(4 * (X["debt"] - 0.8) + (X["age"] - 48) / 12)
    )
    explainer = explainer_of(oracle, lambda_0=0.01).fit(X)
    e = explainer.explain(X, top=60)
    e = e[np.all(e.changed == [0, 1, 1, 0, 0], axis=1)]
    assert len(e) > 5
    old, new = e.original, e.counterfactuals
    none, debt, age, both = (
        explainer.predict_uncertainty(old.assign(**new[names])).total
        for names in ([], ["debt"], ["age"], ["debt", "age"])
    )
    shares = e.to_frame().query("feature == 'debt'")["share"]
    assert_allclose(shares, (none - debt + age - both) / 2 / (none - both))


def test_a_row_takes_few_calls_of_the_model_and_printing_repeats_none():
    asked = []

    def chance(X):
        asked.append(X["debt"].tolist())
        return stats.norm.cdf(X["debt"], 0.8, 0.2)

    explainer = explainer_of(Oracle(chance)).fit(X)
    row = explainer.explain(X, top=1).original
    asked.clear()
    e = explainer.explain(row)
    assert e.changed.sum() == 1
    # Probabilities and labels, of the row and of its candidates.
    assert len(asked) <= 4
    asked.clear()
    assert "debt" in str(e)
    assert not asked


@pytest.mark.slow
@pytest.mark.parametrize("name", EVERY_MODEL)
def test_a_frozen_model_is_left_as_it_is_and_can_be_saved(name):
    model, (rows, y) = fitted(name).estimator_, zoo.table_for(name, 300, seed=2)
    before, copied = model.predict(rows), copy.deepcopy(rows)
    explainer = explainer_of(FrozenEstimator(model)).fit(rows, y)
    e = explainer.explain(rows, top=10)
    assert e.changed.any()
    assert explainer.estimator_.estimator is model
    assert_array_equal(model.predict(rows), before)
    assert pd.DataFrame(rows).equals(pd.DataFrame(copied))

    loaded, explanation = pickle.loads(pickle.dumps((explainer, e)))
    assert_array_equal(loaded.explain(rows, top=10).delta, e.delta)
    assert str(explanation) == str(e)


@pytest.mark.slow
@pytest.mark.parametrize("name", zoo.EVEN_NOISE)
def test_a_far_row_is_brought_back_to_the_data(name):
    rows = zoo.as_floats(X).astype(float)
    explainer = explainer_of(zoo.EVEN_NOISE[name], uncertainty="epistemic").fit(rows, Y)
    far = rows[:10].copy()
    far[:, 2] = 6
    e = explainer.explain(far)
    assert e.changed[:, 2].mean() >= 0.8
    assert (
        np.median(e.uncertainty_after.epistemic / e.uncertainty_before.epistemic) < 0.5
    )


def test_constraints_and_targets_hold(boosted):
    explainer, rows = boosted
    limits = {"immutable": ["debt"], "direction": {"age": 1}, "max_changes": 2}
    e = with_params(explainer, **limits).explain(rows, top=30, target_class=0)
    assert np.mean(e.status == "explained") > 0.7
    assert not e.changed[:, 1].any()
    assert np.all(e.counterfactuals["age"] >= e.original["age"])
    assert e.changed.sum(axis=1).max() <= 2
    assert np.all(e.prediction_after[e.status == "explained"] == 0)


def test_alternatives_differ(boosted):
    explainer, rows = boosted
    first, second = explainer.explain_diverse(
        explainer.explain(rows, top=20).original, 2
    )
    both = second.status == "explained"
    assert both.mean() > 0.7
    differs = np.any(first.changed != second.changed, axis=1)
    assert np.all((differs | (first.prediction_after != second.prediction_after))[both])


def test_an_answer_does_not_depend_on_its_batch(boosted):
    explainer, rows = boosted
    e = explainer.explain(rows, top=20)
    assert_allclose(explainer.transform(e.original[3:4]), e.delta[3:4], atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "params"),
    [(quick_sensitivity, {}), (quick_ufido, {}), (quick_dense, {})],
)
def test_the_published_methods_follow_the_surrogate(logistic, make, params):
    explainer = make(FrozenEstimator(logistic), n_steps=300, **params).fit(X)
    e = explainer.explain(X, top=30)
    assert e.uncertainty_after.total.mean() < 0.9 * e.uncertainty_before.total.mean()
    assert_allclose(
        e.proba_after, logistic.predict_proba(e.counterfactuals), 1e-9, 1e-14
    )


def test_no_text_claims_a_part_that_is_unknown(boosted, tmp_path):
    e = boosted[0].explain(boosted[1], top=60)
    summary = CLUESummariser(random_state=0).fit(e).summarise(e)
    write_report(tmp_path / "report.html", e, summary)
    page = (tmp_path / "report.html").read_text().split("</style>")[1]
    assert "<h3>Surer with" in page
    for text in (str(e), e._repr_html_(), str(summary), page):
        for word in ("aleatoric", "epistemic", "ambigu", "unfamiliar", "nan%", " nan"):
            assert word not in text.lower()


@pytest.mark.slow
def test_an_unknown_part_is_refused_with_the_way_to_get_it(boosted, logistic):
    with pytest.raises(ValueError, match=r"UncertaintyClassifier\(model, n_refits"):
        with_params(boosted[0], uncertainty="epistemic").explain(boosted[1])
    frozen = FrozenEstimator(logistic)
    with pytest.raises(ValueError, match="n_refits"):
        explainer_of(frozen, uncertainty="aleatoric").fit(X)

    split = UncertaintyClassifier(frozen, n_refits=8)
    explainer = explainer_of(split, uncertainty="epistemic").fit(X, LABELS)
    assert np.mean(explainer.explain(X, top=10).status == "explained") >= 0.8
    explainer.set_params(confirm=False)
    assert np.all(explainer.explain(X, top=10).status == "explained")
    assert isinstance(explainer.estimator_, UncertaintyClassifier)


@pytest.mark.parametrize("wrap", [lambda model: model, UncertaintyClassifier])
def test_retraining_a_fitted_model_is_warned_of_once(logistic, wrap):
    with pytest.warns(UserWarning, match="already fitted.*FrozenEstimator") as caught:
        explainer_of(wrap(logistic)).fit(X[:60], LABELS[:60])
    assert len([w for w in caught if "already" in str(w.message)]) == 1


def test_a_frozen_regressor_says_which_rows_to_pass():
    frozen = FrozenEstimator(fitted("identifier regressor").estimator_)
    with pytest.raises(ValueError, match="held-out rows, which it was not trained on"):
        explainer_of(frozen).fit(zoo.with_identifier(X))


def test_swapped_columns_are_noticed_where_the_model_would_not(boosted):
    explainer, rows = boosted
    swapped = rows[["debt", "income", "age", "plan", "owner"]]
    with pytest.raises(ValueError, match="Out of place: 'debt', 'income'"):
        explainer_of(FrozenEstimator(explainer.estimator_)).fit(swapped)


class Oracle:
    """No estimator at all: it only answers."""

    def __init__(self, chance):
        self.chance = chance

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)

    def predict_proba(self, X):
        chance = np.asarray(self.chance(X), dtype=float)
        return np.column_stack([1 - chance, chance])


def test_any_object_that_predicts_will_do():
    oracle = Oracle(lambda X: stats.norm.cdf(X["debt"], 0.8, 0.1))
    e = explainer_of(oracle).fit(X).explain(X, top=30)
    assert e.changed[:, 1].all()
    assert e.changed.sum(axis=1).mean() < 1.2


@pytest.mark.parametrize(
    ("chance", "error", "message"),
    [
        (lambda X: X["wealth"], KeyError, "(?s)wealth.*explained Oracle"),
        (lambda X: X["debt"].where(X["debt"] < 1), ValueError, "Oracle.*NaN.*of 300"),
        (lambda X: X["age"], ValueError, "Oracle.*must add up to 1"),
    ],
)
def test_a_faulty_model_is_named(chance, error, message):
    with pytest.raises(error, match=message):
        explainer_of(Oracle(chance)).fit(X)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Oracle(lambda X: X["income"] % 1), "too erratic"),
        (DummyClassifier(), "equally unsure of every row"),
    ],
)
def test_a_useless_surrogate_is_warned_of(model, message):
    rows, y = customers(600)[0], np.arange(600) % 2
    explainer = explainer_of(model).fit(rows, y)  # The default search has none.
    with pytest.warns(UserWarning, match=message):
        explainer.set_params(method="dense").fit(rows, y)


@pytest.mark.filterwarnings("error")
def test_a_confident_booster_is_not_called_erratic():
    booster = GradientBoostingClassifier(n_estimators=50, random_state=0)
    quick_sensitivity(booster).fit(*load_wine(return_X_y=True))


def test_a_transformer_that_works_in_place_spoils_nothing():
    rows = X[zoo.NUMBERS].to_numpy(float, copy=True)
    model = make_pipeline(StandardScaler(copy=False), LogisticRegression())
    e = explainer_of(model).fit(rows, LABELS).explain(rows, top=10)
    assert_array_equal(rows, X[zoo.NUMBERS])
    assert np.all(e.status == "explained")
    assert np.all(e.counterfactuals[:, 0] > 10_000)


def test_an_explanation_outlives_a_refit_of_its_model(logistic):
    model = copy.deepcopy(logistic)
    e = explainer_of(FrozenEstimator(model)).fit(X).explain(X, top=30)
    shares = e[:].to_frame()["share"]
    model.fit(X, X["owner"])
    assert shares.between(0.1, 0.9).any()
    assert_array_equal(e.to_frame()["share"], shares)


def test_codes_that_an_encoder_reads_stay_codes():
    rows = X.assign(plan=X["plan"].map({"Basic": 10, "Plus": 20, "Pro": 70}))
    encoder = make_column_transformer(
        (OneHotEncoder(), ["plan"]), remainder=StandardScaler()
    )
    model = make_pipeline(encoder, LogisticRegression())
    e = explainer_of(model, immutable=zoo.NUMBERS).fit(rows, LABELS).explain(rows)
    assert e.changed[:, 3].any()
    assert set(e.counterfactuals["plan"]) == {10, 20, 70}


@pytest.mark.slow
@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, np.array])
def test_dropped_identifiers_and_dates_come_back_untouched(make):
    frame = zoo.with_identifier(X[zoo.NUMBERS]).assign(
        day=pd.date_range("2020", periods=300)
    )
    rows = make(frame)
    numbers = make_column_transformer((StandardScaler(), [0, 1, 2]))
    model = make_pipeline(numbers, LogisticRegression())
    e = explainer_of(model).fit(rows, LABELS).explain(rows[:20])
    assert e.changed[:, :3].any()
    for j in (3, 4):
        assert_array_equal(
            as_table(e.counterfactuals).cells(j), as_table(rows).cells(j)[:20]
        )


def test_free_text_that_the_model_reads_must_be_immutable():
    rows = zoo.with_identifier(X[zoo.NUMBERS])
    parts = (
        (StandardScaler(), zoo.NUMBERS),
        (HashingVectorizer(n_features=4), "customer"),
    )
    model = make_pipeline(make_column_transformer(*parts), LogisticRegression())
    with pytest.raises(ValueError, match=r"(?s)'customer'.*identifier.*immutable"):
        explainer_of(model).fit(rows, LABELS)
    e = (
        explainer_of(model, immutable=["customer"])
        .fit(rows, LABELS)
        .explain(rows, top=9)
    )
    assert np.all(e.status == "explained")


@pytest.mark.slow
def test_a_search_over_our_networks_keeps_their_own_slopes():
    search = GridSearchCV(quick_classifier(), {"n_chains": [2]}, cv=2)
    explainer = explainer_of(search).fit(X, LABELS)
    direct = explainer_of(clone(explainer.estimator_.best_estimator_)).fit(X, LABELS)
    assert explainer.transform(X[:20]).any()
    assert_array_equal(explainer.transform(X[:20]), direct.transform(X[:20]))


@pytest.mark.parametrize(
    ("top", "n_kept"), [(1, 1), (7, 7), (0.1, 15), (1.0, 150), (999, 150)]
)
def test_top_explains_the_most_uncertain_rows_in_order(boosted, top, n_kept):
    explainer, rows = boosted
    rows = rows.set_axis(rows.index + 1000)
    e, total = (
        explainer.explain(rows, top=top),
        explainer.predict_uncertainty(rows).total,
    )
    assert_array_equal(e.uncertainty_before.total, np.sort(total)[::-1][:n_kept])
    pd.testing.assert_frame_equal(e.original, rows.loc[e.original.index])
    assert str(e).startswith(f"Row {1000 + total.argmax()} ")


def test_top_keeps_the_positions_of_an_array():
    rows = zoo.as_floats(X)
    explainer = explainer_of(LogisticRegression()).fit(rows, LABELS)
    worst = explainer.predict_uncertainty(rows).total.argmax()
    assert set(explainer.explain(rows, top=1).to_frame()["row"]) == {worst}


@pytest.mark.parametrize("top", [0, -1, 1.5, 0.0, True, "20%", np.nan])
def test_a_senseless_top_is_refused(boosted, top):
    with pytest.raises(ValueError, match="top must be"):
        boosted[0].explain(boosted[1], top=top)


def test_a_column_may_be_constant_but_for_a_frozen_generator(logistic, sparse):
    rows, parts = X.assign(age=50), (logistic, sparse.generator_)
    explainer = quick_explainer(*map(FrozenEstimator, parts)).fit(rows)
    assert np.all(explainer.explain(rows, top=10).status == "explained")
