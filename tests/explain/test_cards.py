"""What a card says first, and of a row's gaps."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from skclue import inspection
from skclue._wording import format_chance, format_range

from ..helpers import customers, quick_classifier, quick_explainer, quick_regressor
from ..inspection.formulas import Regressor, explainer_of, normals

X, Y = customers(400)
CHURN = pd.Series(np.where(Y > 6, "Yes", "No"), name="Churn")
pytestmark = pytest.mark.filterwarnings("ignore:.*few rows will be explained")


@pytest.fixture(scope="module")
def churn():
    return quick_explainer(quick_classifier(n_steps=300)).fit(X, CHURN)


def test_a_card_leads_with_the_targets_chances(churn):
    e = churn.explain(X, top=1)
    old, new = (format_chance(proba[0, 1]) for proba in (e.proba_before, e.proba_after))
    for card in (str(e), e._repr_html_()):
        assert f"is a close call: Churn is {old} likely to be Yes." in card
        assert f"), it would be {new}." in card
        assert "nats" not in card


def test_a_frozen_network_remembers_its_target(churn):
    explainer = quick_explainer(FrozenEstimator(churn.estimator_)).fit(X)
    assert "Churn is" in str(explainer.explain(X[:1]))


def test_unnamed_codes_are_called_classes():
    rows = X[["debt", "age"]]
    explainer = quick_explainer(LogisticRegression()).fit(rows, np.digitize(Y, [5, 7]))
    assert re.search(r": \d+% likely to be class \d", str(explainer.explain(rows[:1])))


def test_a_regressors_card_gives_its_intervals(sparse):
    e = sparse.explain(X, top=1)
    ends = re.search(
        r"(?s)90% likely to be (\S+) to (\S+)\.\n.* be (\S+) to (\S+),", str(e)
    )
    expected = [
        *map(sparse.estimator_.predict_interval, (e.original, e.counterfactuals))
    ]
    old, new = map(np.ptp, expected)
    assert f"which is {1 - new / old:.0%} narrower" in str(e)
    assert_allclose(np.array(ends.groups(), float), np.ravel([*expected]), atol=0.06)


def test_a_standard_deviation_gives_a_normal_interval_unless_errors_are_known():
    model, rows = Regressor(mean=lambda X: 1 + 0 * X.a).fit(normals(9)), normals(100)
    for y, expected in [
        (None, "-0.6 to 2.6"),
        (rows.index % 2 + 0.5, r"0.5\S* to 1.5"),
    ]:
        explainer = quick_explainer(FrozenEstimator(model)).fit(rows, y)
        assert re.search(f"likely to be {expected}", str(explainer.explain(rows[:1])))


@pytest.mark.parametrize(
    ("share", "text"),
    [(0.484, "48%"), (0.9996, "99.96%"), (0.002, "0.2%"), (1, "100%")],
)
def test_a_chance_is_not_rounded_to_certainty(share, text):
    assert format_chance(share) == text


def test_a_range_has_the_digits_of_its_width():
    assert format_range(28_712.3, 45_120.9) == "29,000 to 45,000"
    assert format_range(1000.123, 1000.567) == "1,000.12 to 1,000.57"
    assert format_range(2, 2) == "2"


def test_a_card_names_an_unseen_level_and_no_idle_gap():
    rows = normals(100).assign(plan=["Basic", "Pro"] * 50)
    model = Regressor(noise=lambda X: 1 + (X.plan == "Max"))
    with pytest.warns(UserWarning, match="unseen"):
        e = explainer_of(model, rows).explain(rows[:1].assign(b=None, plan="Max"))
    assert "unlike the training data. plan is Max, which is unseen" in str(e)
    assert "missing" not in str(e)


def test_a_gap_that_cannot_be_filled_is_not_asked_for():
    rows = normals(400).assign(garage=np.arange(400) % 5 > 0)
    rows["b"] = np.sign(rows["b"]).where(rows["garage"])
    explainer = quick_explainer(quick_regressor(n_steps=300)).fit(
        rows, rows.b.fillna(0)
    )
    both = rows[:2].assign(b=np.nan)
    worth = inspection.value_of_measuring(explainer, both)["b"]
    assert worth[0] == 0 < worth[1]
    assert ["b is missing" in str(e) for e in explainer.explain(both)] == [False, True]


def test_both_sides_are_the_cases_of_each_class(churn):
    # At the end of the data, a row may have no plausible way to one of the classes.
    e = churn.explain(X.query("debt < 0.9"), top=4, both_sides=True)
    e = pickle.loads(pickle.dumps(e))[1:]
    for label, side in zip(e.classes, e.sides, strict=True):
        assert_allclose(side.delta, churn.explain(e.original, target_class=label).delta)
        assert (side.prediction_after == label).all()
        chance = format_chance(side.proba_after[0].max())
        for card in (str(e[0]), e[0]._repr_html_()):
            assert f"it would be {chance} likely to be {label}." in card
    assert e[0].plot().get_yticklabels()


def test_a_side_that_is_out_of_reach_says_so(churn):
    fixed = pickle.loads(pickle.dumps(churn)).set_params(immutable=list(X))
    card = str(fixed.explain(X[:1], both_sides=True))
    assert "No plausible way to be surer of Yes was found." in card


def test_both_sides_needs_two_classes(sparse):
    with pytest.raises(ValueError, match="two classes"):
        sparse.explain(X[:1], both_sides=True)
