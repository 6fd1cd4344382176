"""Intervals hold what they claim, or are the model's own."""

from types import SimpleNamespace

import numpy as np
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from mapie import regression as mapie
from ngboost import NGBRegressor, distns
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import ensemble, linear_model
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

from skclue import UncertaintyRegressor, plot, write_report
from skclue._models._conformal import (
    calibrated,
    conformity_scores,
    interval_at,
    natural_limits,
)
from skclue._wording import format_range

from ..helpers import quick_explainer, quick_imputer
from .zoo import CATBOOST_QUIETLY


def prices(n_rows, seed=0):
    """Skewed noise, which grows with the first column."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 1, (n_rows, 4))
    return X, 5 + 3 * X[:, 1] + rng.exponential(0.3 + 2 * X[:, 0])


X, Y = prices(1500)
NEW, NEW_Y = prices(4000, seed=1)
XGBOOST = XGBRegressor(n_estimators=60, n_jobs=1)
MODELS = {
    "LightGBM": LGBMRegressor(n_jobs=1, verbose=-1),
    "XGBoost": XGBOOST,
    "CatBoost": CatBoostRegressor(**CATBOOST_QUIETLY),
    "CatBoost with a variance": CatBoostRegressor(
        **CATBOOST_QUIETLY, loss_function="RMSEWithUncertainty"
    ),
    "forest": ensemble.RandomForestRegressor(40, random_state=0),
    "one tree, repeated": ensemble.RandomForestRegressor(
        5, bootstrap=False, random_state=0
    ),
    "extra trees": ensemble.ExtraTreesRegressor(20, random_state=0),
    "tree": DecisionTreeRegressor(random_state=0),
    "AdaBoost": ensemble.AdaBoostRegressor(n_estimators=10, random_state=0),
    "ridge": linear_model.Ridge(),
    "neighbours": KNeighborsRegressor(3),
    "kernel machine": SVR(),
    "dummy": DummyRegressor(),
    "logarithm": TransformedTargetRegressor(XGBOOST, func=np.log, inverse_func=np.exp),
}
OVERFITTED = ["LightGBM", "XGBoost", "forest", "extra trees", "neighbours", "logarithm"]


def wrapped(model, rows=X, y=Y, groups=None, **params):
    return UncertaintyRegressor(model, random_state=0, **params).fit(
        rows, y, groups=groups
    )


def cover(model, level=0.9, rows=NEW, y=NEW_Y):
    low, high = model.predict_interval(rows, level).T
    return np.mean((low <= y) & (y <= high))


def fitted(name):
    return wrapped(MODELS[name], X[:1500], Y[:1500]).estimator_


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_intervals_cover_new_targets(name):
    model = wrapped(MODELS[name])
    for level in (0.5, 0.8, 0.9, 0.98):
        # Three standard errors, of the calibration rows and the new ones.
        chance = 3 * np.sqrt(level * (1 - level) * (1 / len(X) + 1 / len(NEW)))
        assert cover(model, level) == pytest.approx(level, abs=chance)
    errors = (model.predict(NEW) - NEW_Y) / model.predict_uncertainty(NEW).total
    assert errors.std() == pytest.approx(1, abs=0.2)


@pytest.mark.slow
def test_intervals_follow_the_size_and_the_skew_of_the_noise():
    rows = np.array([[0.1, 0.5, 0.5, 0.5], [0.9, 0.5, 0.5, 0.5]])
    model = wrapped(linear_model.Ridge(), *prices(8000))
    expected = stats.expon(6.5, 0.3 + 2 * rows[:, :1]).ppf([0.05, 0.95])
    assert_allclose(model.predict_interval(rows), expected, rtol=0.1)
    assert_array_equal(
        model.predict_interval(rows[1:]), model.predict_interval(rows)[1:]
    )


def test_even_noise_gives_an_even_uncertainty():
    y = np.random.default_rng(0).normal(X[:, 0], 2)
    total = wrapped(linear_model.Ridge(), y=y).predict_uncertainty(NEW).total
    assert_allclose(total, 2, rtol=0.08)


@pytest.mark.parametrize(("scale", "shift"), [(1e9, 0), (1e-9, 0), (1, 1e9)])
def test_intervals_scale_with_the_target(scale, shift):
    model = wrapped(linear_model.Ridge(), y=Y * scale + shift)
    assert cover(model, y=NEW_Y * scale + shift) == pytest.approx(0.9, abs=0.025)


def test_a_score_is_the_first_position_that_holds_the_target():
    nested = np.tile([[0.0, 0], [-1, 2], [-1, 2], [-3, 6]], (6, 1, 1))
    y = np.array([0, 1, -1, -2, 5, 7])
    scores = conformity_scores(nested, y)
    assert_allclose(scores, [0, 0.5, 1, 2.5, 2.75, 3])
    assert_allclose(
        interval_at(nested, scores)[[1, 3, 5]], [[-0.5, 1], [-2, 4], [-3, 6]]
    )


def test_calibration_takes_the_conformal_rank_among_rows_of_like_size():
    assert calibrated(np.arange(19.0), np.ones(19), np.ones(1), 0.9) == 17
    scores = np.repeat([1.0, 3], 700)
    assert calibrated(scores, np.arange(1400), np.array([5, 1300]), 0.9).tolist() == [
        1,
        3,
    ]


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (Y, (0, np.inf)),
        (Y - 7, (-np.inf, np.inf)),
        (Y / Y.max(), (0, 1)),
        (Y.clip(6, 9), (6, 9)),
        ((Y - 7).clip(max=0), (-np.inf, 0)),
    ],
)
def test_intervals_stay_within_the_natural_limits(y, expected):
    assert natural_limits(y) == expected
    ends = wrapped(linear_model.Ridge(), y=y).predict_interval(3 * NEW - 1, 0.99)
    assert expected[0] <= ends.min() < ends.max() <= expected[1]


def test_a_pile_of_zeros_adds_only_two_points_to_the_cover():
    model = wrapped(MODELS["LightGBM"], y=(Y - 6.8).clip(min=0))
    for level in (0.5, 0.9):
        found = cover(model, level, y=(NEW_Y - 6.8).clip(min=0))
        assert found == pytest.approx(level + 0.02, abs=0.03)


@pytest.mark.parametrize(("n_rows", "n_folds"), [(100, 20), (800, 10), (2000, 5)])
def test_a_small_table_gets_more_folds(n_rows, n_folds, monkeypatch):
    sizes, fit = [], linear_model.Ridge.fit

    def record(self, X, y):
        sizes.append(len(X))
        return fit(self, X, y)

    monkeypatch.setattr(linear_model.Ridge, "fit", record)
    rows = np.random.default_rng(0).normal(size=(n_rows, 3))
    wrapped(linear_model.Ridge(), rows[:, :2], rows.sum(axis=1))
    assert sizes == [n_rows] + [n_rows - n_rows // n_folds] * n_folds


def test_too_few_rows_for_a_level_are_refused():
    model = wrapped(linear_model.Ridge(), X[:20], Y[:20])
    assert cover(model, 0.95) > 0.85
    with pytest.raises(ValueError, match=r"20 errors are too few.*takes 99 rows"):
        model.predict_interval(NEW, 0.99)
    with pytest.raises(ValueError, match="confidence_level must be"):
        model.predict_interval(NEW, 90)


def patients(n_patients, seed):
    """Eight visits each, with columns that give the patient away."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(n_patients), 8)
    rows = rng.normal(size=(n_patients, 4))[groups]
    y = (
        rows[:, 0]
        + rng.normal(size=n_patients)[groups]
        + rng.normal(0, 0.2, len(groups))
    )
    return rows + rng.normal(0, 0.01, rows.shape), y, groups


@pytest.mark.slow
@pytest.mark.parametrize("name", ["XGBoost", "forest"])
def test_groups_give_the_cover_of_new_groups(name):
    (rows, y, groups), new = patients(250, 0), patients(1000, 1)[:2]
    assert cover(wrapped(MODELS[name], rows, y), 0.9, *new) < 0.6
    model = wrapped(MODELS[name], rows, y, [f"patient {k}" for k in groups])
    assert cover(model, 0.9, *new) == pytest.approx(0.9, abs=0.04)


def test_a_frozen_models_held_out_rows_may_come_in_groups():
    frozen = FrozenEstimator(linear_model.Ridge().fit(*patients(50, 2)[:2]))
    model = wrapped(frozen, *patients(250, 0))
    assert cover(model, 0.9, *patients(1000, 1)[:2]) == pytest.approx(0.9, abs=0.04)


@pytest.mark.slow
def test_a_time_ordered_splitter_gives_the_cover_of_the_future():
    rng, time = np.random.default_rng(0), np.arange(2400)
    rows = np.column_stack([time, rng.normal(size=2400)])
    y = rows[:, 1] + np.sin(time / 30) + rng.normal(0, 0.2, 2400)
    past, future = (rows[:2000], y[:2000]), (rows[2000:], y[2000:])
    assert cover(wrapped(XGBOOST, *past), 0.9, *future) < 0.6
    assert cover(wrapped(XGBOOST, *past, cv=TimeSeriesSplit(20)), 0.9, *future) > 0.75


@pytest.mark.slow
@pytest.mark.parametrize(
    "cv",
    [
        3,
        ShuffleSplit(4, test_size=0.3, random_state=0),
        [(range(700), range(700, 1500))],
    ],
    ids=["number", "overlapping", "one split"],
)
def test_any_splitter_will_do(cv):
    assert cover(wrapped(XGBOOST, cv=cv)) == pytest.approx(0.9, abs=0.035)


@pytest.mark.slow
@pytest.mark.parametrize("name", OVERFITTED)
def test_training_rows_are_noticed_and_new_ones_pass(name):
    frozen = FrozenEstimator(fitted(name))
    with pytest.warns(UserWarning, match="trained on them.*cross-validated copies"):
        model = wrapped(frozen, X[::-1], Y[::-1])
    assert cover(model) == pytest.approx(0.9, abs=0.03)
    assert cover(wrapped(frozen, *prices(1000, 2))) == pytest.approx(0.9, abs=0.03)


def test_training_rows_do_no_harm_to_a_model_that_does_not_overfit():
    assert cover(wrapped(FrozenEstimator(fitted("ridge")))) == pytest.approx(
        0.9, abs=0.03
    )


@pytest.mark.slow
def test_a_model_that_cannot_be_copied_asks_for_new_rows():
    booster = fitted("XGBoost").get_booster()
    with pytest.raises(ValueError, match=r"trained on them\. Pass fit new rows"):
        wrapped(booster)
    assert cover(UncertaintyRegressor(booster).fit(X, Y, held_out=True)) < 0.7


@pytest.mark.slow
@pytest.mark.parametrize("name", ["extra trees", "one tree, repeated", "dummy"])
def test_a_model_that_understates_its_errors_asks_for_targets(name):
    with pytest.raises(ValueError, match=r"understates.*fit\(X, y\)"):
        wrapped(FrozenEstimator(fitted(name)), y=None)


def test_identical_trees_know_no_epistemic_part():
    found = wrapped(MODELS["one tree, repeated"]).predict_uncertainty(NEW)
    assert np.isnan(found.epistemic).all()


def conformalised(name, level=0.9):
    ridge, rows, y = linear_model.Ridge(), X[:300], Y[:300]
    quantile = ensemble.GradientBoostingRegressor(loss="quantile", n_estimators=20)
    if name == "split":
        model = mapie.SplitConformalRegressor(ridge.fit(X[300:], Y[300:]), level)
        return model.conformalize(rows, y)
    if name == "quantile":
        model = mapie.ConformalizedQuantileRegressor(quantile, level)
        return model.fit(X[300:], Y[300:]).conformalize(rows, y)
    return {
        "cross": mapie.CrossConformalRegressor(ridge, level),
        "jackknife": mapie.JackknifeAfterBootstrapRegressor(
            ridge, level, random_state=0
        ),
        "cross quantile": mapie.CrossConformalizedQuantileRegressor(quantile, level),
    }[name].fit_conformalize(rows, y)


@pytest.mark.slow
@pytest.mark.parametrize("freeze", [lambda model: model, FrozenEstimator])
@pytest.mark.parametrize(
    "name", ["split", "cross", "jackknife", "quantile", "cross quantile"]
)
def test_mapies_interval_is_kept(name, freeze):
    own, rows = conformalised(name), NEW[:50]
    model, (predicted, ends) = wrapped(freeze(own), y=None), own.predict_interval(rows)
    assert_array_equal(model.predict_interval(rows), ends[..., 0])
    assert_allclose(model.predict(rows), predicted)
    width = ends[:, 1, 0] - ends[:, 0, 0]
    assert_allclose(model.predict_uncertainty(rows).total, width / (2 * 1.6448536))


def test_mapie_answers_only_at_its_levels():
    own = conformalised("split", [0.95, 0.6])
    model = wrapped(UncertaintyRegressor(own), y=None)
    assert_array_equal(
        model.predict_interval(X, 0.6), own.predict_interval(X)[1][..., 1]
    )
    with pytest.raises(ValueError, match=r"only for confidence_level=0\.95 or 0\.6"):
        model.predict_interval(X)


def test_mapies_time_series_regressor_answers_at_any_level():
    model = wrapped(mapie.TimeSeriesRegressor(linear_model.Ridge(), cv=3))
    own = model.estimator_.predict(X[:9], confidence_level=0.7)[1][..., 0]
    assert_array_equal(model.predict_interval(X[:9], 0.7), own)


@pytest.mark.parametrize(
    "name", ["Normal", "LogNormal", "Exponential", "Poisson", "Laplace"]
)
def test_ngboosts_interval_is_kept(name):
    model = NGBRegressor(getattr(distns, name), n_estimators=10, verbose=False)
    model = wrapped(model, X[:300], Y[:300].round())
    own = model.estimator_.pred_dist(NEW)
    assert_allclose(model.predict_interval(NEW, 0.8).T, [own.ppf(0.1), own.ppf(0.9)])
    assert_allclose(model.predict_uncertainty(NEW).total, own.std())


def test_a_normal_interval_is_carried_back_through_a_transformed_target():
    process = GaussianProcessRegressor(RBF() + WhiteKernel(0.01), optimizer=None)
    model = TransformedTargetRegressor(process, func=np.log, inverse_func=np.exp)
    model = wrapped(model, X[:200], Y[:200])
    mean, std = model.estimator_.regressor_.predict(NEW, return_std=True)
    expected = stats.lognorm(std, scale=np.exp(mean)).interval(0.8)
    assert_allclose(model.predict_interval(NEW, 0.8).T, expected, rtol=1e-6)


@pytest.mark.parametrize(
    "methods",
    [
        {"predict_interval": lambda X: X[:, :1] + [0.05, 0.95]},
        {"predict_interval": lambda X, coverage: X[:, :1] + [0.05, coverage + 0.05]},
        {"predict_interval": lambda X, alpha: (X[:, 0] + alpha / 2, X[:, 0] + 0.95)},
        {"predict_quantiles": lambda X, quantiles: X[:, :1] + quantiles},
    ],
)
def test_any_models_own_interval_is_kept(methods):
    model = wrapped(SimpleNamespace(predict=lambda X: X[:, 0], **methods), y=None)
    assert_allclose(model.predict_interval(X), X[:, :1] + [0.05, 0.95])
    assert_allclose(model.predict_uncertainty(X).total, 0.45 / 1.6448536)


@pytest.mark.slow
@pytest.mark.parametrize("level", [0.9, 0.8])
def test_cards_plots_and_the_report_show_the_same_interval(level, tmp_path):
    model = conformalised("quantile", level) if level == 0.8 else linear_model.Ridge()
    model = UncertaintyRegressor(model, random_state=0)
    explainer = quick_explainer(model, quick_imputer(n_steps=100)).fit(X[:600], Y[:600])
    e, model = explainer.explain(NEW[:200], top=10), explainer.estimator_
    old, new = (
        format_range(*model.predict_interval(rows, level)[0])
        for rows in (e.original, e.counterfactuals)
    )
    assert f"{level:.0%} likely to be {old}." in str(e[0])
    assert f"it would be {new}," in str(e[0])
    write_report(
        tmp_path / "r.html", e, explainer=explainer, X=NEW[:200], y=NEW_Y[:200]
    )
    page = " ".join((tmp_path / "r.html").read_text().split())
    share = cover(model, level, NEW[:200], NEW_Y[:200])
    assert f"{level:.0%} of the time. Those ranges held it {share:.0%}" in page
    axes = plot.plot_calibration(explainer, NEW[:200], NEW_Y[:200])
    assert dict(axes.lines[-1].get_xydata())[level] == share
