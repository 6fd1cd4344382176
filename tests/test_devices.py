"""What can be shown of a GPU without one."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.utils._python_dispatch import TorchDispatchMode

from skclue._training import _devices, chunk_rows

from .helpers import (
    customers,
    new_customers,
    numbers,
    quick_dense,
    quick_explainer,
    quick_regressor,
    quick_ufido,
)
from .models.zoo import shifted_log

X, Y = numbers()
without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")


def refuse(*_):
    pytest.fail("CUDA was asked")


@without_gpu
@pytest.mark.parametrize(
    "wrap",
    [
        lambda network: network,
        lambda network: make_pipeline(StandardScaler(), network),
        lambda network: FrozenEstimator(network.fit(X, Y)),
        shifted_log,
    ],
)
@pytest.mark.filterwarnings("ignore:.*few rows will be explained")
def test_every_part_follows_a_new_device(wrap, monkeypatch):
    network = quick_regressor(device="cuda")
    with monkeypatch.context() as patch:  # The CPU stands in for a GPU.
        for module in ("_base", "bnn._base", "generative._base", "explain._base"):
            cpu = torch.device("cpu")
            patch.setattr(f"skclue.{module}.resolve_device", lambda *_, d=cpu, **__: d)
        explainer = quick_explainer(wrap(network), device="cuda").fit(X, Y)
        expected = explainer.transform(X[:3])
    with pytest.warns(UserWarning, match="Running on the CPU"):
        explainer.generator_.encode(X)

    monkeypatch.setattr(torch.cuda, "is_available", refuse)
    moved = pickle.loads(pickle.dumps(explainer.set_params(device="cpu")))
    assert moved.generator_.device == "cpu"
    assert (moved.transform(X[:3]) == expected).all()
    assert moved.estimator_.predict(X).shape == Y.shape
    assert network.device == "cuda"


def test_a_frozen_model_runs_on_the_explainers_device(monkeypatch):
    network = quick_regressor().fit(X, Y)
    monkeypatch.setattr(_devices, "_gpu_problem", refuse)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    explainer = quick_explainer(FrozenEstimator(network), device="cpu").fit(X)
    assert explainer.explain(X[:3]).changed.shape == (3, 3)
    assert network.device == "auto"


@without_gpu
def test_a_card_that_cannot_run_the_build_gives_way_to_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.warns(UserWarning, match="cannot use the GPU.*Running on the CPU"):
        assert _devices.resolve_device("auto").type == "cpu"
    with pytest.raises(ValueError, match="cannot use the GPU"):
        quick_regressor(device="cuda").fit(X, Y)


@pytest.mark.parametrize(("free", "n_rows"), [(80e9, 2**16), (1e9, 2**11), (0, 1)])
def test_chunks_fit_the_free_memory(monkeypatch, free, n_rows):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free, 80e9))
    for name in ("memory_reserved", "memory_allocated"):
        monkeypatch.setattr(torch.cuda, name, lambda _: 0)
    assert chunk_rows(1024, torch.device("cuda")) == n_rows


class Reads(TorchDispatchMode):
    """Counts what would make the host wait for a GPU, other than `Tensor.cpu`."""

    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.overloadpacket.__name__
        by_mask = name.startswith("index") and any(
            getattr(index, "dtype", None) == torch.bool
            for index in (args[1] if isinstance(args[1], list | tuple) else ())
        )
        waits = ("_local_scalar_dense", "nonzero", "masked_select", "equal", "_unique")
        self.count += by_mask or name.startswith(waits)
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("rows", [customers(100, seed=1)[0], new_customers(100)])
def test_the_sparse_search_seldom_reads_from_the_device(sparse, monkeypatch, rows):
    """An attempt reads about 50 times, and some of the rows with gaps need two."""
    sparse.explain(rows[:1])
    reads = Reads()
    for name in ("cpu", "tolist"):

        def counted(tensor, method=getattr(torch.Tensor, name)):  # noqa: B008
            reads.count += 1
            return method(tensor)

        monkeypatch.setattr(torch.Tensor, name, counted)
    with reads:
        sparse.explain(rows)
    assert 0 < reads.count <= (120 if rows.isna().any(axis=None) else 70)


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["autocast", "high", "medium"])
def test_the_callers_precision_changes_nothing(setting):
    def results():
        explainer = quick_explainer().fit(X, Y)
        densities = explainer.generator_.score_samples(X)
        return np.column_stack([explainer.transform(X), densities])

    class Watch(TorchDispatchMode):
        """A CPU may ignore the setting, where a GPU would not."""

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if function.overloadpacket.__name__.endswith("mm"):
                assert torch.get_float32_matmul_precision() == "highest"
            return function(*args, **kwargs or {})

    expected = results()
    if setting == "autocast":
        with torch.autocast("cpu"):
            assert_array_equal(results(), expected)
            assert torch.is_autocast_enabled("cpu")
        return
    torch.set_float32_matmul_precision(setting)
    try:
        with Watch():
            assert_array_equal(results(), expected)
        assert torch.get_float32_matmul_precision() == setting
    finally:
        torch.set_float32_matmul_precision("highest")


class CudaRules(TorchDispatchMode):
    """Fails at what is not repeatable on a GPU, or is refused by torch 2.4 there."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.overloadpacket.__name__.rstrip("_")
        assert not (name in {"sort", "argsort"} and args[0].dtype == torch.bool)
        if name == "index_add":  # Repeated indices are added in no fixed order.
            assert len(args[2].unique()) == len(args[2])
        return function(*args, **kwargs or {})


@pytest.mark.slow
@pytest.mark.parametrize("make", [quick_explainer, quick_dense, quick_ufido])
def test_gradients_are_repeatable_on_a_gpu(make):
    with CudaRules():
        e = make(n_steps=10).fit(*customers()).explain(new_customers(8))
    assert len(e) == 8


def test_free_memory_is_asked_for_by_index(monkeypatch):
    asked = []
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda d: asked.append(d) or (8, 8))
    for name in ("memory_reserved", "memory_allocated"):
        monkeypatch.setattr(torch.cuda, name, lambda _: 0)
    for name in ("cuda", "cuda:1"):
        _devices.available_memory(torch.device(name))
    assert asked == [None, 1]
