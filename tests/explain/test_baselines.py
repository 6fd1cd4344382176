"""Sensitivity analysis and U-FIDO."""

import copy
import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skclue import SensitivityExplainer, UFIDOExplainer
from skclue._table import as_table

from ..helpers import (
    KINDS,
    customers,
    numbers,
    quick_classifier,
    quick_imputer,
    quick_regressor,
    quick_sensitivity,
    quick_ufido,
    quick_vaeac,
)

X, Y = numbers(300)
MIXED, MIXED_Y = customers(300)
GAPPY = MIXED.astype({"age": "Int64", "owner": "boolean"}).mask(
    np.random.default_rng(0).random(MIXED.shape) < 0.1
)
both = pytest.mark.parametrize("make", [quick_sensitivity, quick_ufido])


@pytest.fixture(scope="module")
def network():
    return FrozenEstimator(quick_regressor(n_steps=600).fit(X, Y))


@pytest.fixture(scope="module")
def sensitivity(network):
    return SensitivityExplainer(network, integer_features=None).fit(X)


def slopes(network, rows, kind):
    """Central differences, per standard deviation."""
    steps = 1e-7 * np.diag(X.std(axis=0))
    up, down = (
        [getattr(network.predict_uncertainty(rows + sign * s), kind) for s in steps]
        for sign in (1, -1)
    )
    return np.subtract(up, down).T / 2e-7


@pytest.mark.slow
@both
@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize("table", [GAPPY, pl.from_pandas(GAPPY)], ids=["pd", "pl"])
def test_the_invariants_hold(make, classify, table):
    estimator, y = (quick_classifier(), MIXED_Y > 6) if classify else (None, MIXED_Y)
    explainer = make(estimator, immutable=["income"]).fit(table, y)
    explanation = explainer.explain(table[:40])
    result, gaps = explanation.counterfactuals, as_table(table[:40]).missing()

    assert explanation.changed.any()
    assert list(result.dtypes) == list(table.dtypes)
    assert_array_equal(as_table(result).missing(), gaps)
    assert not explanation.changed[gaps].any()
    assert not explanation.changed[:, 0].any()
    assert_allclose(
        explanation.uncertainty_after.total,
        explainer.estimator_.predict_uncertainty(result).total,
        1e-9,
        1e-14,
    )
    backwards = explainer.transform(table[:20][::-1])[::-1]
    assert_allclose(backwards, explanation.delta[:20], rtol=1e-6, atol=1e-9)


@both
def test_a_row_with_nothing_to_move_is_unchanged(make):
    explanation = make(immutable=[0, 1, 2]).fit(X, Y).explain(X[:5])
    assert_array_equal(explanation.counterfactuals, X[:5])
    assert set(explanation.status) == {"no_improvement"}


@pytest.mark.slow
@both
def test_a_pipeline_is_explained_in_the_raw_columns(make):
    model = make_pipeline(FunctionTransformer(np.log), quick_regressor(n_steps=400))
    explanation = make(model).fit(X, Y).explain(X[X[:, 1] > 1.1])
    before, after = explanation.uncertainty_before, explanation.uncertainty_after
    assert after.total.mean() < before.total.mean()
    assert np.all(explanation.counterfactuals >= X.min(axis=0))


@pytest.mark.parametrize("kind", KINDS)
def test_the_step_is_equation_5_1(sensitivity, network, kind):
    explainer = copy.copy(sensitivity).set_params(delta_0=0.7, uncertainty=kind)
    explanation = explainer.explain(X[:30], keep_paths=True)
    gradient = slopes(network, X[:30], kind)
    expected = -0.7 * 3 * gradient / np.abs(gradient).sum(axis=1, keepdims=True)
    assert_allclose(explanation.delta, expected, atol=1e-5)
    assert_allclose(explanation.distance, 0.7)
    assert_allclose([path.delta[1] for path in explanation.paths], expected, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_the_automatic_step_is_the_best_for_each_kind(network, kind):
    explainer = SensitivityExplainer(network).fit(X[:200]).set_params(uncertainty=kind)

    def left(delta_0):
        explanation = copy.copy(explainer).set_params(delta_0=delta_0).explain(X[:200])
        return getattr(explanation.uncertainty_after, kind).mean()

    assert left("auto") == left(explainer.delta_0_)
    assert left("auto") <= min(map(left, [0.01, 0.05, 0.1, 0.25, 0.5, 1]))


def test_a_long_step_changes_categories_to_valid_ones():
    explainer = quick_sensitivity(delta_0=5, immutable=["income", "debt", "age"])
    explanation = explainer.fit(MIXED, MIXED_Y).explain(MIXED)
    assert explanation.changed[:, 3:].any(axis=0).all()
    assert set(explanation.counterfactuals["plan"]) <= set(MIXED["plan"])


@pytest.mark.parametrize("kind", KINDS)
def test_global_sensitivity_is_equation_3_5(sensitivity, network, kind):
    result = copy.copy(sensitivity).set_params(uncertainty=kind).global_sensitivity(X)
    assert_allclose(result, np.abs(slopes(network, X, kind)).mean(axis=0), rtol=1e-4)
    assert (result.name, list(result.index)) == (kind, ["x0", "x1", "x2"])


@pytest.mark.slow
def test_global_sensitivity_has_a_figure_for_every_raw_column():
    table = GAPPY.assign(same=1.0)
    result = quick_sensitivity().fit(table, MIXED_Y).global_sensitivity(table)
    pd.testing.assert_index_equal(result.index, table.columns)
    assert result["same"] == 0
    assert (result.drop("same") > 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("make_generator", [quick_vaeac, quick_imputer])
def test_ufido_finds_the_mask_that_trying_them_all_does(network, make_generator):
    generator = make_generator(n_steps=300).fit(X)
    explainer = UFIDOExplainer(
        network, FrozenEstimator(generator), lambda_0=0.03, random_state=0
    )
    rows = X[:12]
    explanation = explainer.fit(X).explain(rows)
    masks = np.array(list(itertools.product([False, True], repeat=3)))
    tables = np.array([generator.transform(np.where(m, np.nan, rows)) for m in masks])
    losses = [
        network.predict_uncertainty(table).total / Y.std() + 0.01 * mask.sum()
        for table, mask in zip(tables, masks, strict=True)
    ]
    best = np.argmin(losses, axis=0)
    assert len(set(best)) > 2
    assert_allclose(explanation.counterfactuals, tables[best, np.arange(12)])
    assert_array_equal(explanation.counterfactuals[~masks[best]], rows[~masks[best]])


@pytest.mark.slow
def test_ufido_learns_which_of_many_cells_to_replace():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(600, 20))
    y = rng.normal(0, np.where(table[:, 7] > 0.8, 3, 0.3))
    explainer = UFIDOExplainer(
        quick_regressor(n_steps=1500), quick_vaeac(), lambda_0=2, random_state=0
    )
    explanation = explainer.fit(table, y).explain(
        table[table[:, 7] > 1.5][:10], keep_paths=True
    )
    # Random masks would replace ten cells of each row.
    assert explanation.changed[:, 7].all()
    assert explanation.changed.sum(axis=1).max() <= 2
    path = explanation.paths[0]
    assert path.mask.shape == (31, 20)
    assert path.mask[0].sum() == 0 < path.mask[-1].sum() < path.mask[1].sum()
