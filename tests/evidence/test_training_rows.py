"""A model's training rows cannot judge it, and new rows can."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from skclue import (
    UncertaintyClassifier,
    UncertaintyRegressor,
    inspection,
    plot,
    write_report,
)

from ..helpers import quick_classifier, quick_explainer, quick_imputer
from .tables import QUIET, amounts, classes

X, Y = classes(1500)
NEW = classes(600, seed=1)
MODELS = {
    "LightGBM": LGBMClassifier(**QUIET),
    "XGBoost": XGBClassifier(n_jobs=1),
    "forest": ensemble.RandomForestClassifier(30, random_state=0),
    "extra trees": ensemble.ExtraTreesClassifier(10, random_state=0),
    "neighbours": make_pipeline(StandardScaler(), KNeighborsClassifier(15)),
    "LightGBM for numbers": LGBMRegressor(**QUIET),
    "forest for numbers": ensemble.RandomForestRegressor(20, random_state=0),
}


@cache
def explainer():
    frozen = FrozenEstimator(LGBMClassifier(**QUIET).fit(X, Y))
    return quick_explainer(frozen, quick_imputer(n_steps=30)).fit(X)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_training_rows_are_refused_and_new_ones_pass(name):
    draw = classes if is_classifier(MODELS[name]) else amounts
    model = MODELS[name].fit(*(own := draw(1500)))
    if draw is amounts:
        model = UncertaintyRegressor(FrozenEstimator(model)).fit(*draw(300, 2))
    for n_rows in (1500, 500):
        with pytest.raises(ValueError, match=r"trained on them.*held_out=True"):
            inspection.review_curve(model, *(part[:n_rows] for part in own))
    assert len(inspection.review_curve(model, *draw(600, 1))) > 1


@pytest.mark.parametrize("limit", [{"min_samples_leaf": 5}, {"max_depth": 8}])
def test_a_pruned_trees_training_rows_are_refused(limit):
    tree = DecisionTreeClassifier(random_state=0, **limit).fit(X, Y)
    with pytest.raises(ValueError, match="seems to have been trained on them"):
        inspection.review_threshold(tree, X, Y, max_error=0.05)
    assert len(inspection.review_curve(tree, *NEW)) > 1


@pytest.mark.parametrize("rate", [0.01, 0.02, 0.1])
def test_a_timid_model_with_far_more_rows_is_not_accused(rate):
    model = LGBMClassifier(learning_rate=rate, **QUIET).fit(*classes(12_000, seed=2))
    assert len(inspection.review_curve(model, *NEW)) > 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["LightGBM", "forest", "neighbours"])
def test_a_model_of_clean_classes_is_not_accused(name):
    rows, y = load_digits(return_X_y=True)
    model = clone(MODELS[name]).fit(rows[::2], y[::2])
    assert inspection.review_curve(model, rows[1::2], y[1::2])["error"][0] < 0.1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*few rows will be explained")
@pytest.mark.parametrize(
    "call",
    [
        lambda path, **k: inspection.review_threshold(
            explainer(), X, Y, max_error=0.05, **k
        ),
        lambda path, **k: inspection.find_segments(explainer(), X, Y, **k),
        lambda path, **k: inspection.review_curve(explainer(), X, Y, **k),
        lambda path, **k: plot.plot_calibration(explainer(), X, Y, **k),
        lambda path, **k: write_report(path, explainer().explain(X[:9]), X=X, y=Y, **k),
    ],
    ids=["threshold", "segments", "curve", "calibration", "report"],
)
def test_every_judge_refuses_them_unless_they_are_vouched_for(call, tmp_path):
    path = tmp_path / "report.html"
    with pytest.raises(ValueError, match="seems to have been trained on them"):
        call(path)
    assert not path.exists()
    with pytest.raises(ValueError, match="held_out must be 'auto' or True"):
        call(path, held_out=False)
    assert call(path, held_out=True) is not None or path.exists()


@pytest.mark.parametrize(
    "model",
    [
        UncertaintyClassifier(LogisticRegression()),
        quick_classifier(),
        make_pipeline(StandardScaler(), quick_classifier()),
        quick_explainer(LogisticRegression(), quick_imputer(n_steps=30)),
        quick_explainer(
            UncertaintyClassifier(LogisticRegression()), quick_imputer(n_steps=30)
        ),
    ],
    ids=["wrapper", "network", "pipeline", "explainer", "explained wrapper"],
)
def test_what_skclue_trained_knows_its_rows(model):
    model = pickle.loads(pickle.dumps(model.fit(X[:400], Y[:400])))
    for rows in (np.arange(400), np.arange(20)[::-1]):
        with pytest.raises(ValueError, match="was trained on these rows"):
            inspection.review_curve(model, X.iloc[rows], Y[rows], held_out=True)
    with pytest.raises(ValueError, match="trained on 20% of these rows"):
        inspection.review_curve(model, X[300:800], Y[300:800])
    assert len(inspection.review_curve(model, *NEW)) > 1


@pytest.mark.parametrize(
    "convert", [lambda X: X.astype("f4"), lambda X: pl.DataFrame(X.to_dict("list"))]
)
def test_they_are_known_in_another_container_and_without_their_cells(convert):
    model = UncertaintyClassifier(LogisticRegression()).fit(X, Y)
    assert X.iloc[0, 0].tobytes() not in pickle.dumps(model)
    with pytest.raises(ValueError, match="was trained on these rows"):
        inspection.review_curve(model, convert(X), Y.tolist())


def test_new_rows_of_a_coarse_table_pass_though_all_were_seen():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(3, size=(4000, 3)))
    y = rng.random(4000) < 0.1 + 0.4 * rows[0]
    model = UncertaintyClassifier(LogisticRegression()).fit(rows[:3000], y[:3000])
    assert inspection.review_threshold(model, rows[3000:], y[3000:], max_error=0.35) > 0
    with pytest.raises(ValueError, match="was trained on these rows"):
        inspection.review_curve(model, rows[:3000], y[:3000])


def test_rows_that_only_an_explainer_has_seen_are_new_to_a_frozen_classifier():
    frozen = FrozenEstimator(LogisticRegression().fit(X, Y))
    model = UncertaintyClassifier(frozen, n_refits=2).fit(*NEW)
    assert len(inspection.review_curve(model, *NEW)) > 1


def test_a_frozen_part_has_training_rows_of_its_own():
    frozen = FrozenEstimator(LGBMClassifier(**QUIET).fit(X, Y))
    model = UncertaintyClassifier(CalibratedClassifierCV(frozen)).fit(*NEW)
    with pytest.raises(ValueError, match="seems to have been trained on them"):
        inspection.review_curve(model, X, Y)


def test_the_rows_that_calibrated_intervals_cannot_judge_them():
    model = UncertaintyRegressor(FrozenEstimator(Ridge().fit(*amounts(300))))
    with pytest.raises(ValueError, match="had its uncertainty fitted to 100%"):
        inspection.find_segments(model.fit(*amounts(300, 1)), *amounts(300, 1))
