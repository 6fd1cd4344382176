import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import pipeline as plain
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import adjusted_rand_score

from skclue import CLUEExplainer, CLUESummariser, VAEImputer
from skclue.datasets import make_uncertain_regression
from skclue.pipeline import make_pipeline

from .helpers import (
    customers,
    new_customers,
    quick_classifier,
    quick_explainer,
    quick_imputer,
    quick_regressor,
    with_params,
)

X, Y = customers(400)
both = pytest.mark.parametrize("method", ["mixture", "kmeans"])


def summarise(explanation, **params):
    return (
        CLUESummariser(random_state=0, **params).fit(explanation).summarise(explanation)
    )


@pytest.fixture(scope="module")
def planted():
    table, y, truth = make_uncertain_regression(3000, n_causes=3, random_state=0)
    explainer = CLUEExplainer(
        quick_regressor(hidden_layer_sizes=(32, 32), n_steps=3000),
        quick_imputer(n_steps=300, width=32),
        random_state=0,
    )
    new = table[2000:]
    causes = new[truth.aleatoric_causes]
    # Rows that one cause, and only one, makes noisy.
    clear = ((causes > 1).sum(axis=1) == 1) & ((causes > 0.3).sum(axis=1) == 1)
    explanation = explainer.fit(table[:2000], y[:2000]).explain(new)
    return explanation, causes.idxmax(axis=1), clear.to_numpy()


@pytest.mark.slow
@both
def test_three_planted_causes_are_the_three_leading_groups(planted, method):
    explanation, causes, clear = planted
    summariser = CLUESummariser(method=method, random_state=0).fit(explanation)
    summary = summariser.summarise(explanation)
    assert len(summary) <= 10
    assert {group.changes()["feature"][0] for group in summary[:3]} == set(causes)
    assert adjusted_rand_score(causes[clear], summariser.labels_[clear]) >= 0.8


@both
def test_sizes_of_one_change_form_one_group_and_strays_join_in(method):
    rng, truth = np.random.default_rng(0), np.repeat([0, 1, 2, -1], [300, 200, 100, 50])
    patterns = np.array([[-1, 0, 0, 0, 0], [1, 0, 0, 0, 0], [0, -1, 1, 0, 0], [0] * 5])
    delta = patterns[truth] * np.where(truth == 2, 1, rng.uniform(0.2, 4, 650))[:, None]
    delta[:3] = [-0.1, 0, 0, 0, 1]
    summariser = CLUESummariser(method=method, random_state=0).fit(delta)
    assert_array_equal(summariser.labels_, truth)
    assert_array_equal(summariser.predict(delta[::-1]), truth[::-1])
    assert len(summariser.set_params(min_share=0).fit(delta).directions_) == 4


@both
@pytest.mark.parametrize(
    ("delta", "labels"),
    [
        ([[0, 0]] * 3, [-1] * 3),
        ([[0, 1]], [0]),
        ([[0, 1], [0, 1], [0, 0]], [0, 0, -1]),
        ([[1], [-1], [-2]], [1, 0, 0]),
    ],
)
def test_few_rows(method, delta, labels):
    assert CLUESummariser(method=method).fit_predict(delta).tolist() == labels


def test_the_figures_are_those_of_each_groups_rows(sparse):
    e = sparse.explain(X[:150].set_axis([f"r{i}" for i in range(150)]))
    summariser = CLUESummariser(max_similarity=0.9, random_state=0).fit(e)
    assert_array_equal(summariser.labels_, clone(summariser).fit_predict(e.delta))
    summary = pickle.loads(pickle.dumps(summariser.summarise(e)))
    frame = summary.to_frame()
    assert len(summary) == len(frame) > 1
    assert frame["share"].is_monotonic_decreasing
    assert (
        summary.n_unchanged
        == np.sum(summariser.labels_ == -1)
        == 150 - frame["size"].sum()
    )
    assert_allclose(
        frame["share"].sum(),
        1 - e.uncertainty_after.total.sum() / e.uncertainty_before.total.sum(),
    )
    assert_array_equal(summariser.predict(summary.typical_rows), frame["group"])
    assert_array_equal(summary.typical_rows.original.index, frame["typical_row"])

    top, rows = frame.iloc[0], e[summariser.labels_ == frame["group"][0]]
    assert_allclose(
        top[["uncertainty_after", "prediction_before"]].astype(float),
        [rows.uncertainty_after.total.mean(), rows.prediction_before.mean()],
    )
    change = summary[0].changes().iloc[0]
    old, new = (
        table[change["feature"]] for table in (rows.original, rows.counterfactuals)
    )
    way = np.sign(new - old) == np.sign(change["new_value"] - change["value"])
    assert change["frequency"] == way.mean()
    assert change["new_value"] == new[way].quantile(0.5, interpolation="nearest")
    assert change["feature"] in top["description"]
    ranges = summary[0].ranges().set_index("feature")
    assert ranges.loc["age", "high"] == rows.original["age"].quantile(
        0.95, interpolation="nearest"
    )
    assert set(ranges.loc["plan", "categories"]) == set(X["plan"])


def test_a_change_of_category_is_named():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"site": rng.choice(["calm", "<rough>"], 300), "x": rng.normal(size=300)}
    )
    y = (table["x"] > 0) ^ ((table["site"] != "calm") & (rng.random(300) < 0.5))
    e = (
        quick_explainer(quick_classifier(n_steps=600))
        .fit(table, y)
        .explain(table[table["site"] != "calm"])
    )
    summary = summarise(e)
    assert summary.changes().iloc[0][["feature", "value", "new_value"]].tolist() == [
        "site",
        "<rough>",
        "calm",
    ]
    assert 'site "calm" in place of "<rough>"' in str(summary)
    assert "&lt;rough&gt;" in summary._repr_html_()
    assert "<rough>" not in summary._repr_html_()


def test_a_summary_of_nothing_and_a_long_one(sparse, dense):
    empty = summarise(with_params(sparse, immutable=list(X)).explain(X[:9]))
    assert str(empty) == "Rows summarised: 9. With no change: 9."
    assert empty.to_frame().empty
    assert "feature" in empty.changes()
    many = summarise(
        dense.explain(new_customers(100)),
        max_similarity=1,
        min_share=0,
        method="kmeans",
    )
    assert len(many) > 30
    assert str(many).count("Group ") == many._repr_html_().count("Group ") == 5
    assert f"{len(many) - 5} more" in str(many)


def test_pipelines(sparse):
    parts = FrozenEstimator(sparse.estimator_), FrozenEstimator(sparse.generator_)
    steps = (
        VAEImputer(n_steps=10, random_state=0),
        CLUEExplainer(*parts, random_state=0),
        CLUESummariser(random_state=0),
    )
    rows = X[:60]
    ours = make_pipeline(*steps).fit(rows)
    expected = summarise(ours[1].explain(rows))
    pd.testing.assert_frame_equal(ours.summarise(rows).to_frame(), expected.to_frame())
    assert_array_equal(
        plain.make_pipeline(*steps).fit_predict(rows), ours.predict(rows)
    )
    ours.set_output(transform="pandas").fit(rows)
    pd.testing.assert_frame_equal(ours.summarise(rows).to_frame(), expected.to_frame())
    assert not hasattr(ours[:2], "summarise")


def test_bad_input_is_refused(sparse):
    e = sparse.explain(X[:9])
    with pytest.raises(TypeError, match="result of explain"):
        CLUESummariser().fit(e).summarise(e.delta)
    with pytest.raises(ValueError, match="expecting 2 features"):
        CLUESummariser().fit([[0, 1]]).summarise(e)
    for name, value in {
        "n_components": 0,
        "method": "dbscan",
        "max_similarity": 2,
        "min_share": 1,
    }.items():
        with pytest.raises(ValueError, match=name):
            CLUESummariser(**{name: value}).fit(e)
