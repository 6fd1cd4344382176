"""Targets, settings and failures."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from skorch.callbacks import Callback, EpochTimer

from skclue import BayesianMLPRegressor

from ..helpers import numbers, quick_classifier, quick_regressor

X, Y = numbers()


@pytest.mark.parametrize(
    ("factor", "offset"), [(1e9, 0), (1e-9, 0), (1, 1e9), (1e200, 0)]
)
def test_results_scale_with_the_target(factor, offset):
    base, moved = (
        quick_regressor().fit(X, Y),
        quick_regressor().fit(X, Y * factor + offset),
    )
    mean, std = moved.predict(X, return_std=True)
    assert_allclose((mean - offset) / factor, base.predict(X), atol=1e-3)
    assert_allclose(std / factor, base.predict_uncertainty(X).total, rtol=1e-3)
    assert_allclose(
        moved.log_likelihood(X, Y * factor + offset) + np.log(factor),
        base.log_likelihood(X, Y),
        atol=1e-2,
    )


# The noise level collapses so fast that a chain may overshoot, and be recovered.
@pytest.mark.filterwarnings("ignore:.*became unstable")
@pytest.mark.parametrize("value", [0.0, 0.1, -7e9])
def test_a_constant_target_is_predicted_with_confidence(value):
    model = quick_regressor(n_steps=500).fit(X, np.full(len(X), value))
    mean, std = model.predict(X, return_std=True)
    assert_allclose(mean, value, rtol=1e-8, atol=1e-8)
    assert np.all(std <= 1e-8 * max(abs(value), 1))


@pytest.mark.parametrize(
    "labels", [["no", "yes"], [False, True], [-5, 70], [0.5, 1.5]], ids=str
)
@pytest.mark.parametrize(
    "wrap", [list, np.array, pd.Series, pd.Categorical, pl.Series, pd.array]
)
def test_labels_come_back_as_given(labels, wrap):
    y = np.array(labels)[(X[:, 1] > 0.8).astype(int)]
    model = quick_classifier().fit(X, wrap(y.tolist()))
    assert model.classes_.tolist() == labels
    assert np.mean(model.predict(X) == y) > 0.85


def test_text_labels_work_with_roc_auc():
    y = np.where(X[:, 1] > 0.8, "high", "low")
    assert (
        cross_val_score(quick_classifier(), X, y, scoring="roc_auc", cv=3).min() > 0.9
    )


def test_many_classes_and_a_class_with_one_row():
    y = np.r_[999, np.arange(len(X) - 1) % 30]
    proba = quick_classifier().fit(X, y).predict_proba(X)
    assert proba.shape == (len(X), 31)
    assert_allclose(proba.sum(axis=1), 1)


@pytest.mark.slow
@pytest.mark.parametrize("n_columns", [5, 50])
def test_twenty_rows_give_a_sane_default_fit(n_columns):
    table = np.random.default_rng(0).normal(size=(20, n_columns))
    model = BayesianMLPRegressor(random_state=0).fit(table, table[:, 0])
    assert model.score(table, table[:, 0]) > 0.5
    assert model.predict_uncertainty(np.full((1, n_columns), np.nan)).total < 5


@pytest.mark.parametrize(
    ("make", "y", "message"),
    [
        (quick_regressor, [1.0, np.nan, 2.0], "missing.*position 1"),
        (quick_classifier, ["a", np.nan, "b"], "missing.*position 1"),
        (quick_classifier, pd.array([True, False, None]), "missing.*position 2"),
        (quick_regressor, ["a", "b", "c"], "needs numbers.*'a'"),
        (quick_classifier, ["a", "a", "a"], "only one class, 'a'"),
        (quick_classifier, [0.1, 0.2, 0.3], "continuous.*0.1"),
        (quick_classifier, ["a", 1, 2], "Unknown label type"),
        (quick_regressor, pd.date_range("2020", periods=3), "datetime"),
        (quick_regressor, [1, 2], "3 rows, but y has 2"),
    ],
)
def test_bad_targets_are_refused(make, y, message):
    with pytest.raises(ValueError, match=message):
        make().fit(X[:3], y)


def test_log_likelihood_refuses_an_unknown_class():
    model = quick_classifier().fit(X[:4], list("abab"))
    with pytest.raises(ValueError, match=r"unseen in training: 'c'.*'a', 'b'"):
        model.log_likelihood(X[:2], ["a", "c"])


@pytest.mark.parametrize(("n_chains", "n_samples"), [(1, 1), (4, 10), (4, 2)])
@pytest.mark.parametrize("hidden", [(), 8, [8, 4, 4]])
def test_any_shape_gives_the_samples_asked_for(n_chains, n_samples, hidden):
    model = quick_regressor(
        hidden_layer_sizes=hidden, n_chains=n_chains, n_posterior_samples=n_samples
    )
    assert model.fit(X, Y).predict_samples(X).shape == (n_samples, len(X))


def test_a_model_too_large_for_memory_is_refused_before_training():
    with pytest.raises(MemoryError, match=r"need [\d,.]+ GB"):
        quick_regressor(hidden_layer_sizes=(10**6, 10**6)).fit(X, Y)


class Interrupt(Callback):
    def on_epoch_end(self, net, **kwargs):
        raise KeyboardInterrupt


def test_ctrl_c_propagates_and_leaves_the_estimator_as_it_was():
    model = quick_regressor(n_steps=200, callbacks=[Interrupt()])
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    with pytest.raises(NotFittedError):
        model.predict(X)

    before = model.set_params(callbacks=None).fit(X, Y).predict(X)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(callbacks=[Interrupt()]).fit(X[:, :2], 100 * Y)
    assert_array_equal(model.predict(X), before)


def test_callbacks_see_skorch_history_and_are_not_changed():
    epochs = []

    class Record(Callback):
        def on_epoch_end(self, net, **kwargs):
            self.was_used = True
            epochs.append(net.history[-1])

    record = Record()
    quick_regressor(n_steps=250, callbacks=[("timer", EpochTimer()), record]).fit(X, Y)
    assert [epoch["train_batch_count"] for epoch in epochs] == [100, 100, 50]
    assert {"dur", "train_loss"} <= set(epochs[0])
    assert not hasattr(record, "was_used")


@pytest.mark.slow
@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_an_easy_table_stops_early_with_all_its_samples():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(600, 2))
    model = quick_regressor(n_steps="auto").fit(table, rng.normal(table[:, 0]))
    assert model.n_steps_ < 3000
    assert model.predict_samples(table[:1]).shape == (12, 1)
