"""Outputs on another scale than the targets, and columns that give the target away."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skclue import UncertaintyRegressor, inspection
from skclue._evidence import suspected_leaks
from skclue._table import as_table, read_target

from ..inspection.formulas import Regressor, explainer_of
from ..test_report import page
from .tables import QUIET, amounts, classes, signal

X, Y = amounts(1000)


def mean_price(rows):
    return 40 * np.exp(signal(rows) / 3)


PRICES = np.random.default_rng(0).gamma(20, mean_price(X) / 20)


@pytest.mark.slow
@pytest.mark.parametrize(
    "predict",
    [
        signal,
        lambda rows: np.log(mean_price(rows)),
        lambda rows: mean_price(rows) / 40,
        lambda rows: mean_price(rows) - 30,
        lambda rows: mean_price(rows) * 100,
    ],
    ids=["ranker", "logarithm", "exposure", "offset", "cents"],
)
def test_an_output_on_another_scale_is_refused_wherever_there_are_labels(predict):
    with pytest.raises(ValueError, match="not on the scale of y"):
        UncertaintyRegressor(SimpleNamespace(predict=predict)).fit(X, PRICES)
    with pytest.raises(ValueError, match="not on the scale of y"):
        inspection.review_curve(Regressor(predict).fit(X), X, PRICES)


def test_a_fraction_of_a_skewed_count_is_refused_and_its_median_passes():
    def mean_count(share):
        return lambda rows: share * 3 * np.exp(signal(rows) / 2)

    (rows, _), rng = amounts(3000), np.random.default_rng(0)
    y = rng.poisson(rng.exponential(mean_count(1)(rows)))
    with pytest.raises(ValueError, match="not on the scale of y"):
        inspection.review_curve(Regressor(mean_count(0.2)).fit(rows), rows, y)
    assert len(inspection.review_curve(Regressor(mean_count(0.6)).fit(rows), rows, y))


@pytest.mark.parametrize("wrap", [lambda model: model, UncertaintyRegressor])
def test_a_model_that_has_drifted_can_be_vouched_for(wrap):
    drifted = SimpleNamespace(predict=lambda rows: mean_price(rows) - 30)
    model = wrap(UncertaintyRegressor(drifted))
    low, high = model.fit(X, PRICES, held_out=True).predict_interval(X).T
    assert np.mean((low <= PRICES) & (high >= PRICES)) == pytest.approx(0.91, abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressor(random_state=0),
        LGBMRegressor(objective="l1", **QUIET),
        LGBMRegressor(objective="quantile", alpha=0.97, **QUIET),
    ],
    ids=["overfitted", "median", "quantile"],
)
def test_a_model_that_merely_loses_to_a_constant_passes(model):
    y = np.random.default_rng(1).exponential(size=1000)
    model = UncertaintyRegressor(model, random_state=0).fit(X[:500], y[:500])
    curve = inspection.review_curve(model, X[500:], y[500:])
    assert curve["error"][0] > y[500:].std()


def test_classes_in_another_order_are_refused():
    rows, y = load_iris(return_X_y=True)
    model = LogisticRegression(max_iter=500).fit(rows[::2], y[::2])
    with pytest.raises(ValueError, match="of 2, 1 fit the rows where y is 1, 2"):
        inspection.review_curve(model, rows[1::2], np.array([0, 2, 1])[y[1::2]])
    shuffled = np.random.default_rng(0).permutation(y[1::2])
    assert inspection.review_curve(model, rows[1::2], shuffled)["error"][0] > 0.5


def leaks(rows, y):
    found = suspected_leaks(as_table(rows), read_target(y, rows, ""))
    return rows.columns[found].tolist()


@pytest.mark.parametrize("draw", [amounts, classes])
def test_columns_that_give_the_target_away_are_found(draw):
    rows, y = draw(400)
    rows, y = rows.iloc[y.argsort()], np.sort(y)
    rows = rows.assign(constant=1, name=[f"n{k}" for k in range(400)])
    assert leaks(rows, y) == []
    rows = rows.assign(copy=y, cents=np.exp(y).round(2), number=range(400))
    assert leaks(rows, y) == ["copy", "cents", "number"]


def test_a_category_or_a_gap_gives_classes_away_and_a_good_predictor_does_not():
    rows, y = load_iris(return_X_y=True, as_frame=True)
    assert leaks(rows, y.astype("category")) == []
    rows, y = classes(400)
    rows = rows.assign(why=np.where(y, "left", None), fee=rows["a"].where(y == 1))
    assert leaks(rows, y) == ["why", "fee"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*few rows will be explained")
def test_the_report_leads_with_a_leak_that_the_model_reads(tmp_path):
    rows, y = classes(900)
    rows, y = rows.assign(refund=y * 5.0), pd.Series(y, name="churn")
    tree = DecisionTreeClassifier(min_samples_leaf=30, random_state=0)
    for columns, is_leak in [(["a", "refund"], True), (["a", "b"], False)]:
        model = make_pipeline(make_column_transformer(("passthrough", columns)), tree)
        model.fit(rows[:500], y[:500])
        frozen = SimpleNamespace(fit=lambda _, model=model: model)
        text = page(tmp_path, explainer_of(frozen, rows[:500]), rows[500:], y[500:])
        assert ("400 rows. Suspect a leak: refund gives churn away" in text) == is_leak
        assert ("refund" in text) == is_leak
        assert not (is_leak and "taken at its word" in text)
