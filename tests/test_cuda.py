"""These run only where there is a GPU."""

import copy
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OneHotEncoder
from skorch.callbacks import Callback

from skclue.pipeline import make_pipeline

from .helpers import (
    INFERENCE_METHODS,
    customers,
    quick_classifier,
    quick_dense,
    quick_explainer,
    quick_imputer,
    quick_regressor,
    quick_sensitivity,
    quick_truth,
    quick_ufido,
    quick_vaeac,
)

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class WatchGradients(Callback):
    def on_grad_computed(self, net, named_parameters, batch, **kwargs):
        assert all(weights.grad.is_cuda for _, weights in named_parameters)
        assert all(tensor.is_cuda for tensor in batch)


class ForbidWaiting(Callback):
    """Makes any wait for the GPU an error, from step 5 to step 95 of an epoch."""

    def on_batch_end(self, net, **kwargs):
        step = len(net.history[-1, "batches"])
        torch.cuda.set_sync_debug_mode("error" if 5 <= step < 95 else "default")


def incomplete_customers(n_rows=300, seed=0):
    X, y = customers(n_rows, seed)
    X.loc[::7, "income"] = np.nan
    X.loc[::3, "plan"] = None
    return X, y


@pytest.mark.parametrize("inference", INFERENCE_METHODS)
@pytest.mark.parametrize("make", [quick_regressor, quick_classifier])
def test_networks_learn_on_the_gpu(make, inference):
    X, y = incomplete_customers()
    model = make(
        inference=inference, n_steps=300, device="cuda", callbacks=[WatchGradients()]
    )
    loss = model.fit(X, y > y.median()).diagnostics_["loss"]
    assert np.all(loss[-1] < (1.3 if make is quick_regressor else 0.6))


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("inference", INFERENCE_METHODS)
def test_steps_do_not_wait_for_the_gpu(inference):
    model = quick_regressor(
        inference=inference, n_steps=500, device="cuda", callbacks=[ForbidWaiting()]
    )
    try:
        assert len(model.fit(*customers(300)).diagnostics_["loss"]) == 5
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_same_seed_gives_the_same_result_and_spares_the_global_generator():
    X, y = incomplete_customers()
    state = torch.cuda.get_rng_state()
    first, second = (quick_dense(device="cuda").fit(X, y) for _ in range(2))
    assert_array_equal(first.transform(X), second.transform(X))
    assert torch.equal(state, torch.cuda.get_rng_state())


@pytest.mark.parametrize(
    "make", [quick_explainer, quick_dense, quick_ufido, quick_sensitivity]
)
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_both_devices_explain_alike(in_pipeline, make):
    X, y = incomplete_customers()
    model = quick_regressor(n_steps=300)
    if in_pipeline:
        encoder = make_column_transformer(
            (OneHotEncoder(), ["plan", "owner"]), remainder="passthrough"
        )
        model = make_pipeline(encoder, model)
    on_gpu = make(model, device="cuda").fit(X, y)
    on_cpu = copy.deepcopy(on_gpu).set_params(device="cpu")
    (on_cpu.estimator_[-1] if in_pipeline else on_cpu.estimator_).device = "cpu"
    expected, result = on_cpu.explain(X), on_gpu.explain(X, keep_paths=True)
    assert expected.changed.any()
    assert_allclose(result.delta, expected.delta, atol=1e-6)
    assert_allclose(
        result.uncertainty_after.total, expected.uncertainty_after.total, 1e-6
    )


@pytest.mark.parametrize("make", [quick_imputer, quick_vaeac])
def test_both_devices_predict_and_impute_alike(make):
    X, y = incomplete_customers()
    model = quick_regressor(device="cuda").fit(X, y)
    imputer = make(device="cuda").fit(X)
    interval, likelihood = model.predict_interval(X), model.log_likelihood(X, y)
    filled = imputer.transform(X)
    assert_allclose(model.set_params(device="cpu").predict_interval(X), interval)
    assert_allclose(model.log_likelihood(X, y), likelihood)
    pd.testing.assert_frame_equal(imputer.set_params(device="cpu").transform(X), filled)


def test_both_devices_hold_the_same_ground_truth():
    X, y = incomplete_customers()
    truth = quick_truth(device="cuda").fit(X, y)
    rows, _ = truth.sample(50, random_state=0)
    noise, density = truth.predict_uncertainty(rows).total, truth.score_samples(rows)
    assert_allclose(
        truth.set_params(device="cpu").predict_uncertainty(rows).total, noise
    )
    assert_allclose(truth.score_samples(rows), density)


def test_a_model_from_the_gpu_works_where_there_is_none(tmp_path):
    X, y = incomplete_customers()
    explainer = quick_dense(device="cuda").fit(X, y)
    (tmp_path / "in").write_bytes(pickle.dumps((explainer, X)))
    program = (
        "import pickle, sys, numpy, torch; assert not torch.cuda.is_available();"
        "explainer, X = pickle.load(open(sys.argv[1], 'rb'));"
        "numpy.save(sys.argv[2], explainer.transform(X))"
    )
    subprocess.run(
        [sys.executable, "-c", program, tmp_path / "in", tmp_path / "out.npy"],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        check=True,
    )
    assert_allclose(np.load(tmp_path / "out.npy"), explainer.transform(X), atol=1e-6)
