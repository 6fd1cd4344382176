"""Each planted cause is found, with its columns, and no cause is made up."""

import pickle
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge

from skclue.pipeline import make_pipeline

from ..helpers import quick_sensitivity
from .test_confirming import LIGHT, classifier, explainer_of, normals, scatter, toss

X, NEW = normals(2000), normals(40, seed=1)
LABELS = pd.Series(np.where(toss(2.5 * (X.x0 + X.x1)), "yes", "no"), name="churn")
NUMBERS = 2 * (X.x0 + X.x1) + scatter(np.where(X.x2 > 0.8, 4, 1))
GAPPY = X.assign(x0=X.x0.mask(X.index % 10 == 0), x5=X.x5.mask(X.index % 7 == 0))


@cache
def fitted(task):
    if task == "classes":
        return explainer_of(LGBMClassifier(n_estimators=50, **LIGHT)).fit(GAPPY, LABELS)
    return explainer_of(LGBMRegressor(n_estimators=50, **LIGHT)).fit(GAPPY, NUMBERS)


@pytest.mark.parametrize(
    ("task", "cells", "cause", "columns"),
    [
        ("classes", {"x0": 1.2, "x1": -1.2}, "conflict", {"x0", "x1"}),
        ("classes", {"x0": 0, "x1": 0}, "weak_evidence", set()),
        ("classes", {"x0": np.nan, "x1": 0}, "missing", {"x0"}),
        ("classes", {"x0": 0, "x1": 0, "x5": np.nan}, "weak_evidence", set()),
        ("classes", {"x0": np.nan, "x1": 2.5}, "none", set()),
        ("classes", {"x0": 0, "x1": 9}, "unfamiliar", {"x1"}),
        ("classes", {"x0": 0, "x1": 0, "x4": 9}, "weak_evidence", set()),
        ("classes", {"x0": 1.5, "x1": 1.5}, "none", set()),
        ("numbers", {"x0": 0, "x1": 0, "x2": 1.5}, "noise", {"x2"}),
        ("numbers", {"x0": np.nan, "x1": 0, "x2": 0}, "missing", {"x0"}),
        ("numbers", {"x0": 0, "x1": 0, "x2": 0, "x5": np.nan}, "none", set()),
        ("numbers", {"x0": 0, "x1": -9}, "unfamiliar", {"x1"}),
    ],
)
def test_a_planted_cause_is_found(task, cells, cause, columns):
    e = fitted(task).explain(NEW.assign(**cells))
    found = e.diagnosis
    is_right = (found["cause"] == cause) & (found["columns"].map(set) == columns)
    assert is_right.mean() >= 0.85
    assert e.to_frame(per="row")["cause"].tolist() == found["cause"].tolist()
    assert ("missing" in e.to_string(max_rows=None)) == ("missing" in {*found["cause"]})
    if task == "numbers":
        assert {*found["supporting"], *found["opposing"]} == {()}


def test_each_column_of_a_conflict_is_on_its_side():
    e = fitted("classes").explain(NEW.assign(x0=1.2, x1=-1.2))
    assert set(e.prediction_before) == {"yes", "no"}
    for label, line in zip(e.prediction_before, e.diagnosis.itertuples(), strict=True):
        sides = ("x0",), ("x1",)
        assert (line.supporting, line.opposing) == sides[:: 1 if label == "yes" else -1]
    for card in e[e.diagnosis["cause"].to_numpy() == "conflict"]:
        assert "For yes: x0 is 1.20. For no: x1 is -1.20." in str(card)


def test_the_evidence_of_a_linear_truth_is_its_log_odds():
    e = fitted("classes").explain(NEW.assign(x0=1.0, x1=0.5))
    evidence = e._diagnosed.diagnosis["evidence"].mean(axis=0)
    assert_allclose(evidence, [2.5, 1.25, 0, 0, 0, 0], rtol=0.35)


def test_of_several_classes_the_evidence_is_between_the_leading_two():
    logits = 2.5 * X[["x0", "x1", "x2"]].to_numpy()
    y = np.argmax(logits + np.random.default_rng(0).gumbel(size=logits.shape), axis=1)
    explainer = explainer_of(LogisticRegression()).fit(X, np.array([*"abc"])[y])
    e = explainer.explain(NEW.assign(x0=-1, x1=1.2, x2=1.1))
    assert set(e.diagnosis["cause"]) == {"conflict"}
    assert re.search(r"For b: x1 is 1.20\b.*For c: x2 is 1.10", str(e[0]))


def test_evidence_that_only_makes_up_for_a_rare_class_is_weak():
    explainer = explainer_of(LogisticRegression()).fit(X, toss(2 * X.x0 - 3).to_numpy())
    e = explainer.explain(NEW.assign(x0=1.5))
    assert set(e.diagnosis["cause"]) == {"weak_evidence"}
    assert "For True: x0 is 1.50. For False: only that it is commoner." in str(e[0])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "y"),
    [(LGBMClassifier(**LIGHT), LABELS), (LGBMRegressor(**LIGHT), NUMBERS)],
)
def test_a_gap_that_the_model_takes_for_zero_is_still_the_cause(model, y):
    explainer = explainer_of(model.set_params(n_estimators=30)).fit(X + 10, y)
    found = explainer.explain(
        NEW.assign(x0=np.nan, x1=0, x2=0, x5=np.nan) + 10
    ).diagnosis
    assert set(found["cause"]) == {"missing"}
    assert set(found["columns"]) == {("x0",)}


def test_a_gap_that_another_column_fills_is_no_cause():
    rows = X.assign(x3=X.x0 + X.x3 / 20, x0=GAPPY.x0)
    explainer = explainer_of(LGBMClassifier(n_estimators=50, **LIGHT)).fit(rows, LABELS)
    found = explainer.explain(NEW.assign(x0=np.nan, x3=0.0, x1=0.0)).diagnosis
    assert np.mean(found["cause"] == "missing") <= 0.05


def test_an_imputers_guess_is_a_missing_cell_and_no_evidence():
    imputer = SimpleImputer().set_output(transform="pandas")
    steps = make_pipeline(imputer, explainer_of(LogisticRegression())).fit(
        GAPPY, LABELS
    )
    e = steps.explain(NEW.assign(x0=np.nan, x1=0.0, x5=np.nan))
    assert set(e.diagnosis["columns"]) == {("x0",)}
    assert "x0 is missing" in str(e[0])
    assert "x0 and x5 are only guesses" in str(e[0])


@pytest.mark.slow
def test_cells_that_never_meet_are_unfamiliar_together():
    rows = X.assign(x1=X.x0 + X.x1 / 3)
    y = rows.x0 + rows.x1 + scatter(np.full(len(X), 0.1))
    explainer = explainer_of(Ridge()).fit(rows, y)
    new = NEW.assign(x1=NEW.x0 + NEW.x1 / 3)
    assert "unfamiliar" not in set(explainer.explain(new).diagnosis["cause"])
    found = explainer.explain(new.assign(x0=1.5, x1=-1.5)).diagnosis
    assert set(found["cause"]) == {"unfamiliar"}
    assert {*found["columns"].map(frozenset)} == {frozenset({"x0", "x1"})}


@pytest.mark.slow
def test_a_flat_noise_has_no_cause():
    explainer = explainer_of(LGBMRegressor(**LIGHT))
    e = explainer.fit(X, X.x0 + scatter(np.ones(len(X)))).explain(normals(300, seed=2))
    assert np.mean(e.diagnosis["cause"] == "none") > 0.97


def test_a_doubt_that_only_the_model_has_is_given_no_cause():
    model = classifier(lambda t: 2.5 * (t.x0 + t.x1) * (t.x5 < 1))
    e = explainer_of(model).fit(X, LABELS).explain(NEW.assign(x0=1, x1=1, x5=1.5))
    assert set(e.diagnosis["cause"]) == {"none"}
    assert "more uncertain than usual, but no cause was confirmed" in str(e[0])


def test_a_row_at_the_median_is_not_called_more_uncertain():
    model = classifier(lambda t: 3 + 0 * t.x0)
    assert "no more uncertain than usual" in str(
        explainer_of(model).fit(X).explain(X[:1])
    )


@pytest.mark.slow
def test_it_is_the_same_alone_saved_and_after_another_fit():
    rows = GAPPY[:30].set_axis([f"id{i}" for i in range(30)])
    explainer = pickle.loads(pickle.dumps(fitted("classes")))
    expected, late = explainer.explain(rows).diagnosis, explainer.explain(rows)
    assert expected.index.equals(rows.index)
    assert expected["cause"].nunique() > 2
    alone = [explainer.explain(rows[i : i + 1]).diagnosis for i in range(30)]
    assert_frame_equal(pd.concat(alone), expected)
    explainer.fit(X[:200], X.x3[:200] > 0)
    saved = pickle.dumps(late)
    assert_frame_equal(pickle.loads(saved)[5:].diagnosis, expected[5:])
    assert list(late[:0].diagnosis) == list(expected)


def test_a_saved_explanation_holds_no_training_row():
    explainer = explainer_of(LogisticRegression()).fit(X, LABELS)
    saved = pickle.dumps(explainer.explain(NEW))
    assert not [cell for cell in X.x0[:50].to_numpy() if cell.tobytes() in saved]


def test_a_baseline_finds_only_what_its_network_calls_unfamiliar():
    explainer = quick_sensitivity(n_steps=300).fit(X[:500], NUMBERS[:500])
    found = explainer.explain(pd.concat([NEW[:1] * 0, NEW[:1] * 0 + 12])).diagnosis
    assert found["cause"].tolist() == ["none", "unfamiliar"]


@pytest.mark.slow
@pytest.mark.parametrize("task", ["classes", "numbers"])
def test_a_card_is_a_few_lines_whose_cells_are_the_rows(task):
    e = fitted(task).explain(normals(200, seed=3), top=30)
    for row in e:
        call, cause, change = str(row).splitlines()
        assert call.startswith(f"Row {row.original.index[0]}")
        old, new = row.original.iloc[0], row.counterfactuals.iloc[0]
        for name, cell in re.findall(r"(x\d) is (-?\d[\d.]*\d)", cause):
            assert float(cell) == pytest.approx(old[name], rel=0.01)
        moves = re.findall(r"(x\d) = (\S+) \(now (\S+)\)", change)
        assert {name for name, _, _ in moves} == set(X.columns[row.changed[0]])
        for name, after, before in moves:
            shown = float(before), float(after)
            assert shown == pytest.approx((old[name], new[name]), abs=0.006)
