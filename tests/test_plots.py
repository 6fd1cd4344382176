import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

from skclue import CLUESummariser
from skclue._display import _fonts
from skclue.datasets import make_uncertain_regression
from skclue.inspection import attribute
from skclue.metrics import ground_truth_report
from skclue.pipeline import make_pipeline
from skclue.plot import (
    plot_calibration,
    plot_diagnostics,
    plot_path,
    plot_sensitivity,
    plot_trade_off,
    plot_uncertainty_map,
)

from .helpers import (
    HOSTILE,
    customers,
    hostile_customers,
    numbers,
    quick_classifier,
    quick_dense,
    quick_explainer,
    quick_sensitivity,
    quick_ufido,
    with_params,
)

X, Y = customers(400)


def test_trade_off():
    X, y, truth = make_uncertain_regression(200, 4, random_state=0)
    explainer = quick_sensitivity().fit(X, y)
    found = {f"${v}$": explainer.set_params(delta_0=v).explain(X) for v in (0.1, 0.3)}
    ax = plt.subplots()[1]
    assert plot_trade_off(found, truth, ax=ax) is ax
    report = ground_truth_report(truth, found["$0.3$"])
    for line, name in zip(ax.lines, ["model", "true"], strict=False):
        assert_allclose(line.get_xdata(), [0.1, 0.3])
        remaining = (
            report[f"{name}_uncertainty_after"] / report[f"{name}_uncertainty_before"]
        )
        assert line.get_ydata()[1] == pytest.approx(remaining)
    assert [(t.get_text(), t.get_parse_math()) for t in ax.texts] == [
        (k, False) for k in found
    ]
    heights = [line.get_ydata() for line in ax.lines[:2]]
    assert_allclose([t.xy[1] for t in ax.texts], np.min(heights, axis=0))
    with pytest.raises(TypeError, match="must be a dict"):
        plot_trade_off(list(found.values()))


@pytest.mark.slow
@pytest.mark.parametrize(
    "make", [quick_explainer, quick_dense, quick_ufido, quick_sensitivity]
)
def test_one_call_draws_an_explainers_own_curve(make):
    X, y, truth = make_uncertain_regression(300, 4, random_state=0)
    explainer = make(n_steps=200).fit(X, 1000 * y)
    settings = explainer.get_params(deep=False)
    ax = plot_trade_off(explainer, truth, X=X[:10])
    assert explainer.get_params(deep=False) == settings
    distances = ax.lines[0].get_xdata()
    assert len(distances) == 6
    assert distances[0] < 0.8 * distances[-1]
    name = "delta_0" if "delta_0" in settings else "lambda_0"
    last = explainer.set_params(**{name: float(ax.texts[-1].get_text())})
    assert last.explain(X[:10]).distance.mean() == distances[-1]
    with pytest.raises(TypeError, match="with rows as X"):
        plot_trade_off(explainer)


def texts(ax):
    """Draw the figure, as a check, and return its texts."""
    ax.figure.canvas.draw()
    return [t for t in ax.figure.findobj(Text) if t.get_text()]


@pytest.mark.parametrize("method", ["sparse", "dense"])
def test_path(dense, method):
    explainer = with_params(dense, method=method)
    e = explainer.explain(X[X["debt"] > 1.1][:1], keep_paths=True)
    left, right = plot_path(e, explainer)
    assert_allclose(right.lines[0].get_ydata(), e.paths[0].uncertainty)
    assert_allclose(right.lines[2].get_ydata(), e.uncertainty_after.total)
    assert_allclose(left.lines[1].get_xydata(), 0)
    moved = np.linalg.norm(e.paths[0].latent[-1] - e.paths[0].latent[0])
    assert np.hypot(*left.lines[0].get_xydata()[-1]) == pytest.approx(moved, rel=0.1)
    assert left.collections

    axes = plt.subplots(1, 2)[1]
    assert plot_path(e, ax=axes) == tuple(axes)
    with pytest.raises(ValueError, match="pair of axes"):
        plot_path(e, ax=axes[0])
    with pytest.raises(ValueError, match="keep_paths=True"):
        plot_path(explainer.explain(X[:1]))


def test_uncertainty_map(dense):
    ax = plot_uncertainty_map(dense, X)
    contours, dots = ax.collections
    expected = PCA(2).fit_transform(dense.generator_.encode(X))
    assert_allclose(np.abs(dots.get_offsets()), np.abs(expected), atol=1e-6)
    assert (
        contours.zmin
        < np.median(dense.estimator_.predict_uncertainty(X).total)
        < contours.zmax
    )


def test_calibration_of_intervals(dense):
    new, y = customers(300, seed=2)
    low, high = dense.estimator_.predict_interval(new, 0.9).T
    curve = dict(plot_calibration(dense.estimator_, new, y).lines[1].get_xydata())
    assert curve[0.9] == y.between(low, high).mean()


def test_calibration_of_a_classifier_in_a_pipeline():
    table, y = numbers(400)
    labels = np.where(y > 6, "high", "low")
    model = make_pipeline(PCA(2), quick_classifier()).fit(table[200:], labels[200:])
    table, labels = table[:200], labels[:200]
    claimed, observed = plot_calibration(model, table, labels).lines[1].get_data()
    assert observed.mean() == pytest.approx(model.score(table, labels))
    assert claimed.mean() == pytest.approx(
        model.predict_proba(table).max(axis=1).mean()
    )


def test_diagnostics(dense):
    lines = plot_diagnostics(dense.estimator_).lines
    assert_allclose(
        [line.get_ydata() for line in lines], dense.estimator_.diagnostics_["loss"].T
    )
    assert lines[0].get_xdata()[-1] == 600


def test_sensitivity():
    ax = plot_sensitivity(pd.Series({"a": 0.1, HOSTILE: 0.5}, name="total"))
    assert [bar.get_width() for bar in ax.patches] == [0.1, 0.5]
    assert {t.get_parse_math() for t in texts(ax) if HOSTILE in t.get_text()} == {False}
    with pytest.raises(TypeError, match="global_sensitivity"):
        plot_sensitivity([0.1, 0.5])


@pytest.mark.slow
def test_groups_and_rows_keep_the_users_text_as_text():
    table, y = hostile_customers()
    e = quick_dense(quick_classifier()).fit(table, y).explain(table)
    summary = CLUESummariser(random_state=0).fit(e).summarise(e)
    bars = summary.plot()
    assert_allclose(
        [bar.get_width() for bar in bars.patches], summary.to_frame()["share"]
    )
    boxes = [group.plot() for group in summary]
    assert [len(ax.child_axes) for ax in boxes] == [len(g.changes()) for g in summary]
    drawn = [
        t
        for ax in [bars, *boxes, e[0].plot(min_shift=0)]
        for t in texts(ax)
        if "$" in t.get_text()
    ]
    assert drawn
    assert not any(t.get_parse_math() for t in drawn)


@pytest.mark.filterwarnings("ignore:No installed font")
def test_long_names_are_shortened_and_the_users_font_is_kept():
    X, y = customers()
    X = X.add_prefix("名" * 3000)
    explainer = quick_explainer(n_steps=200).fit(X, y)
    e, found = explainer.explain(X, top=40), attribute(explainer, X[:1])
    summary = CLUESummariser().fit(e.delta).summarise(e)
    for result in (e, found, summary):
        assert max(map(len, str(result).splitlines())) < 600
    assert "名…名" in str(found)
    assert "名debt" in str(found)
    with plt.rc_context({"font.family": "DejaVu Serif"}):
        texts = [t for r in (e[0], found) for t in r.plot().figure.findobj(Text)]
    assert {text.get_fontfamily()[0] for text in texts} == {"DejaVu Serif"}
    assert max(len(text.get_text()) for text in texts) < 300


def drawn(name):
    ax = plot_sensitivity(pd.Series({name: 1.0, f"{name} 2": 2.0, "plain": 0.5}))
    ax.figure.canvas.draw()
    return {label.get_text(): label.get_fontfamily() for label in ax.get_yticklabels()}


def test_a_name_gets_an_installed_font_that_has_its_characters():
    """Of matplotlib's own fonts, only STIX has this kana. Any warning is an error."""
    families = drawn("\u306e")
    assert families["plain"] == ["sans-serif"]
    assert len(families["\u306e"]) == 2


@pytest.mark.skipif(matplotlib.__version_info__ < (3, 11), reason="it adds warnings")
def test_names_that_no_font_can_draw_give_one_warning(monkeypatch):
    boxes = {_fonts._BOXES: _fonts._installed_fonts()[_fonts._BOXES]}
    monkeypatch.setattr(_fonts, "_installed_fonts", lambda: boxes)
    with pytest.warns(UserWarning, match="No installed font") as record:
        assert "料金" in drawn("料金")
    assert len(record) == 1


def test_numbers_after_a_right_to_left_name_keep_their_order():
    name = "\u05d2\u05d9\u05dc \u05d4\u05dc\u05e7\u05d5\u05d7"
    assert f"\u200e{name}\u200e 2" in drawn(name)
