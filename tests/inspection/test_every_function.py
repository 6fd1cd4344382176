"""What holds for all five: any model, any table, and their plots."""

import io
import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

from skclue import inspection, plot

from ..helpers import (
    HOSTILE,
    customers,
    hostile_customers,
    new_customers,
    quick_classifier,
    quick_explainer,
    with_params,
)
from ..models import zoo
from ..models.test_explaining import EVERY_MODEL, fitted
from ..saved.test_saving import read_file
from .calls import CALLS, call_all

NEW, Y = new_customers(30), customers(30, seed=1)[1]


@pytest.mark.slow
@pytest.mark.parametrize("name", EVERY_MODEL)
def test_any_model(name):
    explainer, (X, y) = fitted(name), zoo.table_for(name, 60, seed=1)
    total, before = explainer.predict_uncertainty(X).total, joblib.hash(X)
    found = inspection.attribute(explainer, X[:2])
    assert_allclose(found.values.sum(axis=1) + found.base_values, total[:2], 1e-6)
    assert len(set(inspection.select_for_labelling(explainer, X, 9))) == 9
    assert inspection.review_curve(explainer, X, y)["threshold"][1] == total.max()

    change = inspection.compare(explainer, X[:30], X[30:])["contribution"].sum()
    assert change == pytest.approx(total[30:].mean() - total[:30].mean(), abs=1e-6)
    is_first = np.arange(X.shape[1]) == np.zeros((4, 1))
    gappy = (
        X[:4].mask(is_first)
        if hasattr(X, "mask")
        else np.where(is_first, np.nan, X[:4])
    )
    assert inspection.value_of_measuring(explainer, gappy).iloc[:, 0].max() > 0
    assert joblib.hash(X) == before


@pytest.mark.parametrize("dtype", [int, "Int64", bool, "boolean", "category"])
def test_a_backgrounds_gap_can_stand_in_any_column(dtype):
    X, y = customers()
    X = X[["debt"]].assign(flag=X["owner"].astype(float).mask(X.index % 4 == 0))
    model = LGBMClassifier(**zoo.LIGHTGBM)
    X["flag"] = X["flag"].astype("category") if dtype == "category" else X["flag"]
    explainer = quick_explainer(model).fit(X, X["flag"].isna() | (y > 7))
    clean = X.dropna()[:3]
    expected = inspection.attribute(explainer, clean).values
    assert np.abs(expected[:, 1]).min() > 0.001
    found = inspection.attribute(explainer, clean.astype({"flag": dtype}))
    assert_allclose(found.values, expected)


def test_polars_gives_what_pandas_does(sparse):
    expected, found = (call_all(sparse, X, Y) for X in (NEW, pl.from_pandas(NEW)))
    assert_allclose(found, expected)


def test_an_explainer_of_format_1_can_be_inspected():
    explainer = pickle.loads(read_file(1)["sparse"][0])
    found = inspection.attribute(explainer, NEW[:2])
    total = explainer.predict_uncertainty(NEW[:2]).total
    assert_allclose(found.values.sum(axis=1) + found.base_values, total)
    assert np.isfinite(call_all(explainer, NEW, Y)).all()


@pytest.mark.parametrize("name", CALLS)
def test_it_repeats_and_shows_progress_when_asked(sparse, terminal, capsys, name):
    first = CALLS[name](sparse, NEW, Y)
    assert not capsys.readouterr().err
    assert_allclose(CALLS[name](with_params(sparse, verbose=True), NEW, Y), first, 0)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("name", CALLS)
def test_it_needs_a_fitted_explainer_and_its_columns(sparse, name):
    with pytest.raises(NotFittedError):
        CALLS[name](quick_explainer(), NEW, Y)
    with pytest.raises(ValueError, match="age"):
        CALLS[name](sparse, NEW.drop(columns="age"), Y)


def test_users_text_stays_text():
    X, y = hostile_customers()
    explainer = quick_explainer(quick_classifier()).fit(X, y)
    changed = X.assign(**{f"plan{HOSTILE}": HOSTILE})
    found = inspection.attribute(explainer, X[:2], of="prediction")
    for html in (found._repr_html_(), found[0]._repr_html_()):
        assert "<script>" not in html
        assert "&lt;script&gt;" in html
    gappy = X[:3].mask(np.eye(3, 5, dtype=bool))
    for ax in (
        plot.plot_attribution(found[0]),
        plot.plot_value_of_measuring(inspection.value_of_measuring(explainer, gappy)),
        plot.plot_comparison(inspection.compare(explainer, X, changed)),
    ):
        ax.figure.savefig(io.BytesIO())  # The mathematics would not parse.
        assert all("<script>" in label.get_text() for label in ax.get_yticklabels())


def widths(ax):
    return [bar.get_width() for bar in ax.patches]


def test_plots_draw_the_results(sparse):
    found = inspection.attribute(sparse, NEW[:3])
    assert_allclose(widths(plot.plot_attribution(found)), found.importance())
    cut = widths(found[0].plot(max_display=2))
    assert (len(cut), sum(cut)) == (3, pytest.approx(found.values[0].sum()))

    values = inspection.value_of_measuring(sparse, NEW)
    assert_allclose(
        widths(plot.plot_value_of_measuring(values)), values.mean().nlargest(2)
    )
    comparison = inspection.compare(sparse, NEW, NEW.assign(age=99))
    assert_allclose(widths(plot.plot_comparison(comparison)), comparison["shift"])
    curve = inspection.review_curve(sparse, NEW, Y)
    drawn = plot.plot_review_curve(curve).lines[0].get_xydata()
    assert_allclose(drawn, curve[["share_reviewed", "errors_caught"]])
    cloud, marks = plot.plot_selection(sparse, NEW, [4, 2]).collections
    assert_allclose(marks.get_offsets(), cloud.get_offsets()[[4, 2]])


def test_plots_refuse_other_results():
    other = pd.DataFrame({"a": [np.nan]})
    for draw in (plot.plot_attribution, plot.plot_comparison, plot.plot_review_curve):
        with pytest.raises(TypeError, match=r"inspection\."):
            draw(other)
    with pytest.raises(ValueError, match="nothing to measure"):
        plot.plot_value_of_measuring(other)
