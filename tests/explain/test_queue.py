import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ..helpers import customers, quick_classifier, quick_explainer

X, Y = customers(200)


def test_a_regressors_queue(sparse, tmp_path):
    rows = X.set_axis(pd.Index([f"id{i}" for i in range(200)], name="customer"))
    e = sparse.explain(rows, top=8)
    queue = e.to_frame(per="row")
    assert queue.index.equals(e.original.index)
    assert queue.index.name == "customer"
    assert_array_equal(queue["prediction"], e.prediction_before)
    assert_array_equal(queue["uncertainty_after"], e.uncertainty_after.total)
    ends = sparse.estimator_.predict_interval(e.original).clip(
        min=0
    )  # It is an amount.
    assert_allclose(queue[["interval_low", "interval_high"]], ends, 1e-12)
    for reason, changed in zip(queue["reason"], e.changed, strict=True):
        assert all(f"{name} = " in reason for name in X.columns[changed])
    queue.to_parquet(tmp_path / "queue.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "queue.parquet"), queue)
    assert list(e[:0].to_frame(per="row")) == list(queue)
    assert len(e.to_frame(per="row", shares=False)) == 8
    with pytest.raises(ValueError, match="per must be"):
        e.to_frame(per="column")


def test_a_classifiers_queue():
    numbers, y = X.select_dtypes("number").to_numpy(), np.where(Y > 5, "high", "low")
    explainer = quick_explainer(quick_classifier(n_steps=300)).fit(numbers, y)
    e = explainer.explain(numbers, top=5, both_sides=True)
    queue = e.to_frame(per="row")
    order = np.argsort(-explainer.predict_uncertainty(numbers).total)
    assert_array_equal(queue.index, order[:5])
    assert_array_equal(queue["probability"], e.proba_before[:, 1])
    assert set(queue["probability_of"]) == {"low"}
    has_both = np.all([side.status == "explained" for side in e.sides], axis=0)
    assert has_both.mean() > 0.5
    says_both = queue["reason"].str.contains("likely to be high.*likely to be low")
    assert_array_equal(says_both, has_both)
    stuck = explainer.set_params(immutable=range(numbers.shape[1])).explain(numbers[:1])
    assert "No plausible change" in stuck.to_frame(per="row")["reason"][0]
