"""Copies are fitted as the model was, and share nothing with it."""

from types import SimpleNamespace

import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
import xgboost
from catboost import CatBoostRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from skorch import NeuralNetRegressor

from skclue import UncertaintyClassifier, UncertaintyRegressor

from ..helpers import quick_sensitivity
from .test_uncertainty import NEW, X, Y, noisy_line
from .zoo import CATBOOST_QUIETLY, torch_net

VALIDATION = noisy_line(300, seed=2)
IDS = np.arange(len(X))
NUMBERED, GROUPS = np.column_stack([IDS, X]), IDS // 4


def refitted(model, rows=X, y=Y, n_refits=4, **fit_params):
    is_classifier = hasattr(model, "predict_proba") and y.dtype.kind != "f"
    kind = UncertaintyClassifier if is_classifier else UncertaintyRegressor
    return kind(model, n_refits=n_refits, random_state=0).fit(rows, y, **fit_params)


class Spy(RegressorMixin, BaseEstimator):
    """Notes the numbers of the rows that each copy gets, and its parameters."""

    calls = None

    def __init__(self, shift=0):
        self.shift = shift

    def fit(self, X, y, sample_weight=None, note=None):
        Spy.calls.append((X[:, 0].astype(int), sample_weight, note))
        self.mean_ = y.mean()
        return self

    def predict(self, X):
        return X[:, 1] + self.mean_ + self.shift


@pytest.fixture(params=[False, True], ids=["plain", "routed"])
def routed(request):
    Spy.calls = []
    with sklearn.config_context(enable_metadata_routing=request.param):
        yield request.param


def spy_and_params(routed, prefix=""):
    params = {"sample_weight": IDS + 0.5, "note": ["a", "b"]}
    if not routed:
        return Spy(), {prefix + name: value for name, value in params.items()}
    spy = Spy().set_fit_request(sample_weight="weight", note=True)
    params["weight"] = params.pop("sample_weight")
    return spy, params


def check_calls(n_calls):
    assert len(Spy.calls) == n_calls
    for ids, weights, note in Spy.calls:
        assert_array_equal(weights, ids + 0.5)
        assert note == ["a", "b"]
        times_drawn = np.bincount(ids, minlength=len(X)).reshape(-1, 4)
        assert not np.ptp(times_drawn, axis=1).any()


def unscaled():
    return StandardScaler(with_mean=False, with_std=False)


def test_parameters_and_whole_groups_reach_every_copy(routed):
    spy, params = spy_and_params(routed)
    refitted(spy, NUMBERED, groups=GROUPS, **params)
    check_calls(1 + 20 + 4)
    assert len(set(Spy.calls[-1][0])) < 0.75 * len(X)


@pytest.mark.parametrize("is_search_outside", [False, True])
def test_they_pass_through_a_pipeline_and_a_search(routed, is_search_outside):
    spy, params = spy_and_params(
        routed, "spy__" if is_search_outside else "gridsearchcv__"
    )
    folds = {"cv": GroupKFold(2), "scoring": lambda model, X, y, sample_weight=None: -1}
    if is_search_outside:
        model = make_pipeline(unscaled(), spy)
        model = GridSearchCV(model, {"spy__shift": [0, 1]}, **folds)
    else:
        search = GridSearchCV(spy, {"shift": [0, 1]}, **folds)
        model = make_pipeline(unscaled(), search)
    refitted(model, NUMBERED, groups=GROUPS, **params)
    check_calls(2 * 2 + 1 + 20 + 4)


def test_a_wrapper_within_a_pipeline_gets_them(routed):
    spy, params = spy_and_params(routed, "uncertaintyregressor__")
    params["groups" if routed else "uncertaintyregressor__groups"] = GROUPS
    make_pipeline(unscaled(), UncertaintyRegressor(spy)).fit(NUMBERED, Y, **params)
    check_calls(1 + 20)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*few rows will be explained")
def test_an_explainer_hands_them_on(routed):
    spy, params = spy_and_params(routed)
    model = UncertaintyRegressor(spy, cv=GroupKFold(3))
    quick_sensitivity(model).fit(NUMBERED, Y, groups=GROUPS, **params)
    check_calls(1 + 3)


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        (1, None, "n_splits=2 or more"),
        ("five", None, "cv"),
        (5, GROUPS[1:], "400 rows, but groups has 399"),
        (5, np.where(IDS, GROUPS, np.nan), "missing in 1 rows"),
        (5, 0 * IDS, "one value"),
        (GroupKFold(), None, "groups"),
    ],
)
def test_senseless_folds_are_refused(cv, groups, message):
    with pytest.raises(ValueError, match=message):
        UncertaintyRegressor(Ridge(), cv=cv).fit(X, Y, groups=groups)


def test_every_resample_of_groups_has_a_rare_class():
    y = np.where(IDS == 0, 2, Y > 0)
    copies = refitted(DecisionTreeClassifier(), y=y, n_refits=20, groups=GROUPS).refits_
    assert {len(model.classes_) for model in copies} == {3}


def lightgbm_with(**params):
    return lightgbm.LGBMRegressor(n_estimators=500, n_jobs=1, verbose=-1, **params)


def xgboost_with(**params):
    return xgboost.XGBRegressor(n_estimators=500, n_jobs=1, **params)


LIGHTGBM_SET = {"eval_X": VALIDATION[0], "eval_y": VALIDATION[1]}
EVAL_SET = {"eval_set": [VALIDATION], "verbose": False}
#: A model, what its fit takes, and how to count its rounds.
STOPPING = {
    "LightGBM": (
        lightgbm_with(early_stopping_round=5),
        LIGHTGBM_SET,
        lambda model: model.booster_.num_trees(),
    ),
    "LightGBM, by a callback": (
        lightgbm_with(),
        LIGHTGBM_SET | {"callbacks": [lightgbm.early_stopping(5, verbose=False)]},
        lambda model: model.booster_.num_trees(),
    ),
    "XGBoost": (
        xgboost_with(early_stopping_rounds=5),
        EVAL_SET,
        lambda model: getattr(model, "best_iteration", model.n_estimators - 1) + 1,
    ),
    "XGBoost, by a callback": (
        xgboost_with(callbacks=[xgboost.callback.EarlyStopping(rounds=5)]),
        EVAL_SET,
        lambda model: getattr(model, "best_iteration", model.n_estimators - 1) + 1,
    ),
    "CatBoost": (
        CatBoostRegressor(**CATBOOST_QUIETLY | {"iterations": 500, "eta": 0.2}),
        EVAL_SET | {"early_stopping_rounds": 5},
        lambda model: model.tree_count_,
    ),
    "histograms": (
        ensemble.HistGradientBoostingRegressor(
            max_iter=500, early_stopping=True, random_state=0
        ),
        {},
        lambda model: model.n_iter_,
    ),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*trained on them")
@pytest.mark.parametrize("name", STOPPING)
def test_copies_stop_early_with_or_without_the_validation_set(name):
    model, params, n_rounds = STOPPING[name]
    each = refitted(model, n_refits=8, **params)
    capped = refitted(FrozenEstimator(each.estimator_), n_refits=8)
    own = n_rounds(each.estimator_)
    assert (
        own / 2 < np.median([n_rounds(copy) for copy in each.refits_]) < 2 * own < 200
    )
    assert max(map(n_rounds, capped.refits_)) == own
    spreads = [m.predict_uncertainty(NEW).epistemic.mean() for m in (capped, each)]
    assert spreads[0] == pytest.approx(spreads[1], rel=0.3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*trained on them")
def test_catboost_remembers_the_categories_that_its_fit_was_told_of():
    rows = pd.DataFrame({"a": X[:, 0], "side": np.where(X[:, 1] > 0, "up", "down")})
    model = CatBoostRegressor(**CATBOOST_QUIETLY)
    given = refitted(model, rows, cat_features=["side"])
    frozen = refitted(FrozenEstimator(given.estimator_), rows)
    for copy in [*given.refits_, *frozen.refits_]:
        assert copy.get_cat_feature_indices() == [1]


def test_forgotten_weights_are_warned_of():
    weights = np.where(Y > 0.5, 20, 1)
    frozen = FrozenEstimator(LogisticRegression().fit(X, Y > 0.5, weights))
    with pytest.warns(UserWarning, match="predict otherwise.*sample_weight"):
        refitted(frozen, y=Y > 0.5)
    copies = refitted(frozen, y=Y > 0.5, n_refits=20, sample_weight=weights).refits_
    mean = np.mean([copy.predict_proba(NEW) for copy in copies], axis=0)
    assert_allclose(mean, frozen.predict_proba(NEW), atol=0.03)


def test_a_copy_that_fails_says_what_to_pass():
    class Needy(LogisticRegression):
        def fit(self, X, y, key):
            return super().fit(X, y)

    with pytest.raises(TypeError, match="Pass fit all that the model's own fit needs"):
        refitted(FrozenEstimator(Needy().fit(X, Y > 0, key=1)), y=Y > 0)


def test_frozen_members_are_trained_again():
    members = [
        ("a", FrozenEstimator(DecisionTreeRegressor().fit(X, Y))),
        ("b", Ridge()),
    ]
    model = refitted(ensemble.VotingRegressor(members, weights=[9, 1]))
    rows, y = noisy_line(2000, seed=3)
    low, high = model.predict_interval(rows).T
    assert np.mean((low < y) & (y < high)) == pytest.approx(0.9, abs=0.04)
    assert model.predict_uncertainty(NEW).epistemic.mean() > 0.2


def test_a_frozen_model_within_a_calibrator_is_trained_again():
    tree = FrozenEstimator(DecisionTreeClassifier(max_depth=4).fit(X, Y > 0))
    model = refitted(CalibratedClassifierCV(tree), y=Y > 0)
    assert model.predict_uncertainty(NEW).epistemic.mean() > 0.005
    folds = model.refits_[0].cv.test_fold
    assert len(set(folds)) == 5


@pytest.mark.slow
def test_a_prefit_stack_is_used_as_it_is_and_copied_whole():
    members = [
        ("a", Ridge().fit(*VALIDATION)),
        ("b", DecisionTreeRegressor().fit(*VALIDATION)),
    ]
    stack = ensemble.StackingRegressor(members, cv="prefit")
    model = refitted(stack)
    assert_array_equal(model.predict(NEW), stack.fit(X, Y).predict(NEW))
    for copy in model.refits_:
        # A tree that had met a row's twin would get all the weight.
        assert copy.final_estimator_.coef_[1] < 0.4
        assert not np.allclose(copy.estimators_[0].coef_, members[0][1].coef_)


def test_a_part_that_cannot_be_trained_again_is_named():
    oracle = SimpleNamespace(predict=lambda X: X[:, 0], fit=None, fitted_=True)
    oracle.__sklearn_tags__ = LinearRegression().__sklearn_tags__
    model = make_pipeline(StandardScaler().fit(X), FrozenEstimator(oracle))
    with pytest.raises(ValueError, match="SimpleNamespace cannot be trained again"):
        refitted(model, *VALIDATION)


def test_a_module_instance_starts_afresh_in_each_copy():
    rows, y = X.astype("f")[:, [0, 1, 1]], (Y > 0).astype(int)
    net = torch_net().fit(rows, y)
    trained = net.module_[0].weight.clone()
    copies = refitted(FrozenEstimator(net), rows, y).refits_
    weights = [trained, *(copy.module_[0].weight for copy in copies)]
    assert len({weight.sum().item() for weight in weights}) == 5
    # Copies that started from its weights would be as good as it without training.
    with pytest.raises(ValueError, match="far worse"):
        refitted(FrozenEstimator(net.set_params(max_epochs=0)), rows, y)
    assert torch.equal(net.module_[0].weight, trained)


def test_weights_that_cannot_be_drawn_again_are_refused():
    with pytest.raises(ValueError, match="Give skorch the module's class"):
        refitted(NeuralNetRegressor(Line(), verbose=0), X.astype("f"), Y.astype("f"))


class Line(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.slopes = torch.nn.Parameter(torch.ones(2))

    def forward(self, X):
        return X @ self.slopes
