"""The latent search, on problems whose answers are known."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from skclue._search._base import Evaluation
from skclue._search._gradient import SearchBatch
from skclue._search._latent import LatentSearch, strokes
from skclue._table import Layout, Schema, as_table
from skclue.explain._score import column_weight, trade_off_score


def tensor(numbers):
    return torch.tensor(numbers, dtype=torch.float64)


def layout_of(table, **options):
    schema = Schema.infer(as_table(np.array(table)), **options)
    return Layout(schema, torch.device("cpu"), torch.float64)


NUMBERS = layout_of([[-9.5] * 4, [9.5] * 4, *[[0] * 4] * 300])


def search(
    cost, rows, *, layout=NUMBERS, free=None, guide=None, energy=None, **options
):
    """Search with codes that are the rows themselves, whose scale is 2."""

    def evaluate(rows, row_ids):
        value = cost(rows.nan_to_num())
        return Evaluation(value, value, torch.zeros_like(value))

    def slopes_at(rows):
        rows = rows.nan_to_num().requires_grad_()
        return None, torch.autograd.grad((guide or cost)(rows).sum(), rows)[0]

    objective = SimpleNamespace(
        goal=SimpleNamespace(scales=tensor([2] * len(rows))),
        evaluate=evaluate,
        coarse=lambda: SimpleNamespace(with_slopes=lambda *_: slopes_at),
    )
    generator = SimpleNamespace(
        encode=torch.nan_to_num,
        decode=lambda codes: codes,
        energy=energy or (lambda rows: rows.new_zeros(len(rows))),
    )
    rows = tensor(rows)
    free = torch.ones_like(rows, dtype=bool) if free is None else torch.tensor(free)
    limit = torch.full_like(rows, torch.inf)
    batch = SearchBatch(layout, rows, torch.arange(len(rows)), free, -limit, limit)
    settings = {"is_relative": False, "step_size": 0.3, "max_steps": 40} | options
    return LatentSearch(generator, costs=[1.0], **settings).run(objective, batch)[0]


def bowl(rows):
    return rows.square().sum(1) / 2


@pytest.mark.parametrize("unit", [1, 1e-4])
@pytest.mark.parametrize(("is_relative", "price"), [(False, 0.25), (True, 0.5)])
def test_it_solves_a_lasso_in_any_unit(is_relative, price, unit):
    found = search(
        lambda rows: unit * bowl(rows),
        [[3, -2, 4, np.nan], [0.1, -0.2, 0, 1]],
        free=[[True, True, False, False], [True] * 4],
        weight=0.25 * unit,
        is_relative=is_relative,
    )
    # A cell stops where the slope of x**2 / 2 meets the price, or never starts.
    expected = [[price, -price, 4, np.nan], [0.1, -0.2, 0, price]]
    assert_allclose(found, expected, atol=0.03)


def test_it_stops_where_rows_become_unlikely():
    def energy(rows):
        return 100 * (-rows[:, 0]).relu()

    def slope(rows):
        return rows[:, 0]

    assert search(slope, [[1, 0, 0, 0]], weight=0)[0, 0] < -4
    assert abs(search(slope, [[1, 0, 0, 0]], weight=0, energy=energy)[0, 0]) < 0.1


def test_the_model_itself_overrules_a_misleading_guide():
    rows = [[1, 1, 1, 1]]
    assert_array_equal(search(bowl, rows, guide=lambda r: -bowl(r), weight=0), rows)


def test_a_category_changes_when_that_pays():
    def cost(rows):
        assert set(rows.unique().tolist()) == {0, 1}
        return rows @ tensor([1, 5, 9])

    layout = layout_of([["calm"], ["rough"], ["wild"]])
    found = search(cost, np.eye(3), layout=layout, weight=3.0)
    # A change moves two entries, and so costs 6: "wild" gains 8, but "rough" only 4.
    assert found.argmax(1).tolist() == [0, 1, 0]


@pytest.mark.parametrize("n_channels", [1, 3])
def test_strokes_are_patches_and_not_specks(n_channels):
    shape = 6, 6, n_channels
    layout = layout_of(np.repeat([[0.0], [1]], 36 * n_channels, 1), image_shape=shape)
    change = np.zeros(shape)
    change[1, :4, 0], change[4, 4, 0] = [-1.5, -2, -2, -1.5], 1.5  # White is 2.
    changes = tensor(change.reshape(1, -1))
    for most, columns in [(9, [0, 1, 2, 3]), (2, [1, 2])]:
        marked = np.argwhere(strokes(layout, changes, most).reshape(shape).numpy())
        assert marked.tolist() == [[1, j, 0] for j in columns]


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
