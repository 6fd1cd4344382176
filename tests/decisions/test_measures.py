"""The measures and the decision rule, against known answers."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from skclue._task import (
    Classification,
    ConcaveMeasure,
    DecisionRule,
    Entropy,
    ExpectedCost,
    Members,
    Regression,
    namespace,
)
from skclue._task._measures import CONCAVE_MEASURES

from ..helpers import quick_classifier, quick_explainer
from .loans import X, Y

NINE_TO_ONE = ExpectedCost([[0, 9], [1, 0]])
LOPSIDED = ExpectedCost([[0, 2, 7], [1, 0.5, 1], [4, 1, 0]])


def log(proba):
    return torch.tensor(proba, dtype=torch.float64).log()


def test_the_split_of_an_expected_cost():
    # The first row's members decide differently, and the second's alike.
    members = Members(log([[[0.04, 0.96], [0.3, 0.7]], [[0.2, 0.8], [0.5, 0.5]]]))
    split = NINE_TO_ONE.split(members)
    assert_allclose(split["total"], [0.88, 0.6])
    assert_allclose(split["aleatoric"], [(0.36 + 0.8) / 2, 0.6])
    assert_allclose(split["epistemic"], [0.3, 0], atol=0)


def test_weighted_members_count_as_repeated_ones():
    raw = log([[[0.04, 0.96]], [[0.2, 0.8]]])
    weighted = Members(raw, weights=raw.new_tensor([2 / 3, 1 / 3]))
    for measure in (NINE_TO_ONE, Entropy()):
        expected = measure.split(Members(raw[[0, 0, 1]]))
        for kind, part in measure.split(weighted).items():
            assert_allclose(part, expected[kind])


@pytest.mark.parametrize("measure", [LOPSIDED, Entropy()])
def test_the_losses_are_the_slope_and_the_maximum_is_reached(measure):
    proba = torch.tensor(np.random.default_rng(0).dirichlet([1] * 3, 200_000))
    values, step = measure.value(proba.log()), proba.new_tensor([1e-8, -1e-8, 0])
    rises = (measure.value((proba[:50] + step).log()) - values[:50]) / 1e-8
    assert_allclose(measure.losses(proba[:50].log()) @ step / 1e-8, rises, atol=1e-4)
    assert measure.maximum(3) - 0.01 < values.max() <= measure.maximum(3)


@pytest.mark.parametrize("miss", [1e-6, 1, 9, 1e6])
def test_the_greatest_expected_cost_of_two_classes(miss):
    found = ExpectedCost([[0, miss], [1, 0]]).maximum(2)
    assert found == pytest.approx(miss / (miss + 1))


class Gini(ConcaveMeasure):
    name = "impurity"

    def losses(self, log_proba):
        proba = namespace(log_proba).exp(log_proba)
        return 1 - 2 * proba + (proba**2).sum(-1)[..., None]

    def maximum(self, n_classes):
        return 1 - 1 / n_classes


@pytest.mark.parametrize("model", [quick_classifier(), LogisticRegression()])
def test_a_new_measure_is_one_small_class(model, monkeypatch):
    monkeypatch.setitem(CONCAVE_MEASURES, Gini.name, Gini)
    monkeypatch.setattr("skclue._models._decisions.Entropy", Gini)
    e = quick_explainer(model, error_costs=None).fit(X, Y).explain(X, top=5)
    assert_allclose(e.uncertainty_after.total, 1 - np.sum(e.proba_after**2, axis=1))
    assert (e.status == "explained").all()
    assert "Impurity" in e.to_string(table=True)


def test_a_certain_class_has_no_uncertainty():
    for measure in (NINE_TO_ONE, Entropy()):
        assert_array_equal(measure.value(log([[0, 1], [1, 0]])), 0)


def test_the_rule_picks_the_cheapest_class():
    costs, proba = (
        np.array(LOPSIDED.costs),
        np.random.default_rng(0).dirichlet([1] * 3, 500),
    )
    task = Classification(np.arange(3), LOPSIDED, DecisionRule.of_costs(costs))
    assert_array_equal(task.predict(proba), (proba @ costs).argmin(axis=1))


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("threshold", [0.1, 0.3, 0.7])
def test_a_probability_on_the_threshold_is_positive(threshold, positive):
    rule = DecisionRule.of_threshold(threshold, positive)
    chances = threshold + np.array([-1e-9, 0, 1e-9])
    proba = np.roll(np.column_stack([chances, 1 - chances]), positive, axis=1)
    decided = Classification(np.arange(2), rule=rule).predict(proba)
    assert (decided == positive).tolist() == [False, True, True]
    assert rule.threshold == pytest.approx(threshold)


@pytest.mark.parametrize("measure", [LOPSIDED, Entropy()])
def test_arrays_and_tensors_give_the_same(measure):
    rng, rule = (
        np.random.default_rng(0),
        DecisionRule.of_costs(np.array(LOPSIDED.costs)),
    )
    proba, decisions = rng.dirichlet([1] * 3, (4, 5)), rng.integers(3, size=(4, 5))
    proba[0, 0] = 0, 1, 0
    task = Classification(np.arange(3), measure, rule)
    raw = task.to_raw(proba)
    for function, *arrays in [
        (task.total, proba),
        (task.scores, raw, decisions),
        (task.drift, raw[:1], raw),
        (Regression().drift, raw[:1, :, :1], raw[..., :1]),
        (lambda raw: measure.split(Members(raw))["epistemic"], raw),
    ]:
        found = function(*arrays)
        assert isinstance(found, np.ndarray)
        assert_allclose(found, function(*map(torch.tensor, arrays)).numpy(), atol=1e-12)
    assert_allclose(task.disagreement(proba), found, atol=1e-12)
