"""Workers, clusters and threads all give what one process does."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import joblib
import numpy as np
import pytest
import torch
from distributed import Client, LocalCluster
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import FunctionTransformer

from skclue import CLUEExplainer
from skclue.pipeline import make_pipeline

from .helpers import (
    customers,
    new_customers,
    quick_classifier,
    quick_dense,
    quick_explainer,
    quick_sensitivity,
    quick_ufido,
    with_params,
)
from .inspection.calls import call_all

pytestmark = pytest.mark.slow

X, Y = customers(400)
NEW = new_customers()


def behind(explainer, function, **arguments):
    """Put a step before the network, to see or to upset the process that runs it."""
    step = FunctionTransformer(function, kw_args={"parent": os.getpid(), **arguments})
    spied = with_params(explainer)
    spied.estimator_ = make_pipeline(step, explainer.estimator_)
    return spied


@pytest.mark.parametrize(
    "make", [quick_explainer, quick_dense, quick_ufido, quick_sensitivity]
)
def test_n_jobs_does_not_change_the_result(make):
    explainer = make(quick_classifier()).fit(X, Y > 6)
    one, two = (
        explainer.set_params(n_jobs=n).explain(NEW, target_class=True, keep_paths=True)
        for n in (None, 2)
    )
    assert one.changed.any()
    assert_allclose(two.delta, one.delta, atol=1e-9)
    assert_allclose(*(np.concatenate([p.loss for p in e.paths]) for e in (one, two)))


def record_threads(table, parent, folder):
    if os.getpid() != parent:
        Path(folder, str(os.getpid())).write_text(str(torch.get_num_threads()))
    return table


def test_workers_share_the_cores(sparse, tmp_path, monkeypatch):
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    behind(sparse, record_threads, folder=tmp_path).set_params(n_jobs=2).explain(
        NEW[:4]
    )
    assert {int(f.read_text()) for f in tmp_path.iterdir()} == {
        max(1, joblib.cpu_count() // 2)
    }


def test_threads_can_share_a_fitted_estimator(sparse):
    calls = [
        sparse.transform,
        with_params(sparse, method="dense").transform,
        sparse.estimator_.predict,
        sparse.generator_.score_samples,
    ] * 3
    tables = [NEW[k : k + 9] for k in range(len(calls))]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda call, table: call(table), calls, tables))
    for call, table, result in zip(calls, tables, results, strict=True):
        assert_allclose(result, call(table), atol=1e-9)


@pytest.fixture(scope="module")
def client():
    # Even without a dashboard, the scheduler takes port 8787 unless it is told another.
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    # The memory manager drops spare copies of scattered rows, which a death then loses.
    with dask.config.set({"distributed.scheduler.active-memory-manager.start": False}):
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, **addresses)
    with cluster, Client(cluster) as client:
        yield client


def die_once(table, parent, marker):
    """End the first worker that gets here."""
    if os.getpid() != parent:
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return table
        time.sleep(0.2)
        os._exit(1)
    return table


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize("worker_dies", [False, True])
def test_on_a_cluster(sparse, tmp_path, worker_dies):
    marker = tmp_path / "died"
    explainer = behind(sparse, die_once, marker=marker) if worker_dies else sparse
    expected = explainer.explain(NEW)
    with joblib.parallel_config(backend="dask"):
        found = explainer.explain(NEW)
    assert marker.exists() == worker_dies
    assert_allclose(found.delta, expected.delta, atol=1e-9)
    assert_array_equal(found.status, expected.status)


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize("backend", ["loky", "dask"])
def test_inspection_follows_n_jobs(sparse, tmp_path, backend):
    explainer = behind(sparse, record_threads, folder=tmp_path)
    expected = call_all(explainer, NEW, Y[: len(NEW)])
    assert not any(tmp_path.iterdir())
    with joblib.parallel_config(backend=backend):
        found = call_all(explainer.set_params(n_jobs=2), NEW, Y[: len(NEW)])
    assert any(tmp_path.iterdir())
    assert_allclose(found, expected, atol=1e-6)


@pytest.mark.usefixtures("client")
def test_another_model_on_a_cluster():
    model = LGBMClassifier(n_estimators=20, n_jobs=1, verbose=-1)
    explainer = quick_explainer(model).fit(X.drop(columns="plan"), Y > 6)
    rows = NEW.drop(columns="plan")
    expected = explainer.transform(rows)
    with joblib.parallel_config(backend="dask"):
        found = explainer.transform(rows)
    assert expected.any()
    assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("worker_dies", [False, True])
def test_grid_search_on_a_cluster(client, sparse, tmp_path, worker_dies):
    marker = tmp_path / "died"
    model = (
        behind(sparse, die_once, marker=marker) if worker_dies else sparse
    ).estimator_
    explainer = CLUEExplainer(
        FrozenEstimator(model),
        FrozenEstimator(sparse.generator_),
        confirm=False,
        random_state=0,
    )
    search = GridSearchCV(explainer, {"lambda_0": [0.3, 3]}, cv=2, error_score="raise")
    rows = X[:30]
    expected = search.fit(rows).cv_results_["mean_test_score"]
    client.wait_for_workers(2)
    with joblib.parallel_config(backend="dask", scatter=[rows]):
        found = search.fit(rows).cv_results_["mean_test_score"]
    assert marker.exists() == worker_dies
    assert_allclose(found, expected)


def test_a_progress_bar_under_any_backend(sparse, terminal, capsys):
    with joblib.parallel_config(backend="multiprocessing"):
        found = with_params(sparse, n_jobs=2, verbose=True).transform(NEW[:4])
    assert_allclose(found, sparse.transform(NEW[:4]), atol=1e-9)
    assert "4/4" in capsys.readouterr().err
