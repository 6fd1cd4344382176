"""Explaining and inspecting a decision."""

import pickle
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from skclue import CLUESummariser, inspection, metrics, plot, write_report
from skclue._wording import format_chance

from ..helpers import (
    DENSE,
    quick_classifier,
    quick_explainer,
    quick_imputer,
    quick_truth,
    quick_ufido,
    with_params,
)
from ..inspection.formulas import Classifier, normals
from .loans import COSTS, NEW, NEW_Y, X, Y, expected_cost, explainer_of

MODELS = pytest.mark.parametrize("name", ["linear", "network"])


def p_bad(explainer, rows):
    return explainer.estimator_.predict_proba(rows)[:, 0]


@pytest.mark.slow
@MODELS
def test_the_closest_calls_are_explained(name):
    explainer = explainer_of(name)
    e = pickle.loads(pickle.dumps(explainer.explain(NEW, top=30)))
    costs = expected_cost(p_bad(explainer, NEW))
    assert e.original.index.tolist() == NEW.index[np.argsort(-costs)[:30]].tolist()
    assert_allclose(
        e.uncertainty_after.total, expected_cost(p_bad(explainer, e.counterfactuals))
    )
    assert_array_equal(
        e.prediction_after, explainer.estimator_.predict(e.counterfactuals)
    )
    assert e.uncertainty_after.total.mean() < 0.4 * e.uncertainty_before.total.mean()
    assert_allclose(e.to_frame().groupby("row")["share"].sum(), 1)


@pytest.mark.slow
def test_the_scale_of_the_costs_does_not_matter():
    network, generator = explainer_of("network").estimator_, quick_imputer(n_steps=100)
    for method in ({}, DENSE):
        deltas = [
            quick_explainer(network, generator, error_costs=costs, **method)
            .fit(X)
            .transform(NEW[:20])
            for costs in ("auto", {"bad": 9000, "good": 1000})
        ]
        assert deltas[0].any()
        assert_allclose(*deltas, atol=1e-6)


def test_u_fido_lowers_the_expected_cost():
    model = explainer_of("network").estimator_
    e = quick_ufido(model).fit(X).explain(NEW, top=20)
    assert_allclose(e.uncertainty_before.total, expected_cost(e.proba_before[:, 0]))
    assert (e.status == "explained").mean() > 0.5


class OwnThreshold(LogisticRegression):
    def predict(self, X):
        return np.where(self.predict_proba(X)[:, 0] >= 0.1, "bad", "good")


@pytest.fixture(
    params=product(
        ["linear", "network", "unknown rule"], ["auto", None], [True, False]
    ),
    ids=str,
)
def against_the_odds(request):
    """An explainer, and rows that are decided to be bad though likelier to be good."""
    name, costs, confirm = request.param
    if name == "unknown rule":
        explainer = quick_explainer(OwnThreshold(), error_costs=costs).fit(X, Y)
    else:
        explainer = explainer_of(name, costs)
    rows = NEW[abs(p_bad(explainer, NEW) - 0.3) < 0.15]
    return with_params(explainer, confirm=confirm), rows


@pytest.mark.slow
def test_a_free_row_may_cross_the_threshold(against_the_odds):
    explainer, rows = against_the_odds
    assert "good" in explainer.explain(rows).prediction_after


@pytest.mark.slow
def test_lambda_y_and_target_class_follow_the_models_own_decision(against_the_odds):
    explainer, rows = against_the_odds
    held = with_params(explainer, lambda_y=10).explain(rows)
    assert (held.prediction_after == "bad").all()
    assert (held.status == "explained").mean() > 0.7
    good = explainer.explain(rows, target_class="good")
    assert (good.status == "explained").mean() > 0.9
    assert good[good.status == "explained"].proba_after[:, 0].max() < 0.1


def test_a_target_class_need_not_become_the_likeliest():
    explainer = with_params(
        explainer_of("linear"), immutable=["debt", "age"], bounds={"income": (-1, 1)}
    )
    rows = NEW[:1].assign(debt=0, income=0.3)
    e = explainer.explain(rows, target_class="bad")
    assert e.status.tolist() == ["explained"]
    assert e.proba_before[0, 0] < 0.1 < e.proba_after[0, 0] < 0.5


def test_alternatives_lead_to_both_decisions():
    found = explainer_of("linear").explain_diverse(
        explainer_of("linear").explain(NEW, top=5).original, 4
    )
    reached = np.array(
        [np.where(e.status == "explained", e.prediction_after, "") for e in found]
    )
    assert all({"bad", "good"} <= set(row) for row in reached.T)


@pytest.fixture(scope="module")
def four_classes():
    """Three classes that blur into each other, and one that a single cell settles."""
    rows, rng = normals(900), np.random.default_rng(0)
    y = np.digitize(rows["a"] + rng.normal(0, 0.8, 900), [-0.5, 0.5])
    y = pd.Series(np.where(rows["b"] > 0.3, 3, y), name="size")
    model = LogisticRegression(C=100, max_iter=1000)
    return quick_explainer(model, n_steps=200).fit(rows, y), rows[rows["b"] < -0.1]


def test_a_row_ends_in_one_of_its_two_leading_classes_if_it_can(four_classes):
    explainer, rows = four_classes
    e = explainer.explain(rows, top=40)
    leading = np.argsort(-e.proba_before)[:, :2]
    assert (e.status == "explained").all()
    assert (leading == e.prediction_after[:, None]).any(axis=1).mean() > 0.9
    stuck = with_params(explainer, immutable=["a", "c"], min_drop=0.3).explain(
        e.original
    )
    assert (stuck.prediction_after == 3).mean() > 0.9


def test_both_sides_are_each_rows_two_leading_classes():
    # The middle class is wide enough for a row to be sure of it.
    rows, rng = normals(900), np.random.default_rng(0)
    y = np.digitize(rows["a"] + rng.normal(0, 0.3, 900), [-0.6, 0.6])
    explainer = quick_explainer(LogisticRegression())
    explainer.fit(rows, pd.Series(y, name="size"))
    e = explainer.explain(rows, top=20, both_sides=True)
    leading = np.argsort(-e.proba_before)[:, :2]
    assert len({*map(tuple, leading)}) > 1
    for side, classes in zip(e.sides, leading.T, strict=True):
        found = side.status == "explained"
        assert found.mean() > 0.5
        assert_array_equal(side.prediction_after[found], classes[found])
    for row, (first, second) in zip(e[:5], leading, strict=False):
        assert re.search(
            rf"size is \d+% likely to be {first}; it is \d+% .* {second}\.", str(row)
        )


def formula(logit, rows, y=None, **params):
    model = FrozenEstimator(Classifier(logit).fit(rows))
    return quick_explainer(model, error_costs={"yes": 9, "no": 1}, **params).fit(
        rows, y
    )


def test_a_card_speaks_of_the_decision():
    explainer = explainer_of("linear")
    e = explainer.explain(NEW[p_bad(explainer, NEW) > 0.11], top=1)
    old, new = e.proba_before[0, 0], format_chance(e.proba_after[0, 0])
    for card in (e.to_string(table=True), e._repr_html_()):
        assert (
            f"Row {e.original.index[0]} is a close call: loan is {old:.0%} likely to "
            "be bad, above the threshold of 10%, so the decision is bad."
        ) in card
        assert f"it would be {new}, and the decision good." in card
        assert "Expected cost" in card
        assert "guess" not in card


def test_a_card_tells_a_score_from_the_threshold_and_names_a_coded_class():
    y = (Y == "bad").astype(int).rename("default")
    model = LogisticRegression().fit(X, y)
    explainer = quick_explainer(FrozenEstimator(model), error_costs={0: 1, 1: 9}).fit(
        X, y
    )
    row = 0 * NEW[:1]
    row["debt"] = (special.logit(0.0997) - model.intercept_[0]) / model.coef_[0, 0]
    card = str(explainer.explain(row, both_sides=True))
    assert "default is 9.97% likely to be 1, below the threshold of 10%" in card
    assert "and the decision default = 1." in card
    assert "class" not in card


def test_the_review_curve_counts_cost():
    model = explainer_of("linear").estimator_
    curve = inspection.review_curve(model, NEW, NEW_Y)
    costs = (model.predict(NEW) != NEW_Y) * np.where(NEW_Y == "bad", 0.9, 0.1)
    is_reviewed = (
        expected_cost(model.predict_proba(NEW)[:, 0]) >= curve["threshold"][60] - 1e-12
    )
    assert curve["errors_caught"][60] == pytest.approx(
        costs[is_reviewed].sum() / costs.sum()
    )
    assert curve["error"][60] == pytest.approx(costs[~is_reviewed].mean())
    assert plot.plot_review_curve(curve).lines[0].get_label() == "cost caught"


@MODELS
def test_attributions_and_comparisons_add_up_to_the_expected_cost(name):
    explainer = explainer_of(name)
    costs = expected_cost(p_bad(explainer, NEW))
    found = inspection.attribute(explainer, NEW[:5])
    assert_allclose(found.values.sum(axis=1) + found.base_values, costs[:5])
    change = inspection.compare(explainer, NEW[:150], NEW[150:])["contribution"].sum()
    assert change == pytest.approx(costs[150:].mean() - costs[:150].mean())


def test_a_cell_is_worth_measuring_only_if_it_could_change_the_decision():
    rows = normals(500)
    explainer = formula(lambda X: 2 * X.a + 0.5 * X.b, rows, n_steps=600)
    gappy = pd.DataFrame({"a": [special.logit(0.1) / 2, 0], "b": np.nan, "c": 0})
    at_a_tenth, at_a_half = inspection.value_of_measuring(explainer, gappy)["b"]
    p = special.expit(
        special.logit(0.1) + 0.5 * stats.norm.ppf(np.arange(1, 999) / 999)
    )
    expected = 10 * (expected_cost(p.mean()) - expected_cost(p).mean())
    assert at_a_tenth == pytest.approx(expected, rel=0.25)
    assert at_a_half == pytest.approx(0, abs=1e-9)


@pytest.mark.slow
@MODELS
def test_the_rows_to_label_lie_near_the_threshold(name):
    by_cost, by_entropy = (
        p_bad(explainer_of(name), NEW)[
            inspection.select_for_labelling(explainer_of(name, costs), NEW, 10)
        ]
        for costs in ("auto", None)
    )
    assert expected_cost(by_cost).mean() > 1.05 * expected_cost(by_entropy).mean()


def test_a_ground_truth_is_measured_in_costs():
    truth, e = quick_truth().fit(X, Y), explainer_of("linear").explain(NEW, top=20)
    report, true = (
        metrics.ground_truth_report(truth, e),
        truth.predict_proba(e.original)[:, 0],
    )
    assert report["true_uncertainty_before"] == pytest.approx(
        expected_cost(true).mean()
    )
    assert report["error_before"] == np.mean(
        (true >= 0.1) != (e.prediction_before == "bad")
    )


@pytest.mark.slow
def test_a_summary_and_the_report_speak_of_the_decision(tmp_path):
    explainer = quick_explainer(quick_classifier(n_steps=400), error_costs=COSTS).fit(
        X, Y
    )
    e = explainer.explain(NEW, top=0.2)
    summary = str(CLUESummariser(random_state=0).fit(e).summarise(e))
    for words in ("Expected cost falls by", "Commonest decision", "Probability of bad"):
        assert words in summary
    write_report(
        path := tmp_path / "report.html", e, explainer=explainer, X=NEW, y=NEW_Y
    )
    page, chances = " ".join(path.read_text().split()), p_bad(explainer, NEW)
    n_caught, n_bad = (
        np.sum((chances >= 0.1) & (NEW_Y == "bad")),
        np.sum(NEW_Y == "bad"),
    )
    assert "It decides that loan is bad from a probability of 10%." in page
    assert f"It catches {n_caught} of the {n_bad} rows where loan is bad" in page
    assert "the cost of the mistakes" in page
    assert "pure guess" not in page
