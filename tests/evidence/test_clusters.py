"""Copies, groups and neighbours in time are not independent evidence."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

from skclue import (
    BayesianMLPRegressor,
    UncertaintyClassifier,
    UncertaintyRegressor,
    inspection,
)
from skclue._evidence import Clusters

from ..inspection.formulas import Classifier
from .tables import QUIET, amounts, classes, cover, repeated, signal

NEW = amounts(4000, seed=1)
BOOSTER = LGBMRegressor(**QUIET)


def true_model(X):
    return Classifier(lambda rows: 1.5 * signal(rows)).fit(X)


def words(y):
    return np.where(y, "yes", "no")


def n_originals(X, y):
    return Clusters.of(X, y).duplicates.is_original.sum()


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        np.asarray,
        sparse.csr_array,
        lambda X: pl.DataFrame(X.to_dict("list")),
    ],
)
def test_copies_are_found(convert):
    X, y = repeated(*classes(300))
    assert n_originals(convert(X), y) == 300


def test_rows_that_coincide_in_a_coarse_table_are_no_copies():
    rng = np.random.default_rng(0)
    X, y = rng.integers(4, size=(2000, 3)), rng.integers(2, size=2000)
    assert n_originals(X, y) == 2000
    assert n_originals(np.tile(X, (3, 1)), np.tile(y, 3)) == 2000
    assert n_originals(X[:, :2] % 2, (X[:, 0] ^ X[:, 1]) % 2) == 2000


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        UncertaintyRegressor(BOOSTER),
        UncertaintyRegressor(BOOSTER, cv=KFold(5, shuffle=True, random_state=0)),
        UncertaintyRegressor(RandomForestRegressor(20, random_state=0)),
        pytest.param(BayesianMLPRegressor(), marks=pytest.mark.slow),
    ],
    ids=["booster", "own splitter", "forest", "network"],
)
def test_intervals_cover_after_a_join(model):
    model.set_params(random_state=0).fit(*repeated(*amounts(800)))
    assert 0.87 <= cover(model, *NEW) <= 0.93


def test_copies_that_span_groups_stay_together():
    X, y = repeated(*amounts(800))
    model = UncertaintyRegressor(BOOSTER, random_state=0).fit(X, y, groups=X.index % 50)
    assert 0.87 <= cover(model, *NEW) <= 0.93
    with pytest.raises(ValueError, match="groups must have one label for each row"):
        model.fit(X, y, groups="a")


def test_copies_may_differ_in_a_column_that_the_pipeline_drops():
    X, y = repeated(*amounts(800))
    model = make_pipeline(make_column_transformer(("passthrough", list(X))), BOOSTER)
    model = UncertaintyRegressor(model, random_state=0).fit(X.assign(line=X.index), y)
    assert 0.87 <= cover(model, NEW[0].assign(line=0), NEW[1]) <= 0.93


def test_a_forest_of_repeated_rows_cannot_do_without_targets():
    X, y = repeated(*amounts(200))
    forest = FrozenEstimator(RandomForestRegressor(20, random_state=0).fit(X, y))
    with pytest.raises(ValueError, match=r"rows that are repeated.*fit\(X, y\)"):
        UncertaintyRegressor(forest).fit(X)


def test_copies_leave_the_epistemic_part_as_it_is():
    X, y = classes(200)
    model = UncertaintyClassifier(
        LogisticRegression(C=1e6), n_refits=10, random_state=0
    )
    once, often = (
        model.fit(X.iloc[rows], y[rows]).predict_uncertainty(NEW[0]).epistemic.mean()
        for rows in (np.arange(200), np.arange(200).repeat(8))
    )
    assert often == pytest.approx(once, rel=0.05)


def test_documents_can_be_resampled():
    texts = [f"{word} item{k}" for k in range(30) for word in ("good", "bad")]
    model = make_pipeline(CountVectorizer(), LogisticRegression())
    model = UncertaintyClassifier(model, n_refits=2).fit(texts, [1, 0] * 30)
    assert model.predict(["good", "bad"]).tolist() == [1, 0]


def test_copies_and_groups_count_once_for_the_threshold():
    X, y = classes(1000)
    model, rows = true_model(X), np.arange(1000).repeat(5)

    def threshold(X, y, **further):
        return inspection.review_threshold(
            model, X, words(y), max_error=0.15, **further
        )

    once, blurred = threshold(X, y), X.iloc[rows].assign(e=np.arange(5000.0))
    assert threshold(X.iloc[rows], y[rows]) == once > 0
    assert threshold(blurred, y[rows], groups=rows) == pytest.approx(once, abs=0.01)
    assert threshold(blurred, y[rows], held_out=True) > once + 0.01


@pytest.mark.slow
@pytest.mark.parametrize("is_exact", [True, False], ids=["copies", "groups"])
def test_repeated_rows_make_no_false_segments(is_exact):
    n_found = 0
    for seed in range(10):
        X, y = classes(300, seed)
        X, y = repeated(X.assign(e=np.arange(300)), y)
        groups = None if is_exact else X["e"]
        X = X if is_exact else X.assign(e=np.arange(len(y)) % 97)
        found = inspection.find_segments(
            true_model(X), X, words(y), groups=groups, held_out=True
        )
        n_found += len(found) > 0
    assert n_found <= 1


def test_a_true_segment_is_found_among_copies_with_the_figures_of_all_rows():
    X, y = classes(1500)
    X, y = repeated(X, np.where(X["d"] > 1.3, 1 - y, y))
    line = inspection.find_segments(true_model(X), X, words(y)).iloc[0]
    assert line["rule"].startswith("d > 1.")
    assert line["n_rows"] == len(X.query(line["rule"]))


def test_the_effective_size_of_groups_is_kishs():
    clusters = Clusters.of(np.arange(6.0)[:, None], groups=list("aaabbc"))
    assert clusters.effective_size(np.arange(6), np.zeros(6)) == 36 / 14


def test_errors_that_come_in_spells_count_for_less():
    X = classes(1200)[0].set_axis(pd.date_range("2020", periods=1200))
    rng, clusters = np.random.default_rng(0), Clusters.of(X)
    sizes = [
        [
            clusters.effective_size(np.arange(1200), rng.random(n).repeat(1200 // n))
            for _ in range(50)
        ]
        for n in (1200, 24)
    ]
    assert np.median(sizes, axis=1) == pytest.approx([1200, 24], rel=0.2)


DATES = pd.date_range("2020", periods=3000)


@pytest.mark.parametrize(
    "date",
    [
        lambda X: X.set_axis(DATES),
        lambda X: X.set_axis(DATES.tz_localize("UTC")),
        lambda X: X.set_axis(DATES.to_period("M")),
        lambda X: X.set_axis(pd.MultiIndex.from_arrays([DATES, X.index % 3])),
        lambda X: X.assign(day=DATES.date),
        lambda X: X.assign(day=DATES.astype(str)),
        lambda X: pl.DataFrame({"a": X["a"].to_numpy(), "day": DATES.to_numpy()}),
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_the_latest_rows_are_held_out(date, step):
    X = date(amounts(3000)[0])[::step]
    fitted, held_out = Clusters.of(X).hold_out(0.2, np.random.default_rng(0))
    assert len(held_out) == pytest.approx(600, abs=31)
    assert (step * fitted).max() < (step * held_out).min()


@pytest.mark.parametrize("n_rows", [36, 300, 3000])
def test_a_season_unlike_the_others_does_not_blow_the_intervals_up(n_rows):
    X, y = amounts(n_rows)
    y[n_rows // 2 : n_rows * 5 // 8] += 30
    model = UncertaintyRegressor(Ridge(), random_state=0)
    ends = model.fit(X.set_axis(DATES[:n_rows]), y).predict_interval(NEW[0])
    assert np.ptp(ends, axis=1).max() < 2 * np.ptp(y)


def test_a_booster_that_extrapolates_a_late_blip_still_covers():
    (X, y), time = amounts(3000), np.arange(3000)
    X, y = X.assign(time=time).set_axis(DATES), y + 6 * (abs(time - 2385) < 15)
    model = UncertaintyRegressor(BOOSTER, random_state=0).fit(X[:2400], y[:2400])
    assert np.mean(model.predict(X[2400:]) - y[2400:]) > 4
    assert cover(model, X[2400:], y[2400:]) >= 0.87


def test_a_panel_with_a_missing_date_is_in_order_of_time():
    days = pd.Series(np.tile(DATES[:100], 5)).mask(lambda d: d.index == 0)
    X = amounts(500)[0].assign(day=days)
    _, held_out = Clusters.of(X).hold_out(0.2, np.random.default_rng(0))
    assert set(days[held_out]) == set(DATES[80:100])


def test_shuffled_dates_are_no_order_and_copies_stay_on_one_side():
    X, y = repeated(*amounts(500))
    X = X.set_axis(
        np.random.default_rng(0).permutation(pd.date_range("2020", periods=len(y)))
    )
    clusters = Clusters.of(X, y)
    assert clusters.times is None
    fitted, held_out = clusters.hold_out(0.2, np.random.default_rng(0))
    assert_array_equal(np.sort([*fitted, *held_out]), np.arange(len(y)))
    assert not {*y[fitted]} & {*y[held_out]}


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [BOOSTER, Ridge(), RandomForestRegressor(10, random_state=0)],
    ids=["booster", "ridge", "forest"],
)
@pytest.mark.parametrize("drift", ["level", "slope", "noise"])
def test_intervals_cover_the_rows_that_follow(model, drift):
    (X, y), time = amounts(3000), np.linspace(0, 1, 3000)
    noise = y - signal(X)
    y = (
        y
        + {
            "level": 3 * time,
            "slope": 3 * time * X["d"].to_numpy(),
            "noise": time * noise,
        }[drift]
    )
    model = UncertaintyRegressor(model, random_state=0)
    assert cover(model.fit(X[:2400], y[:2400]), X[2400:], y[2400:]) < 0.86
    X = X.set_axis(DATES)
    assert 0.87 <= cover(model.fit(X[:2400], y[:2400]), X[2400:], y[2400:]) < 0.97
