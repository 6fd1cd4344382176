"""An explainer's intervals, and that an explained row's is narrower."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler

from skclue import CLUEExplainer, SensitivityExplainer, UncertaintyRegressor
from skclue._search import _selection
from skclue.explain import details_of
from skclue.pipeline import make_pipeline

from ..helpers import (
    new_customers,
    quick_dense,
    quick_explainer,
    quick_regressor,
    quick_sensitivity,
    quick_ufido,
    with_params,
)
from ..inspection.formulas import Regressor, normals

X = normals(400)
Y = X.b + np.exp(X.a / 2) * normals(400, seed=1).a


class TwoFaced(Regressor):
    """Lowering ``a`` lowers its noise most, but widens its interval."""

    def __init__(self, step=None):
        self.step = step
        super().__init__(noise=self.spread, doubt=self.trifle)

    def spread(self, X):
        return np.exp(0.6 * X.a + 0.4 * X.b)

    def trifle(self, X):
        return np.full(len(X), 0.01)

    def predict_interval(self, X, confidence_level=0.9):
        reach = np.exp(0.2 * X.b - 0.5 * X.a).to_numpy()
        if self.step:
            reach = np.full(len(X), self.step)
        return np.column_stack([-reach, reach])


def frozen(model):
    return FrozenEstimator(model.fit(X))


def widths(explainer, e):
    sides = e.original, e.counterfactuals
    return [np.ptp(explainer.predict_interval(rows), axis=1) for rows in sides]


@pytest.mark.slow
@pytest.mark.parametrize("level", [0.5, 0.9])
def test_the_interval_is_that_of_the_model(level, sparse):
    rows = new_customers()
    assert_array_equal(
        sparse.predict_interval(rows, level),
        sparse.estimator_.predict_interval(rows, level),
    )
    explainer = CLUEExplainer(Ridge(), random_state=0).fit(X, Y)
    wrapper = UncertaintyRegressor(Ridge(), random_state=0).fit(X, Y)
    assert_array_equal(
        explainer.predict_interval(X, confidence_level=level),
        wrapper.predict_interval(X, confidence_level=level),
    )
    with pytest.raises(ValueError, match="confidence_level"):
        explainer.predict_interval(X, 90)


def test_it_goes_through_a_pipeline():
    steps = make_pipeline(StandardScaler(), CLUEExplainer(Ridge())).fit(X, Y)
    expected = steps[-1].predict_interval(steps[0].transform(X), 0.8)
    assert_array_equal(steps.predict_interval(X, 0.8), expected)


def test_a_classifier_has_none():
    by_target = SensitivityExplainer(lambda t: 1 / (1 + np.exp(-t.a)))
    with pytest.raises(NotFittedError):
        by_target.predict_interval(X)
    for explainer in (
        CLUEExplainer(LogisticRegression()),
        CLUEExplainer(task="classification"),
        by_target.fit(X[:60], X.a[:60] > 0),
    ):
        assert not hasattr(explainer, "predict_interval")
        assert not hasattr(make_pipeline(explainer), "predict_interval")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["total", "aleatoric"])
@pytest.mark.parametrize(
    "make", [quick_explainer, quick_dense, quick_sensitivity, quick_ufido]
)
def test_explained_means_narrower(make, kind):
    explainer = make(frozen(TwoFaced()), uncertainty=kind).fit(X)
    rows = X.nlargest(60, "b")
    results = [explainer.explain(rows)]
    if hasattr(explainer, "explain_diverse"):
        results += explainer.explain_diverse(rows, 2)
    assert results[0].changed.any()
    for e in results:
        before, after = widths(explainer, e)
        assert np.all((after < 0.99 * before)[e.status == "explained"])
        assert_allclose(np.ptp(details_of(e).after.intervals, axis=1), after)
    assert_array_equal(explainer.transform(rows), results[0].delta)


@pytest.mark.slow
def test_the_search_turns_to_another_change(monkeypatch):
    explainer = CLUEExplainer(frozen(TwoFaced()), random_state=0).fit(X)
    rows = X.query("a > 0.5 and b > 0.5")
    e = explainer.explain(rows, keep_paths=True)
    assert np.mean(e.status == "explained") > 0.9
    assert_allclose([p.uncertainty[-1] for p in e.paths], e.uncertainty_after.total)
    monkeypatch.setattr(_selection, "_N_RETRIES", 0)
    assert np.mean(explainer.explain(rows).status == "explained") < 0.3


@pytest.mark.parametrize(("step", "can_stay"), [(1.0, True), (1.5, False)])
def test_only_an_interval_of_whole_numbers_may_stay_as_wide(step, can_stay):
    explainer = CLUEExplainer(frozen(TwoFaced(step)), random_state=0).fit(X)
    assert np.all((explainer.explain(X, top=9).status == "explained") == can_stay)


@pytest.mark.slow
@pytest.mark.parametrize("likelihood", ["gaussian", "amount", "count"])
def test_a_networks_intervals_come_with_its_predictions(likelihood):
    network = quick_regressor(likelihood=likelihood)
    explainer = quick_explainer(network).fit(X, np.exp(Y.clip(-2, 4)).round())
    rows = X[:40].mask(normals(40, seed=2) > 1)
    for kind in ("total", "aleatoric"):
        e = with_params(explainer, uncertainty=kind, min_drop=0.01).explain(rows)
        assert e.changed.any()
        details = details_of(e)
        for side, table in (details.before, rows), (details.after, e.counterfactuals):
            assert_allclose(side.intervals, explainer.predict_interval(table).clip(0))
