"""Boosters are read as what they were trained to be, or else refused."""

import pickle

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline

from skclue import UncertaintyClassifier, UncertaintyRegressor
from skclue._models import declared_codes, task_of
from skclue._table import as_table
from skclue.inspection._inspected import Inspected

from .test_explaining import explainer_of


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"x": rng.normal(size=n_rows), "shop": rng.integers(30, size=n_rows)}
    )
    effect = 0.5 * X["x"] + X["shop"] % 2
    labels = rng.random(n_rows) < special.expit(3 * effect - 1)
    return X, rng.poisson(np.exp(2 + effect)), labels.astype(int)


(X, COUNTS, TWO), (NEW, NEW_COUNTS, _) = table(600, 0), table(300, 1)
THREE, BALANCED = np.digitize(COUNTS, [8, 16]), np.arange(600) % 2
LIGHTGBM = {"verbose": -1, "n_jobs": 1, "num_leaves": 4}
CATBOOST = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
CATBOOST |= {"iterations": 30, "depth": 3}


def lightgbm_booster(y, data=None, **params):
    booster = lightgbm.train(
        LIGHTGBM | params, lightgbm.Dataset(X, y, **data or {}), 20
    )
    return lightgbm.Booster(model_str=booster.model_to_string())


def xgboost_booster(y, obj=None, **params):
    data = xgboost.DMatrix(X, y)
    return xgboost.train({"nthread": 1} | params, data, 10, obj=obj)


def catboost_booster(y, loss):
    return catboost.train(catboost.Pool(X, y), CATBOOST | {"loss_function": loss})


def logistic_loss(margins, data):
    chance = special.expit(margins)
    return chance - data.get_label(), chance * (1 - chance)


REFUSED = [
    (lightgbm.LGBMRanker, "LGBMRanker is a ranker"),
    (xgboost.XGBRanker, "XGBRanker is a ranker"),
    (catboost.CatBoostRanker, "CatBoostRanker is a ranker"),
    (lambda: make_pipeline(GridSearchCV(lightgbm.LGBMRanker(), {})), "ranker"),
    (lambda: TransformedTargetRegressor(xgboost.XGBRanker()), "ranker"),
    (lambda: lightgbm_booster(TWO, {"group": [600]}, app="lambdarank"), "lambdarank"),
    (lambda: lightgbm_booster(TWO, objective="xentlambda"), "cross_entropy_lambda"),
    (lambda: lightgbm_booster(TWO, objective=logistic_loss), "custom"),
    (lambda: lightgbm.LGBMClassifier(objective=logistic_loss), "custom"),
    (lambda: lightgbm.LGBMRegressor(objective="multiclass"), "multiclass"),
    (lambda: xgboost.XGBClassifier(objective="binary:hinge"), "binary:hinge"),
    (lambda: xgboost.XGBClassifier(objective="binary:logitraw"), "binary:logitraw"),
    (lambda: xgboost.XGBRegressor(objective="survival:cox"), "survival:cox"),
    (lambda: xgboost.XGBRegressor(quantile_alpha=[0.1, 0.9]), "2 labels"),
    (lambda: xgboost.XGBClassifier(n_jobs=1).fit(X, np.c_[TWO, TWO]), "2 labels"),
    (lambda: xgboost_booster(np.c_[COUNTS, TWO]), "2 labels"),
    (lambda: xgboost_booster(TWO, objective="binary:hinge"), "binary:hinge"),
    (lambda: xgboost_booster(TWO, logistic_loss), "custom"),
    (lambda: catboost.CatBoostRegressor(loss_function="Cox"), "Cox"),
    (lambda: catboost_booster(COUNTS, "LogLinQuantile"), "LogLinQuantile"),
    (lambda: catboost_booster(np.c_[COUNTS, TWO], "MultiRMSE"), "MultiRMSE"),
    (lambda: catboost.sum_models([catboost_booster(TWO, "Logloss")]), "objective None"),
    (lambda: catboost.CatBoost({"loss_function": "RMSE"}), "must come fitted"),
]


@pytest.mark.parametrize(("make", "message"), REFUSED)
def test_other_objectives_are_refused_by_name(make, message):
    with pytest.raises(TypeError, match=message):
        explainer_of(make()).fit(X, TWO)


def test_an_intercept_that_happens_to_be_the_default_is_no_custom_objective():
    assert task_of(xgboost_booster(BALANCED)) == "regression"
    assert task_of(xgboost_booster(COUNTS, base_score=0.5)) == "regression"
    booster = xgboost_booster(TWO, logistic_loss)
    booster.set_param("base_score", 0.5)
    assert task_of(booster) == "regression"


@pytest.mark.parametrize(
    "params", [{"objective": "xentropy"}, {"application": "binary"}]
)
def test_lightgbms_aliases_are_binary_too(params):
    direct = lightgbm.Booster(LIGHTGBM | params, lightgbm.Dataset(X, TWO))
    direct.update()
    for booster in (direct, lightgbm_booster(TWO, **params)):
        ours = UncertaintyClassifier(booster).fit(X)
        assert_allclose(ours.predict_proba(NEW)[:, 1], booster.predict(NEW))


@pytest.mark.parametrize("kind", ["gbtree", "gblinear"])
@pytest.mark.parametrize("objective", ["reg:logistic", "binary:logistic"])
def test_an_xgboost_booster_gives_its_own_probabilities(objective, kind):
    booster = xgboost_booster(TWO, objective=objective, booster=kind)
    ours = UncertaintyClassifier(booster).fit(X)
    own = booster.predict(xgboost.DMatrix(NEW))
    assert_allclose(ours.predict_proba(NEW)[:, 1], own, atol=1e-6)


def test_an_xgboost_booster_uses_the_rounds_after_its_best_too():
    data, new = xgboost.DMatrix(X, COUNTS), xgboost.DMatrix(NEW, NEW_COUNTS)
    stopping = {"evals": [(new, "new")], "early_stopping_rounds": 5}
    booster = xgboost.train({"nthread": 1}, data, 99, verbose_eval=False, **stopping)
    assert booster.best_iteration + 1 < booster.num_boosted_rounds()
    ours = UncertaintyRegressor(booster).fit(NEW, NEW_COUNTS)
    assert_allclose(ours.predict(X), booster.predict(data))


def test_a_linear_booster_has_copies():
    model = xgboost.XGBRegressor(booster="gblinear", n_jobs=1, n_estimators=20)
    ours = UncertaintyRegressor(model, n_refits=3, random_state=0).fit(X, COUNTS)
    low, high = ours.predict_interval(NEW).T
    assert 0.83 < np.mean((low <= NEW_COUNTS) & (high >= NEW_COUNTS)) < 0.97


@pytest.mark.slow
@pytest.mark.parametrize(
    "loss", ["RMSE", "Poisson", "Tweedie:variance_power=1.5", "RMSEWithUncertainty"]
)
def test_a_plain_catboost_predicts_as_its_regressor_does(loss):
    model = catboost.CatBoostRegressor(**CATBOOST, loss_function=loss, eta=0.15)
    plain = catboost.train(catboost.Pool(X, COUNTS), model.get_params())
    ours, theirs = (
        UncertaintyRegressor(form, random_state=0).fit(NEW, NEW_COUNTS)
        for form in (plain, FrozenEstimator(model.fit(X, COUNTS)))
    )
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.predict_interval(X), theirs.predict_interval(X))


@pytest.mark.parametrize(
    ("loss", "y"),
    [
        ("Logloss", np.array(["no", "yes"])[TWO]),
        ("CrossEntropy", TWO),
        ("MultiClass", THREE + 5),
        ("MultiClassOneVsAll", THREE),
    ],
)
def test_a_plain_catboost_predicts_as_its_classifier_does(loss, y):
    model = catboost.CatBoostClassifier(**CATBOOST, loss_function=loss).fit(X, y)
    ours = UncertaintyClassifier(catboost_booster(y, loss)).fit(X)
    ours, proba = pickle.loads(pickle.dumps(ours)), model.predict_proba(NEW)
    assert_allclose(ours.predict_proba(NEW), proba / proba.sum(axis=1, keepdims=True))
    assert_array_equal(ours.predict(NEW), model.predict(NEW).ravel())
    assert_array_equal(ours.classes_, np.unique(y))


@pytest.mark.parametrize(
    ("objective", "y"), [("poisson", COUNTS), ("l2", COUNTS), ("binary", TWO)]
)
def test_a_model_that_was_trained_from_an_offset_is_refused(objective, y):
    offset = {"init_score": np.full(len(X), 2.0)}
    model = lightgbm.LGBMRegressor(**LIGHTGBM, objective=objective, n_estimators=5)
    with pytest.raises(ValueError, match="fit got init_score"):
        UncertaintyRegressor(model).fit(X, y, **offset)
    booster = lightgbm_booster(y, offset, objective=objective)
    for form in (booster, FrozenEstimator(model.fit(X, y, **offset))):
        with pytest.raises(TypeError, match="trained with init_score"):
            explainer_of(form).fit(X, y)


@pytest.mark.parametrize(
    ("y", "params"),
    [
        (COUNTS, {"boost_from_average": False}),
        (COUNTS, {"boosting": "dart", "drop_rate": 0.9, "skip_drop": 0}),
        (COUNTS, {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.5}),
        (COUNTS * (COUNTS > 20), {"objective": "l1"}),
        (BALANCED, {"objective": "binary"}),
        (BALANCED, {"objective": "binary", "scale_pos_weight": 3}),
        (BALANCED, {"objective": "binary", "bagging_freq": 1, "subsample": 0.5}),
        (THREE, {"objective": "multiclass", "num_class": 3}),
    ],
)
def test_other_starts_are_not_taken_for_an_offset(y, params):
    is_classifier = params.get("objective") in {"binary", "multiclass"}
    task = "classification" if is_classifier else "regression"
    assert task_of(lightgbm_booster(y, **params)) == task


def test_catboosts_threshold_is_the_decisions():
    model = catboost.CatBoostClassifier(**CATBOOST).fit(X, TWO)
    model.set_probability_threshold(0.2)
    ours = UncertaintyClassifier(FrozenEstimator(model), n_refits=2).fit(X, TWO)
    chance = model.predict_proba(NEW)[:, 1]
    assert_array_equal(ours.predict(NEW), chance > 0.2)
    total = ours.predict_uncertainty(NEW).total
    assert_allclose(total, np.minimum(0.8 * chance, 0.2 * (1 - chance)))


@pytest.mark.parametrize("positive", [0, 1])
def test_a_threshold_on_scores_stands_for_a_probability(positive):
    model = FixedThresholdClassifier(
        LogisticRegression(),
        threshold=-1.0,
        pos_label=positive,
        response_method="decision_function",
    )
    ours = UncertaintyClassifier(model).fit(X, TWO)
    chance, threshold = ours.predict_proba(NEW)[:, positive], special.expit(-1)
    assert_array_equal(ours.predict(NEW) == positive, chance > threshold)
    cost = np.minimum((1 - threshold) * chance, threshold * (1 - chance))
    assert_allclose(ours.predict_uncertainty(NEW).total, cost)


def after_reordering():
    columns = make_column_transformer(("passthrough", ["shop", "x"]))
    model = HistGradientBoostingClassifier(categorical_features=[0], max_iter=20)
    return make_pipeline(columns, model).fit(X, TWO)


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        lambda: lightgbm_booster(TWO, {"categorical_feature": [1]}, objective="binary"),
        lambda: lightgbm.LGBMClassifier(**LIGHTGBM, n_estimators=20).fit(
            X, TWO, categorical_feature=["shop"]
        ),
        lambda: catboost.CatBoostClassifier(**CATBOOST, cat_features=[1]).fit(X, TWO),
        lambda: xgboost.XGBClassifier(
            feature_types=["q", "c"], enable_categorical=True, max_depth=2, n_jobs=1
        ).fit(X, TWO),
        after_reordering,
    ],
)
def test_codes_that_a_booster_was_told_of_are_categories(make):
    model = make()
    explainer = explainer_of(FrozenEstimator(model), immutable=["x"]).fit(X)
    assert list(explainer.get_feature_names_out()[:3]) == ["x", "shop_0", "shop_1"]
    e = explainer.explain(NEW, top=10)
    assert np.mean(e.status == "explained") >= 0.8
    (rows,) = Inspected.of(model, X).rows(X)
    assert rows.schema.categorical.tolist() == [False, True]


def test_other_whole_numbers_stay_numbers():
    assert declared_codes(lightgbm_booster(COUNTS), as_table(X)) == []


def test_crossing_quantiles_are_sorted():
    class Crossing(Ridge):
        def predict_quantiles(self, X, levels):
            return self.predict(X)[:, None] + np.outer(X["x"], [-1, 1])

    ours = UncertaintyRegressor(Crossing()).fit(X, COUNTS)
    low, high = ours.predict_interval(NEW).T
    assert_allclose(high - low, 2 * NEW["x"].abs())


@pytest.mark.parametrize("request_", [True, "score_weight"])
@pytest.mark.parametrize("nest", [lambda model: model, make_pipeline])
def test_metadata_for_a_scorer_does_not_reach_the_copies(nest, request_):
    name = "sample_weight" if request_ is True else request_
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = get_scorer("r2").set_score_request(sample_weight=request_)
        model = nest(Ridge().set_fit_request(sample_weight=False))
        search = GridSearchCV(model, {}, scoring=scorer, cv=2)
        ours = UncertaintyRegressor(search, n_refits=3, random_state=0)
        ours.fit(X, COUNTS, **{name: np.where(COUNTS > 25, 100.0, 1.0)})
    for refit in ours.refits_:
        assert refit.predict(X).mean() == pytest.approx(COUNTS.mean(), rel=0.1)


def test_a_validation_set_may_be_a_pool():
    model = catboost.CatBoostRegressor(**CATBOOST)
    ours = UncertaintyRegressor(model, n_refits=2, cv=2, random_state=0)
    pooled, plain = (
        ours.fit(X[:300], COUNTS[:300], eval_set=rows).predict_interval(X)
        for rows in (catboost.Pool(NEW, NEW_COUNTS), (NEW, NEW_COUNTS))
    )
    assert_allclose(pooled, plain)
