import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skclue._table import Schema, as_table
from skclue.inspection import attribute
from skclue.inspection._attribute import representatives

from ..helpers import KINDS, customers, new_customers, quick_classifier, quick_explainer
from .formulas import Classifier, Regressor, explainer_of, normals

NEW = new_customers(8).set_axis(list("stuvwxyz"))


@pytest.fixture(scope="module")
def attribution(sparse):
    return attribute(sparse, NEW)


def test_a_product_is_shared_equally_and_a_term_goes_to_its_column():
    model = Regressor(mean=lambda X: X.a * X.b * X.c * X.d + 5 * X.e)
    explainer = explainer_of(model, X := normals(100, "abcdef"))
    found = attribute(explainer, 0 * X[:1] + 2, of="prediction", background=0 * X[:1])
    assert_allclose(found.values, [[4, 4, 4, 4, 10, 0]], atol=1e-12)
    assert_allclose(found.base_values, [0])


def test_sampled_orders_are_exact_for_pairs_and_converge_for_more():
    def mean(X):
        return X.a * X.b + X.c + X.j * X.k * X.l

    explainer = explainer_of(Regressor(mean), X := normals(100, "abcdefghijkl"))
    row, origin = 0 * X[:1] + 3, 0 * X[:1]
    few, many = (
        attribute(explainer, row, of="prediction", background=origin, n_orders=n).values
        for n in ("auto", 1000)
    )
    assert_allclose(few[0, :9], [4.5, 4.5, 3, 0, 0, 0, 0, 0, 0], atol=1e-12)
    assert_allclose(many[0, 9:], 9, atol=0.6)


def test_a_linear_noise_is_measured_from_the_backgrounds_mean():
    model = Regressor(noise=lambda X: 20 + 2 * X.a - X.b)
    explainer = explainer_of(model, X := normals(300))
    given, default = (attribute(explainer, X[:5], background=b) for b in (X[:40], None))
    assert_allclose(given.values, (X[:5] - X[:40].mean()) * [2, -1, 0], atol=1e-12)
    assert_allclose(default.values, (X[:5] - X.mean()) * [2, -1, 0], atol=0.08)


@pytest.mark.parametrize("of", ["epistemic", "total"])
def test_pieced_rows_do_not_pass_for_unfamiliar_ones(of):
    X = normals(100).assign(b=lambda X: X.a, c=lambda X: X.a)
    model = Regressor(doubt=lambda X: 0.1 + (X.a - X.b).abs() + (X.a - X.c) ** 2)
    explainer = explainer_of(model, X)
    assert_allclose(attribute(explainer, X[:5], of=of).values, 0, atol=1e-12)
    odd = attribute(explainer, X[:5].assign(c=9.0), of=of)
    assert (odd.to_frame().idxmax(axis=1) == "c").all()


@pytest.mark.parametrize("n_orders", ["auto", 1])
@pytest.mark.parametrize("of", [*KINDS, "prediction"])
def test_values_add_up_to_the_networks_figure(sparse, of, n_orders):
    found = attribute(sparse, NEW[:3], of=of, n_orders=n_orders)
    figures = sparse.predict_uncertainty(NEW[:3]).to_frame()
    figures["prediction"] = sparse.estimator_.predict(NEW[:3])
    assert_allclose(found.values.sum(axis=1) + found.base_values, figures[of], 1e-10)


def test_a_rows_values_do_not_depend_on_its_batch(sparse, attribution):
    assert_allclose(
        attribute(sparse, NEW[3:4]).values, attribution[3].values, atol=1e-5
    )


def test_two_classes_mirror_each_other():
    explainer = explainer_of(Classifier(lambda X: X.a), X := normals(100))
    yes, no = (
        attribute(explainer, X[:4], of="prediction", target_class=label)
        for label in (None, "no")
    )
    assert_array_equal(np.sign(yes.values[:, 0]), np.sign(X.a[:4]))
    assert_allclose(no.values, -yes.values, atol=1e-12)
    assert "probability of yes" in str(yes)
    with pytest.raises(ValueError, match=r"one of 'no'.*got 'maybe'"):
        attribute(explainer, X, of="prediction", target_class="maybe")
    with pytest.raises(ValueError, match="n_refits"):
        attribute(explainer, X, of="epistemic")


def test_of_many_classes_each_rows_likeliest_is_taken():
    X, y = customers()
    explainer = quick_explainer(quick_classifier()).fit(X, np.digitize(y, [5, 6.5]))
    found = attribute(explainer, NEW, of="prediction")
    likeliest = explainer.estimator_.predict_proba(NEW).max(axis=1)
    assert_allclose(found.values.sum(axis=1) + found.base_values, likeliest)
    assert_array_equal(found.target_class, explainer.estimator_.predict(NEW))


def test_representatives_match_the_means_better_than_chance():
    values = normals(2000).to_numpy()
    schema = Schema.infer(as_table(values))
    chosen = representatives(schema, values, values[:, :1] ** 2, 32)
    assert len(set(chosen)) == 32
    # Random rows would be off by 0.18.
    assert_allclose(values[chosen].mean(axis=0), values.mean(axis=0), atol=0.05)


def test_labels_are_kept(attribution):
    frame = attribution.to_frame()
    assert list(frame.index) == list(NEW.index)
    assert list(frame) == attribution.feature_names == list(NEW)
    pd.testing.assert_frame_equal(attribution[1::2].data, NEW[1::2])
    pd.testing.assert_frame_equal(attribution[-1].to_frame(), frame[-1:])
    assert_allclose(attribution.importance(), sorted(frame.abs().mean(), reverse=True))
    assert [len(one) for one in attribution] == [1] * 8
    with pytest.raises(TypeError, match="to_frame"):
        attribution["s"]


def test_it_prints_a_rows_cells_or_the_importance(attribution):
    assert str(attribution[0]).startswith("Row s: the total uncertainty is ")
    assert "income = missing" in str(attribution[0])
    assert "over 8 rows" in attribution._repr_html_()


@pytest.mark.slow
def test_shap_draws_it(attribution):
    shap = pytest.importorskip("shap")
    ax = shap.plots.waterfall(attribution[1].to_shap(), show=False)
    assert any(
        f"{NEW['plan'].iloc[1]} = plan" in t.get_text() for t in ax.get_yticklabels()
    )
    plt.figure()
    ax = shap.plots.beeswarm(attribution.to_shap(), show=False)
    assert ax.get_yticklabels()[-1].get_text() == attribution.importance().index[0]
    plt.figure()
    shap.plots.violin(attribution.to_shap(), show=False)
    assert {t.get_text() for t in plt.gca().get_yticklabels()} == {*NEW}


def test_shap_is_optional(attribution, monkeypatch):
    monkeypatch.setitem(sys.modules, "shap", None)
    with pytest.raises(ImportError, match="pip install shap"):
        attribution.to_shap()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"of": "noise"}, "of must be"),
        ({"n_orders": 0}, "n_orders must be"),
        ({"target_class": 1}, "for a classifier"),
        ({"background": NEW.drop(columns="age")}, "age"),
    ],
)
def test_bad_arguments(sparse, arguments, message):
    with pytest.raises(ValueError, match=message):
        attribute(sparse, NEW, **arguments)


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("is_plain", [False, True])
def test_one_hot_columns_have_one_value(drop_first, is_plain):
    plans = pd.get_dummies(
        np.resize(list("xyz"), 300), drop_first=drop_first, dtype=int
    )
    X = normals(300, "a").join(plans)

    def mean(rows):
        assert rows[[*plans]].sum(axis=1).between(not drop_first, 1).all()
        return rows.a + 3 * rows.y + 9 * rows.z

    model = Regressor(mean).fit(X)
    if not is_plain:  # Its surrogate is trained on rows that could not exist.
        model = explainer_of(model.set_params(mean=lambda rows: rows.a), X)
        model.estimator_.estimator.mean = mean
    found = attribute(model, X[:3], of="prediction", background=X[:255])
    expected = np.diag([-4.0, -1, 5])
    expected = [[-4, 0], [-1, 0], [0, 5]] if drop_first else expected
    assert_allclose(found.to_frame()[[*plans]], expected, atol=1e-9)
    assert_allclose(found.importance()[" | ".join(plans)], 10 / 3)
    assert "y | z = z" in str(found[2])


@pytest.mark.slow
@pytest.mark.parametrize("of", ["total", "aleatoric", "prediction"])
def test_a_network_that_takes_turns_adds_up_and_agrees_with_all_its_samples(of):
    X = normals(400, "abcdefghij")
    network = quick_classifier(n_steps=400, n_posterior_samples=100)
    network.fit(X, X.a + X.b * X.c > 0)
    quick, full = (
        attribute(network, X[:4], of=of, background=X[-32:], n_orders=n)
        for n in ("auto", 8)
    )
    totals = [found.values.sum(axis=1) + found.base_values for found in (quick, full)]
    assert_allclose(*totals, rtol=1e-9)
    error = np.linalg.norm(quick.values - full.values) / np.linalg.norm(full.values)
    assert 0 < error < 0.25
