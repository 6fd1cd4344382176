"""Intervals meet their level for weighted rows, or say what they lack."""

import pickle

import numpy as np
import pytest
import sklearn
import skops.io
from ngboost import NGBRegressor
from ngboost.distns.normal import NormalFixedVar
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline

from skclue import UncertaintyRegressor, write_report
from skclue._models._conformal import calibrated, conformal_quantile

from ..helpers import quick_explainer, quick_imputer
from .tables import amounts, cover, signal

X, Y = amounts(2000)
NEW = amounts(4000, seed=1)


def test_the_weighted_quantile_is_that_of_repeated_scores():
    scores, weights = np.arange(1000.0), np.where(np.arange(1000) < 500, 1.0, 3)
    # 500 + 3 * 435 is the first to reach 0.9 * 2000 * (1 + 1 / 800).
    assert conformal_quantile(scores, weights, 0.9) == 934


def test_bins_are_merged_until_each_reaches_the_level():
    scores = np.arange(1400.0)
    assert calibrated(scores, scores, np.zeros(1), 0.99) == 693
    assert calibrated(scores, scores, np.zeros(1), 0.999) == 1399


def heavy_rows_are_noisy(n_rows, seed):
    rows, y = amounts(n_rows, seed)
    is_heavy = np.random.default_rng(seed + 7).random(n_rows) < 0.2
    return rows, y + 3 * is_heavy * (y - signal(rows)), np.where(is_heavy, 20.0, 1)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["plain", "pipeline", "frozen", "alias"])
def test_the_cover_is_weighted(way):
    model, name = Ridge(), "sample_weight"
    rows, y, weights = heavy_rows_are_noisy(3000, 0)
    with sklearn.config_context(enable_metadata_routing=way == "alias"):
        if way == "pipeline":
            model, name = make_pipeline(model), "ridge__sample_weight"
        elif way == "frozen":
            model = FrozenEstimator(model.fit(*amounts(500, 2)))
        elif way == "alias":
            model.set_fit_request(sample_weight=(name := "exposure"))
        model = UncertaintyRegressor(model, random_state=0).fit(
            rows, y, **{name: weights}
        )
    assert cover(model, *heavy_rows_are_noisy(8000, 1)) == pytest.approx(0.9, abs=0.03)


def test_rows_of_no_weight_are_left_out():
    is_junk = np.arange(2000) % 2 == 1
    model = UncertaintyRegressor(Ridge(), random_state=0)
    model.fit(X, np.where(is_junk, 3 * Y, Y), sample_weight=1.0 - is_junk)
    assert cover(model, *NEW) == pytest.approx(0.9, abs=0.03)


def test_a_spread_that_is_a_constant_is_learnt_from_errors():
    model = NGBRegressor(
        NormalFixedVar, n_estimators=20, learning_rate=0.2, verbose=False
    )
    model = UncertaintyRegressor(model, cv=3, random_state=0).fit(X[:900], 10 * Y[:900])
    assert cover(model, NEW[0], 10 * NEW[1]) == pytest.approx(0.9, abs=0.03)
    assert model.predict_uncertainty(NEW[0]).total.mean() == pytest.approx(11, abs=1.5)
    with pytest.raises(ValueError, match="does not say how unsure it is of each row"):
        UncertaintyRegressor(FrozenEstimator(model.estimator_)).fit(X)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        MLPRegressor(hidden_layer_sizes=8, max_iter=1, random_state=0),
        SGDRegressor(max_iter=1, learning_rate="constant", eta0=1e-4, random_state=0),
    ],
)
def test_copies_that_are_far_worse_than_the_model_are_refused(model):
    for _ in range(60):
        model.partial_fit(X, Y)
    with pytest.raises(
        ValueError, match=r"n_refits=2, but a copy.*far worse.*partial_fit"
    ):
        UncertaintyRegressor(FrozenEstimator(model), n_refits=2).fit(*NEW)


@pytest.mark.filterwarnings("ignore:.*few rows will be explained")
def test_with_few_rows_cards_and_reports_show_a_level_that_is_met(tmp_path):
    explainer = quick_explainer(Ridge(), quick_imputer(n_steps=30)).fit(X[:8], Y[:8])
    e = explainer.explain(NEW[0][:30])
    assert "80% likely" in " ".join(str(e).split())
    write_report(tmp_path / "report.html", e, X=NEW[0][:30], y=NEW[1][:30])
    assert "true value 80% of the time" in (tmp_path / "report.html").read_text("utf-8")


def test_the_errors_model_neither_uses_nor_keeps_a_dropped_column():
    model = make_pipeline(make_column_transformer(("passthrough", list(X))), Ridge())
    owner = np.where(abs(Y - signal(X)) > 1, "ann@example.org", "bob@example.org")
    model = UncertaintyRegressor(model).fit(X.assign(owner=owner), Y)
    assert b"example.org" not in pickle.dumps(model)
    assert_array_equal(
        *(model.predict_interval(X.assign(owner=name)) for name in {*owner})
    )


def test_an_explainer_of_a_regressor_follows_the_manuals_recipe_for_skops():
    explainer = quick_explainer(Ridge(), quick_imputer(n_steps=30), random_state=0)
    data = skops.io.dumps(explainer.fit(X[:300], Y[:300] * (2 + X["a"][:300])))
    names = skops.io.get_untrusted_types(data=data)
    assert all(name.startswith("skclue.") for name in names)
    loaded = skops.io.loads(data, trusted=names)
    assert_array_equal(*(e.predict_uncertainty(X).total for e in (loaded, explainer)))
