"""Indexing, listing, printing and drawing an explanation."""

import pickle
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import percentileofscore

from skclue._display._cards import Card, Line, render_text
from skclue._wording import format_pair

from ..helpers import customers, numbers, quick_classifier, quick_dense

X, Y = customers(400)
NEW = customers(12, seed=1)[0].set_axis(list("abcdefghijkl"))


@pytest.fixture(scope="module")
def explanation(dense):
    return dense.explain(NEW, keep_paths=True)


@pytest.mark.parametrize(
    ("key", "rows"),
    [
        (3, [3]),
        (np.int64(-1), [11]),
        (slice(1, 6, 2), [1, 3, 5]),
        ([4, 0], [4, 0]),
        (np.arange(12) > 9, [10, 11]),
        (pd.Series(np.arange(12) > 9, index=NEW.index), [10, 11]),
        (np.zeros(12, dtype=bool), []),
        ([], []),
    ],
)
def test_indexing_is_by_position(explanation, key, rows):
    part = explanation[key]
    assert len(part) == len(part.paths) == len(rows)
    pd.testing.assert_frame_equal(
        part.counterfactuals, explanation.counterfactuals.iloc[rows]
    )
    for name in ["status", "changed", "delta", "distance", "prediction_after"]:
        assert_array_equal(getattr(part, name), getattr(explanation, name)[rows])
    assert_array_equal(
        part.uncertainty_after.total, explanation.uncertainty_after.total[rows]
    )
    assert set(part.to_frame()["row"]) == set(NEW.index[rows])
    assert str(part).count("Row ") == len(rows)


def test_an_index_out_of_range_is_an_error(explanation):
    with pytest.raises(IndexError):
        explanation[12]


def test_regression_has_no_classes(explanation):
    assert (
        explanation.classes
        is explanation.proba_before
        is explanation.proba_after
        is None
    )


def test_to_frame_lists_each_change_with_training_percentiles(explanation):
    frame = explanation.to_frame()
    assert len(frame) == explanation.changed.sum()
    for line in frame.itertuples():
        assert line.value == NEW.loc[line.row, line.feature]
        assert line.new_value == explanation.counterfactuals.loc[line.row, line.feature]
        ranks = [line.percentile, line.new_percentile]
        if line.feature in ["plan", "owner"]:
            assert np.isnan(ranks).all()
        else:
            values = [line.value, line.new_value]
            assert_allclose(
                ranks, percentileofscore(X[line.feature], values, kind="mean")
            )


def test_rows_of_an_array_keep_their_positions():
    table, y = numbers()
    part = quick_dense().fit(table, y).explain(table)[7]
    assert set(part.to_frame()["row"]) == {7}
    assert set(part.to_frame()["feature"]) <= {"x0", "x1", "x2"}


@pytest.mark.parametrize("min_shift", [0, 15, 40])
def test_printing_shows_large_changes_and_counts_the_rest(explanation, min_shift):
    for row in explanation:
        text, frame = row.to_string(min_shift=min_shift, table=True), row.to_frame()
        small = (frame["new_percentile"] - frame["percentile"]).abs() < min_shift
        assert {name for name in NEW if f"  {name} " in text} == set(
            frame["feature"][~small]
        )
        hidden = re.search(r"(\d+) smaller change", text)
        assert (int(hidden[1]) if hidden else 0) == small.sum()
    assert str(explanation) == explanation.to_string(min_shift=15)


def test_printing_ranks_the_prediction_and_the_uncertainty(dense, explanation):
    row = explanation[0]
    means, stds = dense.estimator_.predict(X, return_std=True)
    for label, training, values in [
        ("Prediction", means, [row.prediction_before, row.prediction_after]),
        (
            "Total unc",
            stds,
            [row.uncertainty_before.total, row.uncertainty_after.total],
        ),
    ]:
        line = next(
            line for line in row.to_string(table=True).splitlines() if label in line
        )
        old, old_rank, new, new_rank = map(float, re.findall(r"\d[\d.]*", line))
        assert_allclose([old, new], np.ravel(values), atol=0.01)
        ranks = percentileofscore(training, np.ravel(values))
        assert_allclose([old_rank, new_rank], ranks, atol=0.5)


@pytest.mark.parametrize("labels", [["no", "yes"], ["low", "mid", "top"]])
def test_printing_names_the_classes(labels):
    y = pd.qcut(Y, len(labels), labels)
    row = quick_dense(quick_classifier()).fit(X, y).explain(NEW)[0]
    shown = "yes" if len(labels) == 2 else row.prediction_before[0]
    printed = re.search(
        rf"Probability of {shown} +([\d.]+)", row.to_string(table=True)
    )[1]
    assert int(printed) == round(100 * row.proba_before[0, labels.index(shown)])


def test_long_output_is_cut_short(explanation):
    assert "and 7 more" in str(explanation)
    assert "and 7 more" in explanation._repr_html_()
    assert explanation.to_string(max_rows=None).count("Row ") == 12


def test_layout():
    card = Card(
        "Row 1",
        "Row 1 is a close call.",
        "A cause.",
        [Line("Prediction", "15.0", "9.2", (18.7, 100))],
        [Line("plan", "Basic", "Pro", share=0.6)],
        "A note.",
    )
    assert render_text([card], 0).splitlines() == [
        "Row 1 is a close call.",
        "A cause.",
        "                now  (percentile)      would be  (percentile)  share",
        "  Prediction   15.0  (19)          ->       9.2  (100)",
        "with these changes:",
        "  plan        Basic                ->       Pro                  60%",
        "A note.",
    ]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (1999.0, 2004.0, ("1999", "2004")),
        (15000.0, 4828.0, ("15,000", "4,828")),
        (0.12345, 0.5, ("0.123", "0.500")),
        (1e9 + 0.1, 1e9 + 0.3, ("1,000,000,000.1", "1,000,000,000.3")),
        (1.2345e-9, 2e-9, ("1.23e-09", "2e-09")),
        (0.25, 0.25, ("0.250", "0.250")),
    ],
)
def test_numbers_get_the_digits_that_tell_them_apart(old, new, expected):
    assert format_pair(old, new) == expected


@pytest.mark.slow
def test_users_text_stays_text():
    names = {"income": "<script>x</script>", "debt": r"$\bad^$", "age": "a\nb\x1b"}
    table = X.rename(columns=names).set_axis(["<b>$^$"] * len(X))
    explanation = quick_dense(n_steps=200, lambda_0=0).fit(table, Y).explain(table)
    row = explanation[int(np.abs(explanation.delta[:, 0]).argmax())]
    html = row._repr_html_()
    assert "&lt;script&gt;" in html
    assert "<script" not in html
    assert "<b>" not in html
    assert r"a\nb\x1b" in row.to_string(min_shift=0)
    ax = row.plot(min_shift=0)
    ax.figure.canvas.draw()  # As mathematics, the labels would not parse.
    assert any(r"$\bad^$" in label.get_text() for label in ax.get_yticklabels())
    plt.close(ax.figure)


def test_plot_draws_an_arrow_for_each_changed_number(explanation):
    figure, ax = plt.subplots()
    assert explanation[0].plot(min_shift=0, ax=ax) is ax
    arrows = {(a.xyann[0], a.xy[0]) for a in ax.texts if hasattr(a, "xyann")}
    frame = explanation[0].to_frame().dropna()
    assert arrows == set(zip(frame["percentile"], frame["new_percentile"], strict=True))
    with pytest.raises(ValueError, match="one row"):
        explanation.plot(ax=ax)
    plt.close(figure)


def test_it_is_independent_of_the_callers_table_and_pickles(dense):
    table = NEW.copy()
    explanation = dense.explain(table)
    table.iloc[0, 0] = -1.0
    pd.testing.assert_frame_equal(explanation.original, NEW)
    assert str(pickle.loads(pickle.dumps(explanation))) == str(explanation)
