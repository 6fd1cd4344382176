"""Rows that are flattened images."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.datasets import load_digits
from sklearn.frozen import FrozenEstimator

from skclue import CLUESummariser, write_report
from skclue._display._cards import triptych
from skclue._table import Layout, Schema, as_table
from skclue.generative._likelihood import RowLikelihood
from skclue.metrics import ground_truth_score

from .helpers import (
    customers,
    quick_classifier,
    quick_dense,
    quick_explainer,
    quick_imputer,
    quick_sensitivity,
    quick_truth,
    quick_ufido,
    quick_vaeac,
    with_params,
)

X, Y = load_digits(return_X_y=True)
SHAPE = {"image_shape": (8, 8)}


@pytest.fixture(scope="module")
def explainer():
    parts = quick_classifier(n_steps=600), quick_imputer(n_steps=300, width=48)
    return quick_explainer(*parts, **SHAPE).fit(X[:1400], Y[:1400])


@pytest.fixture(scope="module")
def unsure(explainer):
    return X[1400:][
        np.argsort(-explainer.estimator_.predict_uncertainty(X[1400:]).total)[:20]
    ]


def test_pixels_share_one_scale_and_the_distance_is_per_pixel(explainer, unsure):
    e = explainer.explain(unsure)
    assert (
        explainer.estimator_.image_shape == explainer.generator_.image_shape == (8, 8)
    )
    assert_allclose(e.delta, (e.counterfactuals - unsure) / X[:1400].std(), atol=1e-12)
    before, after = e.uncertainty_before.total, e.uncertainty_after.total
    expected = 1 - np.hypot(
        after.sum() / before.sum(), np.average(e.distance, weights=before)
    )
    assert explainer.score(unsure) == pytest.approx(expected)
    assert np.all((e.counterfactuals <= X[:1400].max(axis=0))[e.changed])
    assert not np.any(e.counterfactuals % 1)


def test_pixels_are_bernoulli():
    schema = Schema.infer(as_table(np.array([[0.0, 10], [10, 0]])), image_shape=(1, 2))
    likelihood = RowLikelihood(Layout(schema, torch.device("cpu"), torch.float64), None)
    logits = torch.tensor([[0.8, 0.25]], dtype=torch.float64).logit()
    rows = torch.tensor(schema.encode(np.array([[10, 0], [5, np.nan]])))
    assert_allclose(
        likelihood.log_prob(logits, rows).exp(), [0.8 * 0.75, (0.8 * 0.2) ** 0.5]
    )
    assert_allclose(likelihood.locations(logits), schema.encode(np.array([[8, 2.5]])))


def test_a_few_strokes_settle_a_digit(explainer, unsure):
    e = explainer.explain(unsure)
    assert np.mean(e.status == "explained") >= 0.9
    assert e.uncertainty_after.total.mean() < 0.6 * e.uncertainty_before.total.mean()
    assert e.changed.sum(axis=1).max() <= 16
    beside = ndimage.convolve(
        1 * e.changed.reshape(-1, 8, 8), np.ones((1, 3, 3)), mode="constant"
    )
    assert np.mean(beside.reshape(-1, 64)[e.changed] > 1) > 0.9
    assert (
        with_params(explainer, max_changes=1).explain(unsure).changed.sum(axis=1).max()
        == 1
    )
    assert_allclose(explainer.transform(unsure[3:4]), e.delta[3:4], atol=1e-9)


@pytest.mark.parametrize("make", [quick_dense, quick_ufido, quick_sensitivity])
def test_the_published_methods_take_the_shape_from_the_estimator(
    make, explainer, unsure
):
    e = (
        make(FrozenEstimator(explainer.estimator_), n_steps=200)
        .fit(X[:1400])
        .explain(unsure)
    )
    assert e.uncertainty_after.total.mean() < 0.9 * e.uncertainty_before.total.mean()
    assert "pixels raised" in str(e)


def test_constraints_bind_strokes(explainer, unsure):
    gappy = np.where(np.arange(64) == 27, np.nan, unsure)
    e = with_params(explainer, immutable=range(16)).explain(gappy)
    assert e.changed.any(axis=1).mean() > 0.8
    assert not e.changed[:, [*range(16), 27]].any()

    ink = np.median(explainer.explain(unsure).counterfactuals.sum(axis=1))
    e = with_params(explainer, valid=lambda X: X.sum(axis=1) < ink).explain(unsure)
    assert 0 < len(moved := e.counterfactuals[e.changed.any(axis=1)]) < 20
    assert np.all(moved.sum(axis=1) < ink)

    e = explainer.explain(unsure, target_class=8)
    assert set(e.prediction_after[e.status == "explained"]) == {8}


@pytest.mark.slow
@pytest.mark.parametrize("make", [quick_imputer, quick_vaeac])
def test_inpainting_beats_the_mean_image(make):
    imputer = make(n_steps=300, width=48, **SHAPE).fit(X[:1400])
    new, hidden = X[1400:], np.random.default_rng(0).random((397, 64)) < 0.5
    filled = imputer.transform(np.where(hidden, np.nan, new))
    assert np.std((filled - new)[hidden]) < 0.85 * np.std(
        (X.mean(axis=0) - new)[hidden]
    )
    assert np.all(imputer.score_samples(new) < 0)


@pytest.mark.slow
def test_a_ground_truth_of_images(explainer, unsure):
    truth = quick_truth(task="classification", n_steps=200, width=48, **SHAPE).fit(X, Y)
    images, labels = truth.sample(200, random_state=0)
    assert explainer.estimator_.score(images, labels) > 0.6
    assert ground_truth_score(truth, explainer.explain(unsure)) > 0.1


def test_pictures_show_additions_in_red_and_removals_in_blue():
    schema = Schema.infer(as_table(np.array([[0.0] * 4, [8] * 4])), image_shape=(2, 2))
    old, new, saliency = triptych(
        schema, np.array([0, 8, 0, np.nan]), np.array([8, 0, 0, np.nan])
    ).astype(int)
    assert_array_equal([old[0, :, 0], new[0, :, 0]], [[255, 0], [0, 255]])
    assert [saliency[0, 0].argmax(), saliency[0, 1].argmax()] == [0, 2]
    assert_array_equal(saliency[1], 255)


def test_plots_and_pages_show_pictures(explainer, unsure, tmp_path):
    e = explainer.explain(unsure)
    assert len(e.plot().images) == 30
    assert len(CLUESummariser(random_state=0).fit(e).summarise(e)[0].plot().images) == 3
    assert e[0]._repr_html_().count("data:image/png") == 3
    write_report(tmp_path / "report.html", e)
    assert (tmp_path / "report.html").read_text().count("data:image/png") > 30


@pytest.mark.slow
def test_colour_images():
    colour = np.stack([X[:300], X[:300] / 2, 16 - X[:300]], axis=2).reshape(300, -1)
    e = (
        quick_explainer(
            quick_classifier(),
            quick_imputer(n_steps=200, decoder_variance=0.2),
            image_shape=(8, 8, 3),
        )
        .fit(colour, Y[:300])
        .explain(colour[:3])
    )
    assert e.changed.any()
    assert_allclose(
        e.plot().images[0].get_array(), colour[0].reshape(8, 8, 3) * 255 / 16, atol=0.5
    )


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((8, 9), "72 pixels, but X has 64"),
        (64, r"\(height, width\)"),
        ((8, -8), "positive integer"),
    ],
)
def test_bad_shapes_are_refused(shape, message):
    with pytest.raises(ValueError, match=message):
        quick_classifier(image_shape=shape).fit(X, Y)


@pytest.mark.slow
def test_text_and_a_generator_of_tables_are_refused():
    with pytest.raises(ValueError, match="'plan' is categorical"):
        quick_imputer(image_shape=(1, 5)).fit(customers()[0])
    with pytest.raises(ValueError, match="generator has image_shape=None"):
        quick_explainer(
            quick_classifier(), FrozenEstimator(quick_imputer().fit(X)), **SHAPE
        ).fit(X, Y)
