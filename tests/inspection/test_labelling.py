import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics.pairwise import rbf_kernel

from skclue.inspection import _labelling, select_for_labelling
from skclue.inspection._labelling import greedy_design

from ..helpers import new_customers
from .formulas import Classifier, Regressor, explainer_of, normals, one, zero

X = normals(400)


def test_the_design_is_that_of_conditioning_from_scratch():
    rng = np.random.default_rng(0)
    scales, weights = rng.uniform(0.5, 2, (2, 25))
    prior = rbf_kernel(rng.normal(size=(25, 2))) * np.outer(scales, scales)

    def variance_left(seen):
        observed = prior[np.ix_(seen, seen)] + 0.3 * np.eye(len(seen))
        posterior = prior - prior[:, seen] @ np.linalg.solve(observed, prior[seen])
        return weights @ posterior.diagonal()

    expected = []
    while rest := set(range(25)) - set(expected):
        expected.append(min(rest, key=lambda k: variance_left([*expected, k])))
    assert list(greedy_design(prior, weights, 0.3)) == expected


def test_a_shortlist_favours_the_large_and_its_weights_undo_that():
    sizes = np.repeat([1.0, 9.0], 20_000)
    kept, weights = _labelling.shortlist(sizes, 4000)
    assert np.mean(kept >= 20_000) == pytest.approx(0.9, abs=0.02)
    assert np.bincount(kept // 20_000, weights) == pytest.approx([20_000] * 2, rel=0.1)


def test_it_goes_where_the_model_is_ignorant_and_not_where_it_is_noisy():
    model = Regressor(
        mean=lambda X: X.a,
        noise=lambda X: np.where(X.a < -0.5, 3, 1),
        doubt=lambda X: np.where(X.a > 0.5, 1, 0.05),
    )
    assert (X.a[select_for_labelling(explainer_of(model, X), X, 10)] > 0.5).all()


def test_without_epistemic_uncertainty_it_goes_near_the_boundary():
    explainer = explainer_of(Classifier(lambda X: 5 * X.a), X, 100)
    assert X.a[select_for_labelling(explainer, X, 10)].abs().max() < 0.5


@pytest.mark.slow
@pytest.mark.parametrize("doubt", [one, zero, lambda X: 0.01 + X.b.abs() * (X.b > 20)])
def test_each_cluster_gets_a_row_and_no_outlier_does(doubt):
    clusters = np.repeat([0, 1, 2, 3], [130, 110, 90, 70])
    rows = (X / 100).assign(a=lambda X: X.a + clusters)
    explainer = explainer_of(Regressor(lambda X: X.a, doubt=doubt), rows)
    pool = pd.concat([rows, X[:3].assign(b=[30, 40, 50])])
    assert sorted(clusters[select_for_labelling(explainer, pool, 4)]) == [0, 1, 2, 3]


def test_copies_come_last(sparse):
    pool = pd.concat([new_customers(10)] * 3)
    chosen = select_for_labelling(sparse, pool, 30)
    assert sorted(chosen[:10]) == list(range(10))
    assert sorted(chosen) == list(range(30))


def test_a_shorter_batch_is_the_start_of_a_longer_one(sparse):
    few, many = (select_for_labelling(sparse, new_customers(), n) for n in (5, 20))
    assert_array_equal(few, many[:5])


@pytest.mark.parametrize("n", [25, 199, 200])
def test_a_large_batch_goes_in_rounds(sparse, monkeypatch, n):
    monkeypatch.setattr(_labelling, "_CANDIDATES_PER_ROUND", 40)
    monkeypatch.setattr(_labelling, "_PICKS_PER_ROUND", 10)
    assert len(set(select_for_labelling(sparse, new_customers(200), n))) == n


@pytest.mark.parametrize(("n", "message"), [(41, "only 40 rows"), (0, "n must be")])
def test_bad_counts(sparse, n, message):
    with pytest.raises(ValueError, match=message):
        select_for_labelling(sparse, new_customers(40), n)


def test_a_forest_that_has_seen_one_class_gets_a_spread_of_rows():
    centres = np.repeat(10 * np.eye(3), 50, axis=0)
    rows = centres + normals(150).to_numpy() / 10
    forest = RandomForestClassifier(5).fit(rows[:9], np.zeros(9))
    assert set(select_for_labelling(forest, rows, 3) // 50) == {0, 1, 2}
