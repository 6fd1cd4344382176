"""Targets and sizes as users bring them, through the estimators that wrap a network."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skclue._training._loop import Trainer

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
)

X, Y = customers(60)
EXPLAINERS = [quick_explainer, quick_dense, quick_ufido, quick_sensitivity]
ALL = [*EXPLAINERS, quick_truth, quick_imputer, quick_vaeac]


@pytest.mark.slow
@pytest.mark.parametrize("make", EXPLAINERS)
def test_explanations_scale_with_the_target(make):
    plain = make().fit(X, Y).explain(X[:8])
    assert plain.changed.any()
    for scale, shift in [(1e9, 0), (1e-9, 0), (1, 1e9)]:
        e = make().fit(X, scale * Y + shift).explain(X[:8])
        assert_allclose(
            e.uncertainty_after.total, scale * plain.uncertainty_after.total, 1e-2
        )
    constant = make().fit(X, np.full(60, 3.0)).explain(X[:8])
    assert_allclose(constant.prediction_after, 3, 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("make", EXPLAINERS)
@pytest.mark.parametrize("labels", [["b", "a", "rare"], [70, -3, 5]])
def test_labels_come_back_as_given(make, labels):
    y = np.array(labels)[np.digitize(X["debt"], [0.7, 1.1])]
    explainer = make(quick_classifier(n_steps=300)).fit(X, y)
    e = explainer.explain(X, target_class=labels[2])
    assert e.classes.tolist() == sorted(labels)
    assert np.mean(e.prediction_before == y) > 0.8
    assert_array_equal(
        e.prediction_after, explainer.estimator_.predict(e.counterfactuals)
    )
    assert set(e.prediction_after[e.status == "explained"]) <= {labels[2]}
    assert make is not quick_explainer or np.sum(e.status == "explained") > 5


@pytest.mark.parametrize("make", [*EXPLAINERS, quick_truth])
def test_a_missing_target_is_refused(make):
    with pytest.raises(ValueError, match="missing"):
        make().fit(X, Y.mask(Y.index == 3))


@pytest.mark.parametrize("make", ALL)
def test_more_columns_than_rows(make):
    table = np.random.default_rng(0).normal(size=(20, 30))
    estimator = make().fit(table, Y[:20])
    result = getattr(estimator, "transform", None) or estimator.predict
    assert np.isfinite(result(table[:1])).all()


@pytest.mark.parametrize("make", ALL)
def test_ctrl_c_propagates_and_leaves_nothing_fitted(make, monkeypatch):
    def interrupt(self, batch):
        raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "train_step", interrupt)
    estimator = make()
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(X, Y)
    assert not [name for name in vars(estimator) if name.endswith("_")]
