import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV

from skclue import BayesianMLPClassifier, CLUEExplainer
from skclue.datasets import make_uncertain_regression

from ..helpers import (
    KINDS,
    customers,
    new_customers,
    numbers,
    quick_classifier,
    quick_dense,
    quick_imputer,
    quick_regressor,
    with_params,
)

X, Y = customers(400)
NEW = new_customers()


@pytest.fixture(scope="module")
def planted():
    """Six columns that follow two factors; the first factor drives the noise."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(600, 2))
    table = np.repeat(factors, 3, axis=1) + rng.normal(0, 0.1, (600, 6))
    y = 0.3 * factors[:, 1] + rng.normal(0, np.exp(0.7 * factors[:, 0]))
    explainer = CLUEExplainer(
        quick_regressor(n_steps=1000), method="dense", lambda_0=0.5, random_state=0
    )
    return explainer.fit(table, y), table


@pytest.mark.slow
def test_it_finds_the_planted_cause_and_lowers_the_true_noise(planted):
    explainer, table = planted
    noisy = table[table[:, 0] > 1]
    explanation = explainer.explain(noisy)
    moves = np.abs(explanation.delta).mean(axis=0)
    assert moves[:3].min() > 2 * moves[3:].max()
    assert np.exp(0.7 * (explanation.counterfactuals - noisy)[:, 0]).mean() < 0.6
    assert np.mean(explanation.status == "explained") > 0.95


@pytest.mark.slow
def test_a_grid_search_finds_an_optimum_inside_the_grid(planted):
    explainer, table = planted
    parts = map(FrozenEstimator, (explainer.estimator_, explainer.generator_))
    grid = {"lambda_0": [0.001, 0.3, 10]}
    search = GridSearchCV(CLUEExplainer(*parts, method="dense"), grid, cv=2)
    assert search.fit(table).best_params_ == {"lambda_0": 0.3}
    assert search.best_score_ > 0.05


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1, 1000])
def test_the_defaults_do_far_more_than_reconstruct(unit):
    table, y, truth = make_uncertain_regression(400, 4, random_state=0)
    model = quick_regressor(n_steps=400)
    vae = quick_imputer(n_steps=200, decoder_variance=0.2)
    explainer = CLUEExplainer(model, vae, method="dense").fit(table, unit * y)
    vae = explainer.generator_
    results = (
        table,
        vae.decode(vae.encode(table)),
        explainer.explain(table).counterfactuals,
    )
    own, rebuilt, found = (truth.predict_uncertainty(r).total.mean() for r in results)
    assert own - found > max(3 * (own - rebuilt), 0.25 * own)


@pytest.mark.slow
def test_lambda_0_trades_distance_for_uncertainty(planted):
    explainer, table = planted
    loose, tight = (with_params(explainer, lambda_0=v).explain(table) for v in (0, 2))
    assert loose.distance.mean() > 1.5 * tight.distance.mean()
    assert loose.uncertainty_after.total.mean() < tight.uncertainty_after.total.mean()


@pytest.mark.slow
def test_counterfactuals_stay_out_of_the_gap_between_clusters():
    rng = np.random.default_rng(0)
    side = rng.choice([-1, 1], 300)
    table = 5 * side[:, None] + rng.normal(size=(300, 4))
    y = rng.normal(0, np.where(side > 0, 2.0, 0.2))
    explainer = CLUEExplainer(
        quick_regressor(n_steps=500), method="dense", random_state=0
    )
    counterfactuals = explainer.fit(table, y).explain(table).counterfactuals
    assert np.abs(counterfactuals.mean(axis=1)).min() > 3


@pytest.mark.parametrize("kind", KINDS)
def test_the_search_lowers_the_kind_that_it_is_asked_to(dense, kind):
    explainer = with_params(dense, uncertainty=kind, lambda_0=0, step_size=1)
    explanation = explainer.explain(X, keep_paths=True)
    after = getattr(explanation.uncertainty_after, kind)
    assert explanation.kind == kind
    assert_allclose([p.uncertainty[p.loss.argmin()] for p in explanation.paths], after)
    assert after.mean() < 0.8 * np.mean([p.uncertainty[0] for p in explanation.paths])


@pytest.mark.slow
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas])
def test_results_are_the_estimators_own_on_the_returned_rows(frame):
    table, new = (frame(t.astype({"debt": "float32"})) for t in (X, NEW))
    explainer = quick_dense(quick_classifier()).fit(table, pd.qcut(Y, 3, list("abc")))
    explanation, model = explainer.explain(new), explainer.estimator_
    assert type(explanation.counterfactuals) is type(new)
    assert list(explanation.counterfactuals.dtypes) == list(new.dtypes)
    assert explanation.classes.tolist() == list("abc")
    for when, rows in [("before", new), ("after", explanation.counterfactuals)]:
        assert_array_equal(
            getattr(explanation, f"prediction_{when}"), model.predict(rows)
        )
        assert_allclose(
            getattr(explanation, f"proba_{when}"),
            model.predict_proba(rows),
            1e-9,
            1e-14,
        )
        for kind in KINDS:
            assert_allclose(
                getattr(getattr(explanation, f"uncertainty_{when}"), kind),
                getattr(model.predict_uncertainty(rows), kind),
                1e-9,
                1e-14,
            )


@pytest.mark.slow
def test_a_row_does_not_depend_on_the_others(dense):
    table = pd.concat([NEW] * 20)  # More than one chunk.
    together = dense.transform(table)
    order = np.random.default_rng(0).permutation(len(table))
    assert_allclose(dense.transform(table.iloc[order]), together[order], atol=1e-9)
    for i in [0, 3, 7]:
        assert_allclose(dense.transform(table.iloc[[i]])[0], together[i], atol=1e-9)


def test_missing_cells_stay_missing_and_new_cells_are_valid(dense):
    explanation = dense.explain(NEW)
    result = explanation.counterfactuals
    assert_array_equal(result.isna(), NEW.isna())
    assert_array_equal(explanation.changed, (result != NEW) & NEW.notna())
    assert set(result["plan"].dropna()) <= set(X["plan"])
    for name in ["income", "debt", "age"]:
        assert result[name].dropna().between(X[name].min(), X[name].max()).all()


def test_whole_numbers_stored_as_floats_stay_whole_unless_rounding_is_off():
    table, y = numbers()
    rounded = quick_dense().fit(table, y).explain(table)
    assert rounded.changed[:, 2].any()
    assert not np.any(rounded.counterfactuals[:, 2] % 1)
    exact = quick_dense(integer_features=None).fit(X, Y).explain(X)
    assert np.any(exact.counterfactuals["age"] % 1)


def test_delta_is_in_standard_deviations_with_categories_one_hot(dense):
    explanation = dense.explain(X)

    def encode(table):
        measured = table[["income", "debt", "age"]]
        dummies = pd.get_dummies(pd.concat([table, X])[["plan", "owner"]].astype(str))
        return pd.concat(
            [measured / X[measured.columns].std(ddof=0), dummies[:400] * 1], axis=1
        )

    expected = encode(explanation.counterfactuals) - encode(X)
    assert explanation.delta_names.tolist() == expected.columns.tolist()
    assert_allclose(explanation.delta, expected, atol=1e-9)
    assert_allclose(explanation.distance, expected.abs().sum(axis=1) / 5)

    before, after = (
        explanation.uncertainty_before.total,
        explanation.uncertainty_after.total,
    )
    distance = np.average(explanation.distance, weights=before)
    assert dense.score(X) == pytest.approx(
        1 - np.hypot(after.mean() / before.mean(), distance)
    )


@pytest.mark.parametrize("min_drop", [0, 0.05, 0.3])
def test_status_follows_min_drop(dense, min_drop):
    explanation = with_params(dense, min_drop=min_drop).explain(X)
    drop = (
        1 - explanation.uncertainty_after.total / explanation.uncertainty_before.total
    )
    assert set(explanation.status) == {"explained", "no_improvement"}
    old, new = (
        np.ptp(dense.predict_interval(rows), axis=1)
        for rows in (X, explanation.counterfactuals)
    )
    expected = (drop > min_drop) & (new < 0.99 * old)
    assert_array_equal(explanation.status == "explained", expected)


def test_immutable_columns_never_change(dense):
    changed = with_params(dense, immutable=["age", "plan"]).explain(X).changed
    assert changed.any(axis=0)[:4].tolist() == [True, True, False, False]

    frozen = with_params(dense, immutable=list(X), min_drop=0)
    explanation = frozen.explain(NEW)
    pd.testing.assert_frame_equal(explanation.counterfactuals, NEW)
    assert set(explanation.status) == {"no_improvement"}
    assert frozen.score(NEW) == 0


def test_immutable_takes_integer_names_before_positions():
    table = pd.DataFrame(numbers()[0], columns=[2, 0, 1])
    changed = quick_dense(immutable=[0]).fit(table, Y[:120]).explain(table).changed
    assert changed.any(axis=0).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"immutable": ["agee"]}, "'agee'.*Choose from 'income', 'debt', 'age'"),
        ({"lambda_0": -1}, "lambda_0"),
        ({"uncertainty": "all"}, "'total', 'aleatoric', 'epistemic'"),
    ],
)
def test_explain_checks_settings_made_after_the_fit(dense, params, message):
    with pytest.raises(ValueError, match=message):
        with_params(dense, **params).explain(NEW)


def test_paths_run_from_the_rows_code_through_its_counterfactual(dense):
    assert dense.explain(NEW).paths is None
    explanation = dense.explain(NEW, keep_paths=True)
    for row, code in zip(explanation, dense.generator_.encode(NEW), strict=True):
        (path,) = row.paths
        assert len(path.latent) == 1 + dense.max_steps // 8
        assert_allclose(path.latent[0], code)
        assert_allclose(
            path.uncertainty[path.loss.argmin()], row.uncertainty_after.total
        )


@pytest.fixture
def quick_defaults(monkeypatch):
    monkeypatch.setattr("skclue.bnn._base.default_steps", lambda *_: 30)


@pytest.mark.slow
@pytest.mark.usefixtures("quick_defaults")
@pytest.mark.parametrize(
    ("y", "task", "expected"),
    [
        (np.resize(["a", "b", "c"], 400), "auto", True),
        (Y > 6, "auto", True),
        (pd.Series(np.resize([1, 2, 3], 400), dtype="category"), "auto", True),
        (np.resize([3.5, 7], 400), "auto", True),
        (np.resize([1, 2, 3], 400), "classification", True),
        (np.resize([1, 2, 3], 400), "regression", False),
        (np.resize(np.arange(21), 400), "auto", False),
        (Y, "auto", False),
    ],
)
def test_the_task_picks_the_estimator(y, task, expected):
    explainer = CLUEExplainer(generator=quick_imputer(), task=task).fit(X, y)
    assert is_classifier(explainer.estimator_) == expected


@pytest.mark.usefixtures("quick_defaults")
def test_a_few_whole_values_mean_regression_with_a_warning():
    with pytest.warns(UserWarning, match="only 20 different whole.*task="):
        explainer = CLUEExplainer(generator=quick_imputer()).fit(X, np.arange(400) % 20)
    assert not is_classifier(explainer.estimator_)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"estimator": "ridge"}, "Pipeline that ends in one; got 'ridge'"),
        ({"generator": Ridge()}, "must be a VAEImputer"),
        ({"estimator": BayesianMLPClassifier(), "task": "regression"}, "contradicts"),
        ({"estimator": FrozenEstimator(BayesianMLPClassifier())}, "not fitted"),
    ],
)
def test_unsuitable_parts_are_refused(params, message):
    with pytest.raises((TypeError, ValueError), match=message):
        CLUEExplainer(**params).fit(X, Y)


@pytest.mark.slow
@pytest.mark.parametrize(
    "declared_on", ["explainer", "estimator", "frozen", "generator"]
)
def test_a_column_declared_categorical_anywhere_counts_everywhere(declared_on):
    table = X.assign(region=np.resize([10, 20, 70], 400))
    parts = {"estimator": quick_regressor(), "generator": quick_imputer()}
    parts["explainer"] = explainer = quick_dense(**parts)
    parts["frozen"] = parts["estimator"]
    parts[declared_on].set_params(categorical_features=["region"])
    if declared_on == "frozen":
        explainer.estimator = FrozenEstimator(parts["frozen"].fit(table, Y))
    explanation = explainer.fit(table, Y).explain(table)
    assert explanation.delta_names[-3:].tolist() == [
        "region_10",
        "region_20",
        "region_70",
    ]
    assert set(explanation.counterfactuals["region"]) <= {10, 20, 70}
    assert explainer.estimator_._schema.categorical[-1]


def test_parts_inherit_only_what_they_leave_at_the_default():
    model, generator = quick_regressor(random_state=None), quick_imputer(random_state=5)
    explainer = quick_dense(model, generator, device="cpu", random_state=3).fit(X, Y)
    assert (explainer.estimator_.random_state, explainer.estimator_.device) == (
        3,
        "cpu",
    )
    assert explainer.generator_.random_state == 5
    assert (model.random_state, model.device) == (None, "auto")


def test_rounding_set_on_the_estimator_counts():
    explainer = quick_dense(quick_regressor(integer_features=["income"])).fit(X, Y)
    assert not np.any(explainer.explain(X).counterfactuals["income"] % 1)


def test_frozen_parts_are_used_as_they_are_and_need_no_target(dense):
    parts = FrozenEstimator(dense.estimator_), FrozenEstimator(dense.generator_)
    explainer = quick_dense(*parts).fit(X[X["plan"] == "Pro"])
    assert explainer.estimator_.estimator is dense.estimator_
    # Prices are on the scale of the usual uncertainty, unless a row's is greater.
    unsure = dense.explain(NEW, top=5).original
    assert_allclose(explainer.transform(unsure), dense.transform(unsure))


def test_a_frozen_generator_must_know_the_categories(dense):
    explainer = quick_dense(
        generator=FrozenEstimator(dense.generator_), categorical_features=["age"]
    )
    with pytest.raises(ValueError, match="frozen generator reads 'age' as numbers"):
        explainer.fit(X, Y)
