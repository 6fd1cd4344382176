import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.linear_model import Ridge

from skclue import GroundTruth
from skclue.datasets import make_uncertain_classification, make_uncertain_regression
from skclue.metrics import ground_truth_report

from ..helpers import customers, quick_sensitivity, quick_truth

pytestmark = pytest.mark.slow

X, Y, EXACT = make_uncertain_regression(2000, mixed=True, random_state=0)


@pytest.fixture(scope="module")
def truth():
    return GroundTruth(random_state=0).fit(X[:1000], Y[:1000])


def test_it_recovers_a_planted_noise_level(truth):
    found, exact = (t.predict_uncertainty(X[1000:]) for t in (truth, EXACT))
    assert np.corrcoef(found.total, exact.total)[0, 1] >= 0.9
    assert found.total.mean() == pytest.approx(exact.total.mean(), rel=0.3)
    assert_array_equal(found.aleatoric, found.total)
    assert not found.epistemic.any()


def test_its_density_is_that_of_the_inputs_alone(truth):
    found, exact = (t.score_samples(X[1000:1300]) for t in (truth, EXACT))
    assert abs(np.mean(found - exact)) < 0.5
    assert np.corrcoef(found, exact)[0, 1] > 0.9


def test_its_samples_are_calibrated_and_as_good_as_real_rows(truth):
    rows, y = truth.sample(3000, random_state=0)
    pd.testing.assert_series_equal(rows.dtypes, X.dtypes)
    scores = (y - truth.predict(rows)) / truth.predict_uncertainty(rows).total
    assert_allclose([scores.mean(), scores.std()], [0, 1], atol=0.06)
    on_artificial, on_real = (
        Ridge().fit(pd.get_dummies(a), b).score(pd.get_dummies(X[1000:]), Y[1000:])
        for a, b in [(rows, y), (X[:1000], Y[:1000])]
    )
    assert on_artificial > on_real - 0.02


def test_classes():
    X, y, exact = make_uncertain_classification(1500, 3, random_state=0)
    truth = quick_truth(n_steps=400, width=32).fit(X, np.array(["no", "yes"])[y])
    assert np.abs(truth.predict_proba(X) - exact.predict_proba(X)).mean() < 0.06
    rows, labels = truth.sample(4000, random_state=0)
    proba, entropy = truth.predict_proba(rows), truth.predict_uncertainty(rows).total
    assert_allclose(entropy, stats.entropy(proba, axis=1))
    assert_array_equal(truth.predict(rows), truth.classes_[proba.argmax(axis=1)])
    log_loss = -np.log(np.where(labels == "yes", proba[:, 1], proba[:, 0])).mean()
    assert log_loss == pytest.approx(entropy.mean(), abs=0.025)


def test_the_task_follows_the_target():
    X, y = customers()
    truth = quick_truth().fit(X, y > 6)
    assert (truth.task_, truth.classes_.tolist()) == ("classification", [False, True])
    with pytest.warns(UserWarning, match="treated as a quantity"):
        truth.fit(X, y.round())
    assert not hasattr(truth, "predict_proba")
    assert not hasattr(truth, "classes_")
    with pytest.raises(ValueError, match="Regression needs numbers"):
        quick_truth(task="regression").fit(X, X["plan"])


@pytest.mark.parametrize(("scale", "shift"), [(1e9, 0), (1e-9, 0), (1, 1e6), (0, 3)])
def test_results_scale_with_the_target(scale, shift):
    X, y = customers()
    plain, moved = (
        quick_truth(task="regression").fit(X, t) for t in (y, scale * y + shift)
    )
    assert_allclose(moved.predict(X), scale * plain.predict(X) + shift, rtol=1e-4)
    assert_allclose(
        moved.predict_uncertainty(X).total,
        scale * plain.predict_uncertainty(X).total,
        rtol=1e-3,
    )
    assert_allclose(
        moved.sample(9, 0)[1], scale * plain.sample(9, 0)[1] + shift, rtol=1e-3
    )


def test_it_judges_explanations_of_incomplete_rows():
    X, y = customers()
    X.loc[::4, "debt"] = np.nan
    explanation = quick_sensitivity().fit(X, y).explain(X)
    assert np.isfinite(ground_truth_report(quick_truth().fit(X, y), explanation)).all()
