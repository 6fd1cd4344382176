import pickle
from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator

from skclue.explain._card_figures import _coalitions

from ..helpers import (
    customers,
    new_customers,
    quick_classifier,
    quick_explainer,
    quick_regressor,
)

NEW = new_customers()


def test_the_glove_game():
    subsets, weights = _coalitions(3)
    worths = subsets[:, 0] & (subsets[:, 1] | subsets[:, 2])
    assert_allclose(worths @ weights, [2 / 3, 1 / 6, 1 / 6])


@pytest.mark.parametrize("n_players", [1, 8, 9, 200])
def test_a_game_of_pairs_is_exact_even_when_sampled(n_players):
    subsets, weights = _coalitions(n_players)
    pairs = np.random.default_rng(0).normal(size=(n_players, n_players))
    worths = 7 + np.einsum("si,ij,sj->s", subsets * 1.0, pairs, subsets * 1.0)
    assert_allclose(worths @ weights, (pairs.sum(0) + pairs.sum(1)) / 2, atol=1e-9)


def test_shares_are_the_mean_effect_over_all_orders(dense):
    e = dense.explain(NEW)
    e = e[(e.status == "explained") & (e.changed.sum(axis=1) > 2)][0]
    frame = e.to_frame().set_index("feature")
    effects = dict.fromkeys(frame.index, 0.0)
    orders = list(permutations(frame.index))
    for order in orders:
        row, left = e.original, e.uncertainty_before.total[0]
        for name in order:
            row = row.assign(**{name: e.counterfactuals[name]})
            now = dense.estimator_.predict_uncertainty(row).total[0]
            effects[name], left = effects[name] + (left - now) / len(orders), now
    drop = e.uncertainty_before.total[0] - e.uncertainty_after.total[0]
    assert len(frame) > 1
    assert_allclose(frame["share"], np.array(list(effects.values())) / drop)


def test_shares_add_up_to_one_or_are_missing(dense):
    e = dense.explain(NEW)
    totals = e.to_frame().groupby("row")["share"].sum(min_count=1)
    fell = (e.uncertainty_after.total < e.uncertainty_before.total)[totals.index]
    assert 0 < fell.sum() < len(fell)
    assert_allclose(totals, np.where(fell, 1, np.nan))
    assert e.to_frame(shares=False)["share"].isna().all()


def test_shares_outlive_a_refit_of_a_frozen_model_and_a_pickle():
    X, y = customers()
    model = quick_regressor().fit(X, y)
    explainer = quick_explainer(
        FrozenEstimator(model), lambda_0=0, min_drop=0, confirm=False
    ).fit(X)
    expected, e = explainer.explain(X).to_frame()["share"], explainer.explain(X)
    model.fit(X, X["age"])
    assert (expected < 1).any()
    assert_array_equal(pickle.loads(pickle.dumps(e)).to_frame()["share"], expected)


def test_printing_shows_every_sparse_change_with_its_share(sparse):
    e = sparse.explain(NEW)
    row = e[int(e.changed.sum(axis=1).argmax())]
    changes = row.to_frame().sort_values("share", ascending=False)
    lines = row.to_string(table=True).split("with these changes:\n")[1].splitlines()
    assert len(lines) == len(changes) > 1
    for line, change in zip(lines, changes.itertuples(), strict=True):
        assert line.split()[0] == change.feature
        assert line.endswith(f" {change.share:.0%}")


def test_printing_says_which_kind_of_doubt_it_is(sparse):
    X, _ = customers(400)
    calm, noisy = (X.iloc[[i]] for i in np.argsort(X["debt"].to_numpy())[[40, -80]])
    assert "no more uncertain than usual" in str(sparse.explain(calm))
    assert "scatters widely where debt is" in str(sparse.explain(noisy))
    assert "unlike the training data" in str(sparse.explain(calm.assign(income=5e5)))


def test_a_row_on_a_class_boundary_is_not_called_unfamiliar():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(300, 1))
    y = table[:, 0] + rng.normal(0, 0.3, 300) > 0
    explainer = quick_explainer(quick_classifier(n_steps=400)).fit(table, y)
    assert "unlike" not in explainer.explain(
        table[np.abs(table[:, 0]) < 0.4]
    ).to_string(max_rows=None)


def test_a_column_name_is_no_index(sparse):
    with pytest.raises(TypeError, match="positions of rows; got 'debt'"):
        sparse.explain(NEW[:2])["debt"]
