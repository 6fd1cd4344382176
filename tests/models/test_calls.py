"""What a call of a model takes, and what it must not remember."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.overrides import TorchFunctionMode

from skclue import UncertaintyClassifier, UncertaintyRegressor
from skclue._models import Model, Variants
from skclue._table import Schema, as_table

from ..helpers import customers, quick_classifier, quick_regressor
from . import zoo

X, Y = customers(200)
LABELS, FLOATS = Y > 6, X[zoo.NUMBERS].to_numpy(float)
LOGISTIC, FOREST = LogisticRegression(), RandomForestClassifier(10, random_state=0)
WRAPPERS = {
    "linear": UncertaintyClassifier(zoo.prepared(LOGISTIC)),
    "forest": UncertaintyClassifier(zoo.prepared(FOREST), error_costs={0: 1, 1: 3}),
    "threshold": UncertaintyClassifier(
        FixedThresholdClassifier(zoo.prepared(FOREST), threshold=0.3)
    ),
    "refits": UncertaintyClassifier(
        UncertaintyClassifier(zoo.prepared(LOGISTIC), n_refits=2)
    ),
    "regressor": UncertaintyRegressor(zoo.REGRESSORS["forest"][0]),
}


class NoTensors(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        raise AssertionError(f"{func} was called.")


def variants_of(estimator, X=X):
    schema = Schema.infer(table := as_table(X))
    model, values = Model.of(estimator, table), schema.read(table)
    return Variants(model, schema, table, values, torch.device("cpu"))


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_users_model_takes_no_tensor_and_may_skip_its_members(name, monkeypatch):
    rows = variants_of(
        clone(WRAPPERS[name]).fit(X, Y if name == "regressor" else LABELS)
    )
    monkeypatch.delattr(torch, "from_numpy")  # The mode does not see it.
    with NoTensors():
        whole = rows.model.predict(X, "total")
        quick = rows.predict_variants(rows.values, np.arange(200), split=False)
    assert_array_equal(quick.output, whole.output)
    assert_array_equal(quick.prediction, whole.prediction)
    assert_array_equal(quick.uncertainty.total, whole.uncertainty.total)
    assert np.isnan(quick.uncertainty.epistemic).all() != (name == "regressor")
    assert bool(whole.per_member.size) != (name == "linear")


@pytest.mark.parametrize("has_gaps", [False, True])
def test_a_forests_leaves_give_its_own_answers_to_the_last_bit(has_gaps):
    rows = np.where(has_gaps & (X[["age"]] % 5 == 0), np.nan, FLOATS)
    forest = clone(FOREST).set_params(max_depth=4).fit(rows, X["plan"])
    found = Model.of(forest, as_table(rows)).predict(rows)
    assert_array_equal(found.output, forest.predict_proba(rows))
    assert_array_equal(found.prediction, forest.predict(rows))
    with pytest.raises(ValueError, match="infinity"):
        Model.of(forest, as_table(rows)).predict(rows + np.inf)


def test_a_subclass_keeps_its_own_predictions():
    class Contrary(RandomForestClassifier):
        def predict(self, X):
            return ~super().predict(X)

    forest = Contrary(5).fit(FLOATS, LABELS)
    found = Model.of(forest, as_table(FLOATS)).predict(FLOATS)
    assert_array_equal(found.prediction, forest.predict(FLOATS))


@pytest.mark.parametrize("last", [Ridge(), quick_regressor(n_steps=100)])
def test_rows_are_safe_from_a_step_that_works_in_place(last):
    rows, answers = FLOATS.copy(), []
    for copies in (True, False):
        model = make_pipeline(StandardScaler(copy=copies), clone(last))
        if isinstance(last, Ridge):
            model = UncertaintyRegressor(model, n_refits=2, random_state=0)
        variants = variants_of(model.fit(rows.copy(), Y), rows)
        found = variants.predict_variants(variants.values, np.arange(200))
        ends = variants.model.intervals(rows, 0.9)
        answers.append([found.to_state(), variants.model.predict(rows).output, ends])
    assert_equal(*answers)
    assert_array_equal(rows, FLOATS)


@pytest.mark.parametrize(
    "model",
    [
        FOREST,
        make_pipeline(StandardScaler(), FOREST),
        GridSearchCV(make_pipeline(StandardScaler(), LOGISTIC), {}, cv=2),
    ],
)
def test_a_frozen_model_that_is_refitted_is_read_afresh(model):
    model = clone(model).fit(FLOATS, LABELS)
    wrapper = UncertaintyClassifier(FrozenEstimator(model)).fit(FLOATS)
    wrapper.predict_uncertainty(FLOATS)
    if hasattr(model, "steps"):
        model.steps[-1] = "last", clone(LOGISTIC)
    model.fit(FLOATS[::2], X["owner"][::2])
    fresh = UncertaintyClassifier(FrozenEstimator(model)).fit(FLOATS)
    assert_equal(*(vars(w.predict_uncertainty(FLOATS)) for w in (wrapper, fresh)))


@pytest.mark.parametrize("prepare", [lambda network: network, zoo.prepared])
def test_a_network_screens_with_some_samples_and_answers_with_all(prepare):
    rows = variants_of(prepare(quick_classifier()).fit(X, LABELS))
    asked = rows.values, np.arange(200)
    exact = rows.model.predict(X, "total")
    found = rows.predict_variants(*asked, per_member="total")
    assert_equal(found.to_state(), exact.to_state())
    few = rows.predict_variants(*asked, range(4), per_member="total")
    assert few.per_member.shape == (200, 4)
    every = rows.predict_variants(*asked, range(rows.n_samples))
    assert_allclose(every.output, exact.output, atol=1e-5)
