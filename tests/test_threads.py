import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits
from torch.overrides import TorchFunctionMode

from skclue._training import threads_for

from .helpers import customers, quick_explainer, quick_regressor
from .inspection.calls import call_all

X, Y = customers()


def counts():
    blas = {p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"}
    return torch.get_num_threads(), blas


@pytest.fixture(autouse=True)
def two_threads():
    with threadpool_limits(2, "blas"):
        torch.set_num_threads(2)
        yield
        torch.set_num_threads(1)


class Products(TorchFunctionMode):
    """Notes how many threads each matrix product may use."""

    def __init__(self):
        super().__init__()
        self.n_threads = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__.endswith(("mm", "matmul", "linear")):
            self.n_threads.add(torch.get_num_threads())
        return function(*args, **kwargs or {})


def test_small_work_takes_one_thread_and_leaves_the_settings():
    before = counts()
    with Products() as products:
        explainer = quick_explainer().fit(X, Y)
        str(explainer.explain(X[:3]))
        call_all(explainer, X[:20].assign(age=None), Y[:20])
        explainer.generator_.sample(3)
    assert products.n_threads == {1}
    assert counts() == before


def test_a_large_network_keeps_the_callers_threads():
    model = quick_regressor(hidden_layer_sizes=(400, 400), n_steps=4, n_chains=1)
    with Products() as products:
        model.set_params(n_posterior_samples=1).fit(X, Y).predict(X)
    assert products.n_threads == {2}


def test_settings_return_after_an_error_and_after_overlapping_calls():
    before, barrier = counts(), threading.Barrier(3)

    def work(_):
        with threads_for():
            barrier.wait()
            inside = torch.get_num_threads()
            barrier.wait()
        barrier.wait()
        return inside, counts()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, range(3))) == [(1, before)] * 3
    with threads_for():
        assert counts() == (1, {1})
    with pytest.raises(KeyError), threads_for(), threads_for():
        raise KeyError
    assert counts() == before


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_predict():
    program = """
import multiprocessing, torch
from sklearn.ensemble import HistGradientBoostingClassifier
from tests.helpers import numbers, quick_explainer, quick_regressor
torch.set_num_threads(2)
X, y = numbers(2000)
large = quick_regressor(hidden_layer_sizes=(400, 400), n_steps=4, n_posterior_samples=4)
models = [
    quick_regressor().fit(X, y),
    large.fit(X, y),
    quick_explainer(HistGradientBoostingClassifier(max_iter=5)).fit(X, y > 6),
]
def predict(k):
    total = models[k].predict_uncertainty(X).total
    return total.sum().round(3), torch.get_num_threads()
expected = [predict(k) for k in range(3)]
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map_async(predict, range(3)).get(60) == expected)
"""
    output = subprocess.check_output(
        [sys.executable, "-c", program],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"OMP_NUM_THREADS": "2"},
    )
    assert output.strip() == b"True"


@pytest.mark.slow
def test_importing_registers_nothing_for_a_fork():
    program = """
import os, sys
def register(**hooks):
    assert "skclue" not in sys._getframe(1).f_globals["__name__"]
os.register_at_fork = register
import skclue
"""
    subprocess.run([sys.executable, "-c", program], check=True)
