"""The mathematics of the search on tables, against known answers."""

from functools import partial
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from skclue._search._boosting import (
    Boosters,
    Halves,
    gamma_loss,
    log_loss,
    squared_error,
    typical_cells,
)
from skclue._search._candidates import Subsets, Trials
from skclue._search._examples import Clashes
from skclue._search._witnesses import confirms
from skclue._shapley import all_coalitions

N_ROWS = 2000
X = np.random.default_rng(0).uniform(-1, 1, (N_ROWS, 6))
NOISE = np.random.default_rng(1).normal(size=N_ROWS)


def halves_of(n_rows, clusters=None):
    is_in = np.random.default_rng(2).random((4, n_rows)) < 0.5
    clusters = np.arange(n_rows) if clusters is None else clusters
    return Halves(np.vstack([is_in, ~is_in]), np.ones(n_rows), clusters)


def fit(loss, values=X, n_outputs=1, categorical=()):
    is_level = np.isin(np.arange(values.shape[1]), categorical)
    halves = halves_of(len(values))
    return Boosters.fit(values, is_level, halves, loss, np.zeros(n_outputs))


def test_confirmation_weighs_the_mean_gain_against_its_spread():
    gains = np.array([[0.1, 0.1], [1.1, -0.9], [0, 0], [-0.1, -0.1], [0.9, 1.1]])
    assert_array_equal(confirms(gains), [True, False, False, False, True])


def test_boosters_by_hand():
    # A ramp from 0 to 2, a level, a gap, and the product of the first two.
    ramps = np.array([[0, 1, 0], [0, 3, -np.inf], [2, 3, -np.inf]])
    weights, intercepts = np.float32([[[1, 10, 100, 1000]]]), np.array([[0.25]])
    boosters = Boosters(ramps, np.array([[0], [1]]), weights, intercepts)
    rows = np.array([[-5, 0], [1, 0], [9, 4], [1, 3], [np.nan, 3], [1, np.nan]])
    assert_array_equal(
        boosters.predict(rows).ravel() - 0.25, [0, 0.5, 1, 510.5, 110, 0.5]
    )


@pytest.mark.parametrize(
    "truth",
    [X[:, 0] - X[:, 1], np.sin(3 * X[:, 0]) + (X[:, 1] > 0), 2 * X[:, 0] * X[:, 1]],
    ids=["linear", "bent", "interaction"],
)
def test_boosters_learn_a_mean_and_its_columns(truth):
    boosters, (held_out,), importances = fit(partial(squared_error, truth + NOISE / 2))
    for found in (boosters.predict(X).mean(axis=1)[:, 0], held_out):
        assert np.std(found - truth) < 0.35 * truth.std()
    # One false discovery in twenty is allowed for, and is then a slight one.
    assert np.count_nonzero(importances) <= 3
    assert importances[2:].max() < 0.1 * importances[:2].min()


def test_an_importance_is_the_size_of_the_move_under_a_shuffle():
    importances = fit(partial(squared_error, 2 * X[:, 0] + X[:, 1] + NOISE / 9))[2]
    assert_allclose(importances[:2], np.sqrt(2 / 3) * np.array([2, 1]), rtol=0.1)


def test_boosters_learn_the_logarithm_of_a_size():
    boosters, _, importances = fit(partial(gamma_loss, abs(NOISE) * np.exp(X[:, 2])))
    expected = X[:, 2] + np.log(2 / np.pi) / 2
    assert abs(boosters.predict(X).mean(axis=1)[:, 0] - expected).mean() < 0.12
    assert_array_equal(np.flatnonzero(importances), [2])


def test_boosters_learn_chances_from_levels_and_gaps():
    values = np.column_stack([np.arange(N_ROWS) % 3, X[:, 0]])
    values[X[:, 1] > 0.4, 1] = np.nan
    logits = np.column_stack([0 * NOISE, values[:, 0] == 1, np.isnan(values[:, 1])]) * 2
    y = np.argmax(logits + np.random.default_rng(3).gumbel(size=logits.shape), axis=1)
    boosters = fit(partial(log_loss, y == np.arange(3)[:, None]), values, 3, [0])[0]
    found = special.softmax(boosters.predict(values).mean(axis=1), axis=1)
    assert abs(found - special.softmax(logits, axis=1)).mean() < 0.03


def test_boosters_find_nothing_in_noise():
    boosters, _, importances = fit(partial(squared_error, NOISE))
    assert not importances.any()
    assert boosters.predict(X).std() < 0.05


def test_a_prediction_is_exactly_the_same_in_any_batch():
    boosters = fit(partial(squared_error, X[:, 0] * X[:, 1] + NOISE / 9))[0]
    alone = np.vstack([boosters.predict(row[None]) for row in X[500:530]])
    assert_array_equal(boosters.predict(X)[500:530], alone)


def test_a_z_score_is_a_t_test_that_counts_clusters():
    figures = NOISE[:400] + 0.2
    expected = stats.ttest_1samp(figures, 0).statistic
    halves = halves_of(400)
    spoilt = np.where(halves.is_in, 99, figures)
    assert_allclose(halves.z_score(spoilt), expected, rtol=0.01)
    doubled = halves._replace(excess_variance=4)
    assert_allclose(doubled.z_score(spoilt), expected / 2, rtol=0.01)
    copies = np.repeat(np.arange(400), 4)
    found = halves_of(1600, copies).z_score(np.tile(figures[copies], (8, 1)))
    assert_allclose(found, expected, rtol=0.01)


def test_typical_cells():
    cells = np.array([5, 2, 2, np.nan, 7, 7, 7])
    assert_array_equal(typical_cells(cells, True), [7, 2, 5])
    assert_array_equal(typical_cells(cells, False), [2, 5, 7])
    mostly_zeros = typical_cells(np.append(np.zeros(5000), np.arange(100)), False)
    assert len(mostly_zeros) > 5
    assert mostly_zeros[0] == 0 < 90 < mostly_zeros[-1]


def resolve(values, old, new, categorical=(False, False), is_loose=True):
    clashes = Clashes(values, np.array(categorical), np.tile(np.arange(5.0), (2, 1)))
    old, new = np.array(old, float), np.array(new, float)
    ties = SimpleNamespace(loose_pairs=lambda j: np.full(2, is_loose))
    return clashes.resolve(old, new, np.tile([True, False], (len(old), 1)), ties)[:, 1]


GRID = np.array(20 * [*product(range(5), repeat=2)], dtype=float)
CORNERED = GRID[(GRID[:, 0] < 3) | (GRID[:, 1] > 1)]


def test_a_cell_leaves_an_empty_corner_by_the_shortest_way():
    old = [[0, 0], [0, 1], [0, 3], [0, 0], [0, np.nan], [3, 0]]
    new = [[4, 0], [3, 1], [4, 3], [2, 0], [4, np.nan], [4, 0]]
    # The last row was in the corner already.
    assert_array_equal(resolve(CORNERED, old, new), [2, 2, 3, 0, np.nan, 0])
    assert_array_equal(resolve(4 - CORNERED, [[4, 4]], [[0, 4]]), [2])


def test_a_level_that_clashes_becomes_the_commonest_that_does_not():
    values = np.vstack([CORNERED, CORNERED[CORNERED[:, 1] == 4]])
    assert_array_equal(resolve(values, [[0, 0]], [[4, 0]], (False, True)), [4])


def test_nothing_clashes_in_a_full_table_a_small_one_or_a_tie():
    for values, is_loose in [(GRID, True), (CORNERED[:21], True), (CORNERED, False)]:
        assert_array_equal(resolve(values, [[0, 0]], [[4, 0]], is_loose=is_loose), [0])


@pytest.fixture
def subsets():
    """One row has changes in columns 2, 0 and 3; another only in column 1."""
    members = all_coalitions(3).members
    mask = np.array([[np.ones(8, bool)], [~members[:, 1:].any(axis=1)]])
    columns = np.array([[[2, 0, 3]], [[1, 0, 0]]])
    row_ids, _, numbers = mask.nonzero()
    values = np.zeros((len(row_ids), 5))
    made, k = members[numbers].nonzero()
    values[made, columns[row_ids[made], 0, k]] = 1
    follows = (values[:, [2]] > 0) & (np.arange(5) == 4)
    return Subsets(Trials(mask, row_ids, values, follows, None, None), columns)


def test_subsets_know_their_sizes_and_steps(subsets):
    values, ids = subsets.trials.values, subsets.trials.row_ids
    assert_array_equal(subsets.sizes, values.sum(axis=1))
    assert_array_equal(subsets.empty, [0, 8])
    made, undone = subsets.single_steps
    assert len({*zip(made, undone, strict=True)}) == 12 + 1
    assert_array_equal(ids[made], ids[undone])
    assert_array_equal(np.sort(values[made] - values[undone]), 13 * [[0, 0, 0, 0, 1]])
    steps = subsets.steps_to(np.array([7, 8]))
    found = [np.flatnonzero(row).tolist() for row in values[steps]]
    assert found == [[], [2], [0, 2], [0, 2, 3], []]


def test_the_subsets_within_a_trial(subsets):
    values, ids = subsets.trials.values, subsets.trials.row_ids
    is_pair = np.all(values == [1, 0, 1, 0, 0], axis=1)
    expected = np.where(ids == 0, values[:, 3] == 0, subsets.sizes == 0)
    assert_array_equal(subsets.within(is_pair), expected)


def test_the_best_subset_or_else_the_empty_one(subsets):
    losses = np.full(10, np.inf)
    losses[[3, 5]] = 2, 1
    assert_array_equal(subsets.best(losses), [5, 8])


def test_shares_of_subsets_are_those_of_the_glove_game(subsets):
    v = subsets.trials.values
    figures = 9 - 5 * v[:, 2] * np.maximum(v[:, 0], v[:, 3]) - v[:, 1]
    nan = np.nan
    assert_allclose(
        subsets.shares(np.array([7, 9]), figures),
        [[1 / 6, nan, 2 / 3, 1 / 6, 0], [nan, 1, nan, nan, nan]],
    )
