"""Other libraries' models work as they come, and as their documentation says."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
import xgboost
from catboost import CatBoostClassifier, CatBoostRegressor
from mapie.classification import CrossConformalClassifier, SplitConformalClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import ARDRegression, BayesianRidge, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from skorch import NeuralNetClassifier

from skclue import UncertaintyClassifier, UncertaintyRegressor, inspection
from skclue._models._ensembles import pruned_values

from ..helpers import customers, quick_regressor
from . import zoo
from .test_explaining import explainer_of

PLAIN, Y = customers(400)
X, NEW = zoo.with_gaps(PLAIN), zoo.with_gaps(customers(150, seed=1)[0])
TWO, THREE = np.where(Y > 6, 1, 0), np.digitize(Y, np.quantile(Y, [0.3, 0.7]))
FLOATS = zoo.as_floats(PLAIN).copy()


def lightgbm_pair(objective, y):
    model = lightgbm.LGBMClassifier(objective=objective, **zoo.LIGHTGBM).fit(X, y)
    return model, lightgbm.Booster(model_str=model.booster_.model_to_string())


def xgboost_pair(objective, y):
    params = zoo.XGBOOST | {"n_estimators": 200, "early_stopping_rounds": 9}
    model = xgboost.XGBClassifier(objective=objective, **params)
    model.fit(X[:300], y[:300], eval_set=[(X[300:], y[300:])], verbose=False)
    return model, model.get_booster()[: model.best_iteration + 1]


@pytest.mark.parametrize("freeze", [lambda model: model, FrozenEstimator])
@pytest.mark.parametrize(
    ("make", "objective", "y"),
    [
        (lightgbm_pair, "binary", TWO),
        (lightgbm_pair, "multiclass", THREE),
        (lightgbm_pair, "multiclassova", THREE),
        (xgboost_pair, "binary:logistic", TWO),
        (xgboost_pair, "multi:softprob", THREE),
        (xgboost_pair, "multi:softmax", THREE),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_a_booster_works_as_its_wrapper_does(make, objective, y, freeze):
    model, booster = make(objective, y)
    entropy = stats.entropy(model.predict_proba(NEW), axis=1)
    for form in (freeze(booster), FrozenEstimator(model)):
        ours = UncertaintyClassifier(form).fit(X)
        assert_allclose(ours.predict_uncertainty(NEW).total, entropy, atol=1e-5)
        assert_array_equal(ours.predict(NEW), model.predict(NEW))
        assert ours.n_features_in_ == 5
        with pytest.raises(ValueError, match="Out of place"):
            ours.predict(NEW[["debt", "income", "age", "plan", "owner"]])


@pytest.mark.slow
@pytest.mark.parametrize("task", ["classifier", "regressor"])
@pytest.mark.parametrize("library", ["LightGBM", "XGBoost"])
def test_a_booster_is_explained_and_saved(library, task):
    name, target = (
        f"{library} {task}",
        {"classifier": "binary", "regressor": "mse"}[task],
    )
    (rows, y), held_out = zoo.table_for(name), zoo.table_for(name, 600, seed=1)
    if library == "LightGBM":
        params = {"objective": target, "verbose": -1, "num_leaves": 6, "num_threads": 1}
        booster = lightgbm.train(params, lightgbm.Dataset(rows, y), 40)
    else:
        loss = {"binary": "binary:logistic", "mse": "reg:squarederror"}[target]
        data = xgboost.DMatrix(rows, y, enable_categorical=True)
        booster = xgboost.train({"objective": loss, "max_depth": 2, "nthread": 1}, data)
    explainer = explainer_of(booster).fit(*held_out)
    e = explainer.explain(NEW, top=10)
    assert explainer.estimator_ is booster
    assert (e.classes is None) == (task == "regressor")
    assert np.mean(e.status == "explained") >= 0.9
    assert str(pickle.loads(pickle.dumps(e))) == str(e)
    if task == "classifier":
        assert inspection.review_curve(booster, *held_out)["errors_caught"].max() == 1


@pytest.mark.parametrize("is_split", [False, True])
def test_mapies_classifiers_are_classifiers(is_split):
    y = np.array(["low", "middle", "high"])[THREE]
    inner = LogisticRegression().fit(FLOATS, y)
    if is_split:
        own = SplitConformalClassifier(inner).conformalize(FLOATS, y)
    else:
        own = CrossConformalClassifier(LogisticRegression()).fit_conformalize(FLOATS, y)
    e = explainer_of(own).fit(FLOATS).explain(FLOATS, top=5)
    assert_array_equal(e.classes, inner.classes_)
    assert_array_equal(e.prediction_after, own.predict(e.counterfactuals))
    assert_allclose(e.proba_before, inner.predict_proba(e.original), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["RMSE", "Poisson", "Tweedie:variance_power=1.5"])
def test_catboosts_virtual_members_are_in_the_targets_units(loss):
    model = CatBoostRegressor(
        **zoo.CATBOOST_QUIETLY, loss_function=loss, posterior_sampling=True, eta=0.1
    )
    ours = UncertaintyRegressor(model, random_state=0).fit(FLOATS, Y)
    raw = ours.estimator_.virtual_ensembles_predict(FLOATS, "VirtEnsembles", 0, 10)[
        ..., 0
    ]
    members, found = (
        raw if loss == "RMSE" else np.exp(raw),
        ours.predict_uncertainty(FLOATS),
    )
    assert_allclose(members[:, -1], ours.predict(FLOATS))
    assert_allclose(found.epistemic, members.std(axis=1))
    assert found.total.mean() == pytest.approx(
        np.abs(Y - members[:, -1]).mean(), rel=0.6
    )


def test_catboost_may_set_each_class_against_all():
    params = {"loss_function": "MultiClassOneVsAll", "posterior_sampling": True}
    model = CatBoostClassifier(**zoo.CATBOOST_QUIETLY, **params)
    ours = UncertaintyClassifier(model).fit(FLOATS, THREE)
    found = ours.predict_uncertainty(FLOATS)
    assert_allclose(
        found.total, stats.entropy(ours.estimator_.predict_proba(FLOATS), axis=1)
    )
    assert 0 < found.epistemic.mean() < 0.05 * found.total.mean()


def test_support_counts_votes_by_their_weights():
    members = [
        ("a", LogisticRegression()),
        ("b", GaussianNB()),
        ("c", LogisticRegression(C=1e-9)),
    ]
    vote = ensemble.VotingClassifier(members, voting="soft", weights=[15, 4, 1])
    explainer = explainer_of(vote).fit(FLOATS, TWO)
    e, vote = explainer.explain(FLOATS, top=20), explainer.estimator_

    def contributions(rows):
        loss = -np.log(vote.predict_proba(rows))
        return np.array(
            [(m.predict_proba(rows) * loss).sum(1) for m in vote.estimators_]
        )

    confirms = contributions(e.counterfactuals) < contributions(e.original)
    assert not confirms.all()
    assert_allclose(e.support, np.array([0.75, 0.2, 0.05]) @ confirms)


def test_a_threshold_round_a_pipeline_may_drop_an_identifier():
    rows = zoo.with_identifier(PLAIN)
    model = FixedThresholdClassifier(zoo.prepared(LogisticRegression()), threshold=0.3)
    e = (
        explainer_of(FrozenEstimator(model.fit(rows, TWO)))
        .fit(rows)
        .explain(rows, top=5)
    )
    assert np.all(e.status == "explained")


def test_a_pruned_tree_sends_gaps_the_way_that_its_leaves_do():
    rows = np.where(TWO[:, None], np.nan, FLOATS[:, :1])
    tree = ensemble.RandomForestClassifier(1, random_state=0).fit(rows, TWO)[0]
    assert_array_equal(pruned_values(tree, tree.apply(rows)), np.eye(2)[TWO])


@pytest.mark.parametrize("kind", [BayesianRidge, ARDRegression])
def test_a_bayesian_linear_model_is_surest_amid_its_rows(kind):
    rows = FLOATS.astype(float)
    near, far = (UncertaintyRegressor(kind()).fit(rows + k, Y) for k in (0, 100))
    found = far.predict_uncertainty(rows + 100).epistemic
    assert_allclose(found, near.predict_uncertainty(rows).epistemic, rtol=1e-5)
    assert far.predict_uncertainty([rows.mean(axis=0) + 100]).epistemic < 1e-9


def test_a_module_class_that_cannot_be_pickled_can_be_explained():
    class Local(torch.nn.Linear):
        def __init__(self):
            super().__init__(3, 2)

    torch.manual_seed(0)
    net = NeuralNetClassifier(
        Local, criterion=torch.nn.CrossEntropyLoss, lr=0.5, verbose=0
    )
    explainer = explainer_of(FrozenEstimator(net.fit(FLOATS, TWO))).fit(FLOATS)
    assert np.all(explainer.explain(FLOATS, top=5).status == "explained")


def test_a_sparse_encoder_before_a_network_is_told_what_to_change():
    encoder = make_column_transformer((OneHotEncoder(), zoo.LABELS), sparse_threshold=1)
    with pytest.raises(TypeError, match="sparse_output=False"):
        explainer_of(make_pipeline(encoder, quick_regressor())).fit(PLAIN, Y)


def test_a_network_says_what_to_do_for_weights_and_several_targets():
    for model in (quick_regressor(), explainer_of(quick_regressor())):
        with pytest.raises(TypeError, match=r"no sample_weight.*error_costs"):
            model.fit(PLAIN, Y, sample_weight=Y)
        with pytest.raises(
            ValueError, match=r"2 columns\. Fit a model for each target"
        ):
            model.fit(PLAIN, pd.DataFrame({"a": Y, "b": Y}))
