"""The sparse search: few changes, which all pay, and which stay among the data."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import OneHotEncoder, PowerTransformer

from skclue import CLUEExplainer
from skclue.datasets import make_uncertain_regression
from skclue.pipeline import make_pipeline

from ..helpers import (
    KINDS,
    customers,
    new_customers,
    quick_explainer,
    quick_imputer,
    quick_regressor,
    with_params,
)

X, Y = customers(400)
NEW = new_customers()


@pytest.fixture(scope="module")
def planted():
    table, y, truth = make_uncertain_regression(1100, random_state=0)
    explainer = CLUEExplainer(
        quick_regressor(n_steps=2000),
        quick_imputer(n_steps=300, width=32),
        random_state=0,
    )
    return explainer.fit(table[:800], y[:800]), table[800:].query("x0 > 1"), truth


def test_it_names_the_planted_cause_and_removes_its_noise(planted):
    explainer, rows, truth = planted
    e = explainer.explain(rows)
    leaders = e.to_frame().sort_values("share").groupby("row")["feature"].last()
    assert (leaders == "x0").sum() >= 0.95 * len(rows)
    assert e.changed.sum(axis=1).mean() < 3
    before, after = (
        truth.predict_uncertainty(t).total for t in (rows, e.counterfactuals)
    )
    assert after.mean() < 0.3 * before.mean()


@pytest.mark.slow
def test_it_does_not_leave_the_data_to_please_the_network():
    # The network sees only the first column, but the second always follows it.
    rng = np.random.default_rng(0)
    first = rng.normal(size=500)
    table = np.column_stack([first, first + rng.normal(0, 0.05, 500)])
    model = make_pipeline(
        make_column_transformer(("passthrough", [0])), quick_regressor(n_steps=600)
    )
    explainer = quick_explainer(model, n_steps=600, min_drop=0.3, lambda_0=0)
    explainer.set_params(bounds={1: (-9, 9)})  # Named, so that it is learnt.
    explainer.fit(table, rng.normal(0, np.exp(first)))
    rows = table[np.abs(first) < 0.5][:20]
    off_the_data = explainer.estimator_.predict_uncertainty(rows - [2, 0]).total
    e = explainer.explain(rows)
    assert np.all(off_the_data < 0.7 * e.uncertainty_before.total)
    assert set(e.status) == {"no_improvement"}
    assert_array_equal(e.counterfactuals, rows)

    # With no such tie between the columns, the same move is plausible.
    table[:, 1] = rng.permutation(table[:, 1])
    explainer.fit(table, rng.normal(0, np.exp(first)))
    assert np.mean(explainer.explain(rows).status == "explained") > 0.8


@pytest.mark.parametrize("confirm", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_undoing_any_change_gives_back_enough_of_the_drop(sparse, kind, confirm):
    e = with_params(sparse, uncertainty=kind, lambda_0=0.05, confirm=confirm).explain(
        NEW
    )
    before, after = (
        getattr(u, kind) for u in (e.uncertainty_before, e.uncertainty_after)
    )
    assert e.changed.sum(axis=1).max() > 1
    for name, changed in zip(NEW, e.changed.T, strict=True):
        undone = e.counterfactuals.assign(**{name: NEW[name]})
        back = getattr(sparse.estimator_.predict_uncertainty(undone), kind) - after
        assert np.all((back >= 0.08 * (before - after))[changed])


@pytest.mark.parametrize("min_drop", [0, 0.05, 0.4])
def test_a_row_is_explained_or_else_untouched(sparse, min_drop):
    e = with_params(sparse, min_drop=min_drop).explain(NEW)
    explained = e.status == "explained"
    assert explained.any()
    assert_array_equal(explained, e.changed.any(axis=1))
    assert_array_equal(
        explained,
        e.uncertainty_after.total < (1 - min_drop) * e.uncertainty_before.total - 1e-12,
    )
    pd.testing.assert_frame_equal(
        e.counterfactuals[~explained], NEW[~explained], check_exact=True
    )


def test_cells_beyond_the_training_range_stay_exactly_or_come_within_it(sparse):
    rows = NEW.assign(income=NEW["income"] * 1.7, age=NEW["age"] + 0.5)
    e = sparse.explain(rows)
    for j, name in enumerate(["income", "debt", "age"]):
        new, changed = e.counterfactuals[name], e.changed[:, j]
        assert_array_equal(new[~changed], rows[name][~changed])
        assert new[changed].between(X[name].min(), X[name].max()).all()
    assert e.changed[:, 0].any()
    assert not np.any(e.counterfactuals["age"][e.changed[:, 2]] % 1)


@pytest.mark.slow
def test_a_drop_that_a_narrow_dtype_undoes_is_no_explanation():
    rng = np.random.default_rng(0)
    table = 2048 + rng.uniform(-0.4, 0.9, (200, 1))
    explainer = quick_explainer(n_steps=400).fit(
        table, rng.normal(0, np.exp(3 * (table[:, 0] - 2048)))
    )
    assert explainer.explain(np.array([[2048.0]])).changed.all()
    e = explainer.explain(np.array([[2048.0]], dtype=np.float16))
    assert (e.status[0], e.changed.any()) == ("no_improvement", False)


@pytest.mark.parametrize("confirm", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_lambda_0_trades_distance_for_uncertainty(sparse, kind, confirm):
    # The witnesses' favourite cell need not be the model's, so among low prices the
    # order is not sure.
    prices = (0.05, 5) if confirm else (0.05, 0.5, 5)
    explainer = with_params(sparse, uncertainty=kind, confirm=confirm)
    found = [explainer.set_params(lambda_0=v).explain(X[:100]) for v in prices]
    assert np.all(np.diff([e.distance.mean() for e in found]) < 0)
    assert np.all(
        np.diff([getattr(e.uncertainty_after, kind).mean() for e in found]) > 0
    )
    assert found[0].distance.mean() > 2 * found[-1].distance.mean()


@pytest.mark.slow
def test_the_scale_of_the_target_does_not_matter():
    plain, scaled = (
        quick_explainer().fit(X, y).transform(NEW) for y in (Y, 2.0**20 * Y)
    )
    assert plain.any()
    assert_allclose(scaled, plain, atol=1e-6)


def test_a_row_does_not_depend_on_the_others(sparse, monkeypatch):
    table = pd.concat([NEW] * 4)
    together = sparse.transform(table)
    monkeypatch.setattr("skclue._search.SelectionSearch.shard_size", lambda *_: 13)
    assert together[[0, 3, 7]].any(axis=1).sum() > 1
    order = np.random.default_rng(0).permutation(len(table))
    assert_allclose(sparse.transform(table.iloc[order]), together[order], atol=1e-9)
    for i in [0, 3, 7]:
        assert_allclose(sparse.transform(table.iloc[[i]])[0], together[i], atol=1e-9)


def test_paths_run_from_the_row_to_its_counterfactual(sparse):
    e = sparse.explain(NEW, keep_paths=True)
    assert np.mean(e.status == "explained") > 0.7
    for k, rows, u in [
        (0, NEW, e.uncertainty_before),
        (-1, e.counterfactuals, e.uncertainty_after),
    ]:
        assert_allclose(
            [path.latent[k] for path in e.paths],
            sparse.generator_.encode(rows),
            atol=1e-9,
        )
        assert_allclose([path.uncertainty[k] for path in e.paths], u.total)


@pytest.mark.slow
def test_it_works_through_a_pipeline_and_on_polars():
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["plan", "owner"]),
        remainder=PowerTransformer(),
    )
    table = pl.from_pandas(X)
    explainer = quick_explainer(make_pipeline(encoder, quick_regressor(n_steps=600)))
    e = explainer.fit(table, Y).explain(table.filter(pl.col("debt") > 1.1)[:15])
    assert e.counterfactuals.schema == table.schema
    assert np.mean(e.status == "explained") > 0.7
    assert_allclose(
        e.uncertainty_after.total,
        explainer.estimator_.predict_uncertainty(e.counterfactuals).total,
        1e-9,
        1e-14,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "table",
    [
        X[["plan", "owner"]],
        X[["debt"]],
        X.assign(same=1.0, empty=np.nan, blank=pd.Categorical([None] * 400)),
        X.iloc[[0, 1] * 200],
        X.mask(np.random.default_rng(0).random(X.shape) < 0.4),
    ],
    ids=["categories", "one column", "idle columns", "two distinct rows", "gaps"],
)
@pytest.mark.parametrize("confirm", [True, False])
def test_odd_tables(table, confirm):
    e = quick_explainer(min_drop=0, confirm=confirm).fit(table, Y).explain(table[:30])
    assert_array_equal(e.counterfactuals.isna(), table[:30].isna())
    assert_array_equal(e.status == "explained", e.changed.any(axis=1))
    assert np.isfinite(e.delta).all()
    # The noise depends on the debt alone, and two distinct rows say nothing of it.
    has_cause = "debt" in table and table["debt"].nunique() > 2
    assert e.changed.any() == (has_cause or not confirm)


def test_the_method_can_be_switched_after_the_fit(dense, sparse):
    parts = FrozenEstimator(dense.estimator_), FrozenEstimator(dense.generator_)
    refitted = CLUEExplainer(*parts, random_state=0).fit(X, Y)
    assert refitted.transform(NEW).any()
    assert_array_equal(sparse.transform(NEW), refitted.transform(NEW))
