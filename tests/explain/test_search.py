"""The search, on problems whose answers are known."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from skclue._search._batch import SearchBatch
from skclue._search._dense import DenseSearch
from skclue._search._descent import Descent, LossAndGradient
from skclue._search._objective import Evaluation
from skclue._table import Layout, Schema, as_table
from skclue.explain._score import column_weight, trade_off_score


def bowl(curvatures, floor=0.0):
    def objective(points, active):
        curvature = torch.tensor(curvatures, dtype=torch.float64)[active, None]
        loss = floor + (curvature * points**2).sum(1) / 2
        return LossAndGradient(loss, curvature * points, loss)

    return lambda active: partial(objective, active=active)


def objective_of(function):
    def slope(rows):
        value, gradient = function(rows)
        return Evaluation(value, value, torch.zeros_like(value)), gradient

    return SimpleNamespace(with_slopes=lambda rows, row_ids: slope)


def batch(layout, rows, free):
    limit = torch.full_like(rows, torch.inf)
    return SearchBatch(layout, rows, torch.arange(len(rows)), free, -limit, limit)


def ones(*shape):
    return torch.ones(shape, dtype=torch.float64)


def test_steps_are_those_of_nesterov_sgd():
    trace = Descent(min_steps=30).run(bowl([0.7]), ones(1, 2))
    point = ones(2).requires_grad_()
    optimiser = torch.optim.SGD([point], lr=0.1, momentum=0.5, nesterov=True)
    for visited in trace.points[:, 0]:
        assert_allclose(visited, point.detach())
        point.grad = 0.7 * point.detach()
        optimiser.step()


def test_each_row_stops_after_two_slow_steps_within_the_limits():
    trace = Descent().run(bowl([0.0, 0.5, 0.04]), ones(3, 1))
    n_steps = trace.loss.isfinite().sum(0) - 1
    assert n_steps[0] == 5
    assert 5 < n_steps[1] < 30
    assert n_steps[2] == 30
    gains = -trace.loss[: n_steps[1] + 1, 1].diff() / trace.loss[0, 1]
    assert (gains[-3:] < 0.01).tolist() == [False, True, True]


def test_carrying_stopped_rows_along_changes_nothing(monkeypatch):
    objective = bowl([0.0, 0.5, 0.04, 2.0, 100.0])
    pruned = Descent().run(objective, ones(5, 1))
    monkeypatch.setattr("skclue._search._descent._steps_per_pruning", lambda device: 10)
    carried = Descent().run(objective, ones(5, 1))
    assert_array_equal(carried.loss, pruned.loss)
    assert_array_equal(carried.uncertainty, pruned.uncertainty)
    assert_array_equal(carried.best_points(), pruned.best_points())


def test_the_best_point_is_kept_when_steps_overshoot():
    trace = Descent().run(bowl([100.0]), ones(1, 1))
    assert trace.loss[1] > trace.loss[0]
    assert trace.best_points() == 1


class Identity:
    schema = Schema.infer(as_table(np.array([[-9.5] * 4, [9.5] * 4, *[[0] * 4] * 300])))
    layout = Layout(schema, torch.device("cpu"), torch.float64)

    def encode(self, rows):
        return rows.nan_to_num()

    def decode(self, latent):
        return latent


@pytest.mark.parametrize("lambda_0", [1.0, 2.0])
def test_dense_search_solves_a_lasso(lambda_0):
    @objective_of
    def objective(rows):
        return rows.nan_to_num().square().sum(1) / 2, rows.nan_to_num()

    rows = torch.tensor([[3.0, -2.0, 4.0, np.nan]], dtype=torch.float64)
    free = torch.tensor([[True, True, False, False]])
    search = DenseSearch(Identity(), lambda_0, Descent(max_steps=200, tolerance=0))
    found, _ = search.run(objective, batch(Identity.layout, rows, free))
    # Where the slope of x**2 / 2 meets the penalty of lambda_0 / 4 columns.
    assert_allclose(found[0, :2], [lambda_0 / 4, -lambda_0 / 4], atol=1e-4)
    assert_array_equal(found[0, 2:], [4, np.nan])


def test_dense_search_changes_a_category_when_that_pays():
    space = Identity()
    schema = Schema.infer(as_table(np.array([["calm"], ["rough"], ["wild"]])))
    space.layout = Layout(schema, torch.device("cpu"), torch.float64)
    costs = torch.tensor([1.0, 5.0, 9.0], dtype=torch.float64)

    @objective_of
    def objective(rows):
        assert rows.sum(1).eq(1).all()
        assert set(rows.unique().tolist()) == {0, 1}
        return rows @ costs, costs.expand_as(rows)

    rows = torch.eye(3, dtype=torch.float64)
    search = DenseSearch(space, 3.0, Descent(step_size=2))
    found, _ = search.run(objective, batch(space.layout, rows, ones(3, 3).bool()))
    # A change moves two entries, and so costs 6: "wild" gains 8, but "rough" only 4.
    assert found.argmax(1).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("before", "after", "delta", "n_varying", "expected"),
    [
        ([1, 3], [1, 3], [[0], [0]], 2, 0),
        ([1, 3], [0, 0], [[0], [0]], 2, 1),
        ([0, 0], [0, 0], [[0], [0]], 2, 0),
        ([1, 3], [0.2, 1], [[2, 0], [-0.1, 0.3]], 2, 0.5),
        ([1], [0], [[5]], 100, 0.8),
    ],
)
def test_score_by_hand(before, after, delta, n_varying, expected):
    arrays = map(np.array, (before, after, delta))
    weight = column_weight(Schema.standard(n_varying))
    assert trade_off_score(*arrays, weight) == pytest.approx(expected)
