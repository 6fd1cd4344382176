"""Pipelines around the estimator, pipelines around the explainer, and grid search."""

import copy
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, pipeline
from sklearn.cluster import KMeans
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    OrdinalEncoder,
    PowerTransformer,
    QuantileTransformer,
    StandardScaler,
    TargetEncoder,
)

from skclue import BayesianMLPRegressor, VAEImputer
from skclue._search._gradient import objective_for
from skclue._table import as_table
from skclue.pipeline import make_pipeline

from ..helpers import (
    customers,
    numbers,
    quick_dense,
    quick_explainer,
    quick_imputer,
    quick_regressor,
)

pytestmark = pytest.mark.slow

X, Y = customers(300)
GAPPY = X.copy()
GAPPY.loc[::6, "income"] = np.nan
GAPPY.loc[::9, "plan"] = None
NUMERIC, LABELS = ["income", "debt", "age"], ["plan", "owner"]
GRID = {"lambda_0": [0.1, 1, 10]}


def columns(*branches, remainder="passthrough"):
    return make_column_transformer(*branches, remainder=remainder, sparse_threshold=0)


def one_hot():
    return columns((OneHotEncoder(), LABELS))


def add_ratio(frame):
    return frame.assign(ratio=frame["debt"] / frame["income"])


PIPELINES = {
    "only a network": (X, []),
    "passthrough": (X, ["passthrough"]),
    "one-hot, scaler, PCA": (X, [one_hot(), StandardScaler(), PCA(6)]),
    "polars": (pl.from_pandas(X), [one_hot(), StandardScaler()]),
    "pandas output": (
        X,
        [columns((StandardScaler(), NUMERIC)).set_output(transform="pandas")],
    ),
    "imputers": (
        GAPPY,
        [
            columns(
                (
                    SimpleImputer(add_indicator=True),
                    make_column_selector(dtype_include="number"),
                ),
                (
                    pipeline.make_pipeline(
                        SimpleImputer(strategy="most_frequent"), OneHotEncoder()
                    ),
                    ["plan"],
                ),
            )
        ],
    ),
    "gaps reach the network": (GAPPY, [one_hot()]),
    "VAE imputer": (GAPPY, [quick_imputer()]),
    "functions": (
        X,
        [
            FunctionTransformer(add_ratio),
            columns((FunctionTransformer(np.log), NUMERIC)),
        ],
    ),
    "a cast to integers": (
        X,
        [
            columns(
                (FunctionTransformer(np.floor), ["age"]),
                ("passthrough", ["debt"]),
                remainder="drop",
            )
        ],
    ),
    "other encoders": (
        X,
        [
            columns(
                (TargetEncoder(), ["plan"]),
                (OrdinalEncoder(), ["owner"]),
                (QuantileTransformer(n_quantiles=50), ["age", "debt"]),
                (PowerTransformer("box-cox"), ["income"]),
            )
        ],
    ),
    "array": (numbers(300)[0], [pipeline.make_pipeline(StandardScaler(), PCA())]),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_a_pipeline_is_explained_in_the_raw_columns(name):
    if name == "polars":  # Older ColumnTransformers cannot stack these columns.
        pytest.importorskip("sklearn", minversion="1.8")
    table, steps = PIPELINES[name]
    model = make_pipeline(*steps, quick_regressor(n_steps=400))
    explainer = quick_dense(model, quick_imputer(n_steps=100), lambda_0=0.1)
    explanation = explainer.fit(table, Y).explain(table[:60], keep_paths=True)
    result, after = explanation.counterfactuals, explanation.uncertainty_after.total

    assert type(result) is type(table)
    assert as_table(result).labels == as_table(table).labels
    assert_array_equal(as_table(result).missing(), as_table(table[:60]).missing())
    assert_array_equal(after, explainer.estimator_.predict_uncertainty(result).total)
    assert_allclose(after, [p.uncertainty[p.loss.argmin()] for p in explanation.paths])
    assert after.mean() < 0.95 * np.mean([p.uncertainty[0] for p in explanation.paths])
    assert_allclose(explainer.transform(table[6:7]), explanation.delta[6:7], atol=1e-6)


@pytest.mark.parametrize("kind", ["total", "epistemic"])
def test_finite_differences_give_the_exact_gradient(dense, kind):
    direct = copy.copy(dense).set_params(uncertainty=kind)
    behind = copy.copy(direct)
    behind.estimator_ = make_pipeline(FunctionTransformer(), direct.estimator_)
    cases = [e._explained_rows(GAPPY[:30]) for e in (direct, behind)]
    values = cases[0].values
    rows, free = torch.tensor(cases[0].schema.encode(values)), ~np.isnan(values)
    exact, found = (
        objective_for(case, None, free, None)
        .with_slopes(rows, torch.arange(30))(rows)[1]
        .numpy()
        for case in cases
    )
    assert_allclose(found[:, :3], exact[:, :3], atol=1e-9)
    # A softmax ignores a shift that all levels share.
    assert_allclose(np.diff(found[:, 3:6]), np.diff(exact[:, 3:6]), atol=1e-9)
    # Along the way, rounding error can put a cell on the other side of a ramp's knot.
    gaps = np.abs(behind.transform(GAPPY[:30]) - direct.transform(GAPPY[:30]))
    assert np.sum(np.max(gaps, axis=1) < 1e-6) >= 27


def test_a_frozen_network_may_have_seen_other_rows(dense):
    rows = X[X["plan"] != "Pro"][:100]
    explainer = quick_dense(FrozenEstimator(dense.estimator_)).fit(rows)
    explanation = explainer.explain(rows, keep_paths=True)
    assert_allclose(
        [path.uncertainty[path.loss.argmin()] for path in explanation.paths],
        dense.estimator_.predict_uncertainty(explanation.counterfactuals).total,
    )


@pytest.mark.parametrize(
    "encoder",
    [
        OneHotEncoder(),
        OneHotEncoder(handle_unknown="ignore"),
        OneHotEncoder(handle_unknown="ignore", drop="first"),
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
        TargetEncoder(),
    ],
    ids=str,
)
@pytest.mark.parametrize("codes", [[0, 1], [10, 20, 70]], ids=str)
def test_numbers_that_the_pipeline_encodes_are_categories(encoder, codes):
    table = X[NUMERIC].assign(region=np.resize(codes, len(X)))
    model = make_pipeline(columns((encoder, ["region"])), quick_regressor())
    explanation = quick_explainer(model).fit(table, Y).explain(table[:20])
    assert explanation.delta_names[3:].tolist() == [f"region_{code}" for code in codes]


def test_columns_that_the_pipeline_drops_never_change():
    model = make_pipeline(
        columns(("passthrough", ["debt"]), remainder="drop"), quick_regressor()
    )
    changed = quick_explainer(model).fit(X, Y).explain(X).changed
    assert changed.any(axis=0).tolist() == [False, True, False, False, False]


@pytest.mark.parametrize(
    ("step", "name"),
    [
        (KBinsDiscretizer(encode="ordinal"), "KBinsDiscretizer"),
        (Binarizer(threshold=0.5), "Binarizer"),
        (FunctionTransformer(np.round), "FunctionTransformer"),
    ],
)
@pytest.mark.parametrize("nested", [False, True])
def test_a_step_without_a_gradient_is_named(step, name, nested):
    table = X[["debt", "income"]]
    step = columns((step, ["debt"]), (StandardScaler(), [1])) if nested else step
    model = make_pipeline(step, StandardScaler(), quick_regressor(n_steps=300))
    # The default search needs none.
    assert quick_explainer(model).fit(table, Y).explain(table, top=20).changed.any()
    explainer = quick_dense(model)
    with pytest.raises(
        ValueError, match=f"{name}.*no usable gradient for column 'debt'"
    ) as info:
        explainer.fit(table, Y)
    assert "StandardScaler" not in str(info.value)
    if nested:
        changed = (
            explainer.set_params(immutable=["debt"])
            .fit(table, Y)
            .explain(table)
            .changed
        )
        assert changed.any(axis=0).tolist() == [False, True]


def test_probing_keeps_rows_that_the_pipeline_can_take():
    def log_of_gap(frame):
        return np.log(frame[["high"]] - frame[["low"]].to_numpy())

    table = pd.DataFrame(
        {"low": 10 * X["debt"], "high": 10 * X["debt"] + X["age"] / 10}
    )
    model = make_pipeline(FunctionTransformer(log_of_gap), PCA(), quick_regressor())
    explainer = quick_explainer(model, confirm=True).fit(table, Y)
    assert explainer.get_feature_names_out().tolist() == ["low", "high"]
    found = explainer.explain(table).counterfactuals
    assert (found["high"] > found["low"]).all()


def test_an_error_inside_the_pipeline_names_the_step():
    explainer = quick_explainer(make_pipeline(one_hot(), PCA(), quick_regressor()))
    with pytest.raises(ValueError, match=r"(?s)NaN.*step 'pca' \(PCA\)"):
        explainer.fit(X, Y).explain(X.assign(debt=np.nan))


def test_the_seed_reaches_nested_steps_but_not_frozen_ones():
    frozen = FrozenEstimator(PCA(1).fit(X[["age"]]))
    steps = columns(
        (quick_imputer(random_state=None), ["debt"]),
        (frozen, ["age"]),
        remainder="drop",
    )
    explainer = quick_explainer(make_pipeline(steps, quick_regressor()), random_state=7)
    assert explainer.fit(X, Y).estimator_[0]["vaeimputer"].random_state == 7
    assert frozen.estimator.random_state is None


def test_a_global_output_setting_changes_nothing():
    table = X[NUMERIC]
    explainer = quick_explainer(make_pipeline(StandardScaler(), quick_regressor()))
    with config_context(transform_output="pandas"):
        delta = explainer.fit(table, Y).transform(table[:10])
    assert delta.columns.tolist() == NUMERIC
    assert_allclose(delta, explainer.fit(table, Y).transform(table[:10]), atol=1e-6)


def test_a_pipeline_forwards_uncertainty():
    model = make_pipeline(quick_imputer(), quick_regressor())
    assert not hasattr(model, "explain")
    with pytest.raises(NotFittedError):
        model.predict_uncertainty(GAPPY)
    expected = model.fit(GAPPY, Y)[-1].predict_uncertainty(model[0].transform(GAPPY))
    assert_array_equal(model.predict_uncertainty(GAPPY).epistemic, expected.epistemic)
    assert model[-1].feature_names_in_.tolist() == list(X)


def test_the_explainer_as_a_last_step():
    model = make_pipeline(quick_imputer(), quick_explainer()).fit(GAPPY, Y)
    explanation = model.explain(GAPPY[:10], keep_paths=True)
    total = model.predict_uncertainty(GAPPY[:10]).total
    assert_array_equal(total, explanation.uncertainty_before.total)
    pd.testing.assert_frame_equal(explanation.original, model[0].transform(GAPPY[:10]))
    assert_array_equal(model.transform(GAPPY[:10]), explanation.delta)
    assert len(explanation.paths) == 10


@pytest.mark.parametrize("make", [make_pipeline, pipeline.make_pipeline])
def test_the_explainer_as_a_middle_step(make):
    model = make(quick_imputer(), quick_explainer(), KMeans(3, random_state=0))
    labels = model.fit(GAPPY, Y).predict(GAPPY)
    delta = model[1].explain(model[0].transform(GAPPY)).delta
    if make is make_pipeline:  # It keeps the imputer's guesses from being changed.
        delta = model[:2].explain(GAPPY).delta
    assert_array_equal(labels, KMeans(3, random_state=0).fit_predict(delta))


def count_fits(monkeypatch):
    """Return a list that gains a class's name whenever one is fitted."""
    fits = []
    for cls in [BayesianMLPRegressor, VAEImputer]:

        def counted(self, X, y=None, fit=cls.fit):
            fits.append(type(self).__name__)
            return fit(self, X, y)

        monkeypatch.setattr(cls, "fit", counted)
    return fits


def test_grid_search_trains_nothing_when_the_parts_are_frozen(dense, monkeypatch):
    fits = count_fits(monkeypatch)
    parts = FrozenEstimator(dense.estimator_), FrozenEstimator(dense.generator_)
    serial, parallel = (
        GridSearchCV(quick_explainer(*parts), GRID, cv=2, n_jobs=n_jobs).fit(X)
        for n_jobs in (1, 2)
    )
    scores = serial.cv_results_["mean_test_score"]
    assert not fits
    assert len(set(scores)) == 3
    assert_allclose(parallel.cv_results_["mean_test_score"], scores)


@pytest.mark.parametrize("seed", [0, None, np.random.RandomState(0)], ids=type)
def test_grid_search_trains_once_per_fold_with_memory(seed, tmp_path, monkeypatch):
    fits = count_fits(monkeypatch)
    model = make_pipeline(one_hot(), quick_regressor(random_state=None))
    explainer = quick_explainer(model, memory=str(tmp_path), random_state=seed)
    GridSearchCV(explainer, GRID, cv=2, refit=False, error_score="raise").fit(X, Y)
    assert sorted(fits) == ["BayesianMLPRegressor"] * 2 + ["VAEImputer"] * 2


def test_grid_search_trains_in_parallel():
    search = GridSearchCV(quick_explainer(), GRID, cv=2, n_jobs=2, error_score="raise")
    expected = quick_explainer(lambda_0=0.1).fit(X[150:], Y[150:]).score(X[:150])
    result = search.fit(X, Y).cv_results_["split0_test_score"][0]
    assert result == pytest.approx(expected, abs=1e-3)


def test_probing_a_pipeline_takes_no_call_for_each_column():
    calls = []

    def count(rows):
        calls.append(len(rows))
        return rows

    table = np.random.default_rng(0).normal(size=(60, 200))
    model = make_pipeline(FunctionTransformer(count), Ridge()).fit(table, table[:, 0])
    explainer = quick_explainer(FrozenEstimator(model), ties=None)
    with warnings.catch_warnings(action="ignore"):
        explainer.fit(table, table[:, 1])
    assert len(calls) < 60
