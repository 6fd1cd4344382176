"""Each of a summary's sentences is true, and says something."""

import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator

from skclue import CLUEExplainer
from skclue._search import Counterfactuals
from skclue.explain._building import build_explanation
from skclue.summary._summary import make_summary

from .inspection.formulas import Classifier, Regressor, normals

N = 200
X = normals(N, "ab").assign(
    plan=np.resize(list("pqrstu"), N), member=np.resize(["yes", "no"], N)
)


def noise(X):
    has_plan = X.plan.isin(list("pqrst")).to_numpy()
    return np.exp(np.nan_to_num(X.a) / 2 + np.nan_to_num(X.b) / 4 + has_plan)


def fitted(model):
    return CLUEExplainer(
        FrozenEstimator(model.fit(X)), confirm=False, random_state=0
    ).fit(X)


@pytest.fixture(scope="module")
def regressor():
    return fitted(Regressor(noise=noise))


def group(explainer, rows, changed):
    """Summarise, as one group, changes that are made by hand."""
    given = replace(explainer._explained_rows(rows), rules=None)
    values = explainer._explained_rows(changed).values
    found = Counterfactuals(values, np.zeros(values.shape, bool))
    e = build_explanation(given, found, 0.05)
    return make_summary(e, np.where(e.changed.any(axis=1), 0, -1))


def test_a_list_of_levels_is_short_or_unsaid(regressor):
    rows = X.query("plan != 'u'")
    flipped = rows.member.map({"yes": "no", "no": "yes"})
    text = str(group(regressor, rows, rows.assign(plan="u", member=flipped)))
    assert re.search(r"plan +various +-> +u ", text)
    assert '"yes"' not in text.splitlines()[-1]
    assert re.search(r'101 of them have plan "p", "q" or "r"\. A typical', text)

    rows = X.query("plan == 'p' or (plan == 'q' and a > 1)")
    text = str(group(regressor, rows, rows.assign(plan="u")))
    assert re.search(r"plan +mostly p +-> +u ", text)


def test_a_range_is_counted_as_it_is_shown_and_gaps_count_against_it(regressor):
    rows = X.query("a > 0.5")
    rows = rows.assign(a=rows.a.mask(np.arange(len(rows)) % 4 == 0))
    summary = group(regressor, rows, rows.assign(a=rows.a - 1, b=rows.b - 1))
    count, low, high = re.search(
        r"(\d+) of them have a from (\S+) to (\S+)\. ", str(summary)
    ).groups()
    assert int(count) == rows.a.between(float(low), float(high)).sum() < 0.7 * len(rows)


def test_a_range_that_holds_most_of_the_training_rows_is_unsaid(regressor):
    assert " have " not in str(group(regressor, X, X.assign(a=X.a - 1)))


def test_ranges_count_the_missing(regressor):
    rows = X[:40].assign(member=["yes"] + [None] * 39)
    ranges = group(regressor, rows, rows.assign(a=-3.0)).ranges().set_index("feature")
    assert ranges.loc["member", "categories"] == []
    assert ranges["missing"].tolist() == [0, 0, 0, 39 / 40]


def test_the_fall_is_that_of_the_rows_that_are_counted(regressor):
    rows, is_main = X[:60].assign(a=1.0, b=1.0), np.arange(60) < 40
    changed = rows.assign(a=np.where(is_main, -1.0, 1), b=np.where(is_main, 1, 0.9))
    (sentence,) = group(regressor, rows, changed).to_frame()["description"]
    assert sentence == "Total uncertainty falls by 63% with lower a (in 40 of 60 rows)."


def test_changes_that_go_unnamed_are_owned_up_to(regressor):
    rows, is_even = X[:60].assign(a=1.0, b=1.0, plan="p"), np.arange(60) % 2 == 0
    changed = rows.assign(
        a=-1.0, b=np.where(is_even, -1.0, 1), plan=np.where(is_even, "p", "u")
    )
    assert "with lower a, among other changes." in str(group(regressor, rows, changed))


def test_a_few_rows_are_no_common_cause(regressor):
    def text(n_changed):
        changed = X.assign(a=X.a - (np.arange(N) < n_changed))
        return str(group(regressor, X, changed))

    assert "No group here is common" in text(6)
    assert "No group here is common" not in text(20)


def test_a_mean_does_not_hide_that_rows_go_different_ways():
    explainer, rows = fitted(Classifier(lambda X: X.a * X.b)), X[:30].assign(a=0.0)
    n_most = max(np.sum(rows.b > 0), np.sum(rows.b < 0))
    text = str(group(explainer, rows, rows.assign(a=2.0)))
    assert f"The changes lead only {n_most} of them to " in text


def test_nor_that_the_prediction_falls():
    explainer = fitted(Regressor(lambda X: X.a, lambda X: np.exp(X.a)))
    e = explainer.explain(X, top=20)
    assert "surer of lower predictions" in str(make_summary(e, np.zeros(20, int)))
