"""Where and how torch works: the device, its memory, the precision and the threads.

A result is the same whatever its batch, or the caller's settings of torch. Small work
stays on one thread, and a forked child can start threads of its own.
"""

import math
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import cache

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor
from torch.nn.functional import pad

if sys.platform != "win32":
    import resource

# A CPU is fastest when a chunk stays in its cache, a GPU when it is kept full.
_CHUNK_ELEMENTS = {"cpu": 2**19, "cuda": 2**26}
# With its gradients, a chunk holds up to some thirty tensors of doubles.
_BYTES_PER_ELEMENT = 256
# Kernels round differently on the last few rows and on very small batches. Once rows
# are padded to whole blocks, only the narrowest products depend on a row's position.
_BLOCK_ROWS = 32
# In standard deviations. Inputs are clipped so that squares and differences stay
# meaningful in single precision.
_MAX_INPUT = 1e4
# The weights in a network's largest layer. Below this a second thread gains little, and
# threads that spin while they wait for each other slow all other processes.
_MIN_WEIGHTS_FOR_THREADS = 2**17
_OMP_PAUSE_HARD = 2


def resolve_device(
    device: str | torch.device, *, fall_back: bool = False
) -> torch.device:
    """Turn the ``device`` parameter into a device that works.

    ``fall_back`` lets a model that was fitted on a GPU run where there is none.
    """
    if device == "auto":
        device, fall_back = "cuda" if torch.cuda.is_available() else "cpu", True
    kind, _, index = str(device).partition(":")
    if kind not in _CHUNK_ELEMENTS or not (index or "0").isdigit():
        raise ValueError(
            f"device must be 'auto', 'cpu', 'cuda' or 'cuda:<index>'; got {device!r}."
        )
    if kind == "cpu" or not (problem := _gpu_problem(str(device), int(index or 0))):
        return torch.device(device)
    if not fall_back:
        raise ValueError(f"{problem} Use device='auto' or device='cpu'.")
    warnings.warn(f"{problem} Running on the CPU.", UserWarning, stacklevel=2)
    return torch.device("cpu")


def _gpu_problem(device: str, index: int) -> str | None:
    n_gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if index >= n_gpus:
        return f"device={device!r}, but PyTorch finds {n_gpus or 'no'} CUDA GPU(s)."
    try:
        _try_kernel(device)
    except (RuntimeError, AssertionError) as error:  # As torch raises them.
        cause = str(error).partition("\n")[0].rstrip(".")
        return f"This build of PyTorch cannot use the GPU {device!r}: {cause}."
    return None


@cache
def _try_kernel(device: str) -> None:
    """Run a kernel: torch calls a GPU available even if it has no kernels for it."""
    torch.ones(1, device=device).add(1).item()


def available_memory(device: torch.device) -> float:
    """Return the free bytes of a GPU, or the total that a process may use on a CPU."""
    if device.type == "cuda":
        idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        # Before version 2.6, it refuses a device that has no index.
        return torch.cuda.mem_get_info(device.index)[0] + idle
    if sys.platform == "win32":
        return math.inf
    cap, _ = resource.getrlimit(resource.RLIMIT_AS)
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return physical if cap == resource.RLIM_INFINITY else min(cap, physical)


def fits_in_memory(n_bytes: int) -> bool:
    """Tell whether the process can get so much more, by reserving it for a moment."""
    try:
        np.empty(n_bytes, np.uint8)
    except MemoryError:
        return False
    return n_bytes <= available_memory(torch.device("cpu"))


def chunk_rows(elements_per_row: int, device: torch.device) -> int:
    """Return how many rows to process at once, given the largest tensor per row."""
    max_elements = _CHUNK_ELEMENTS[device.type]
    if device.type == "cuda":
        # A power of two, so that chunks and their rounding seldom change with the load.
        n_affordable = int(available_memory(device)) // _BYTES_PER_ELEMENT
        max_elements = min(max_elements, 2 ** n_affordable.bit_length() // 2)
    return max(1, max_elements // elements_per_row)


def in_single_precision(function: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """Apply a function of a float32 matrix to rows, and return float64.

    Maps (..., inputs) to (any axes that the function adds, ..., outputs).
    """
    flat = rows.flatten(0, -2).clamp(-_MAX_INPUT, _MAX_INPUT).float()
    outputs = function(pad(flat, (0, 0, 0, -len(flat) % _BLOCK_ROWS)))
    return outputs[..., : len(flat), :].double().unflatten(-2, rows.shape[:-1])


class _FullProducts:
    """Switches TF32 and its like off, for all threads, while anyone holds it."""

    def __init__(self) -> None:
        self.lock, self.n_callers, self.undo = threading.Lock(), 0, ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self.lock:
            if not self.n_callers:
                self._switch_off()
            self.n_callers += 1
        try:
            yield
        finally:
            with self.lock:
                self.n_callers -= 1
                if not self.n_callers:
                    self.undo.close()

    def _switch_off(self) -> None:
        # Since version 2.9 each backend has a setting, and torch refuses to sum up
        # those that differ.
        for backend in (torch.backends.cuda, torch.backends.mkldnn):
            products = getattr(backend, "matmul", None)
            if (own := getattr(products, "fp32_precision", None)) is not None:
                self.undo.callback(setattr, products, "fp32_precision", own)
        with suppress(RuntimeError):
            shared = torch.get_float32_matmul_precision()
            self.undo.callback(torch.set_float32_matmul_precision, shared)
        torch.set_float32_matmul_precision("highest")


_FULL_PRODUCTS = _FullProducts()


@contextmanager
def _full_precision() -> Iterator[None]:
    """Suspend the caller's ``torch.autocast`` and TF32."""
    with ExitStack() as stack:
        stack.enter_context(_FULL_PRODUCTS.held())
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(device, enabled=False))
        yield


class _SingleThreadLimit:
    """Limits torch and BLAS to one thread, and afterwards restores the user's settings.

    The settings are partly shared among Python threads, so only the first caller
    records them. A later one would mistake that caller's limit for the user's choice.
    """

    def __init__(self) -> None:
        self.lock, self.thread_local = threading.Lock(), threading.local()
        self.n_callers, self.original_count = 0, 1

    @contextmanager
    def held(self) -> Iterator[None]:
        with self.lock:
            is_first = not self.n_callers
            self.original_count = (
                torch.get_num_threads() if is_first else self.original_count
            )
            blas = _blas().limit(limits=1) if is_first else None
            _set_torch_threads(1)
            self.n_callers, self.thread_local.is_held = self.n_callers + 1, True
        try:
            yield
        finally:
            with self.lock:
                self.n_callers, self.thread_local.is_held = self.n_callers - 1, False
                _set_torch_threads(self.original_count)
                if blas is not None:
                    blas.restore_original_limits()


_LIMIT = _SingleThreadLimit()


@contextmanager
def threads_for(n_weights: int = 0) -> Iterator[None]:
    """Work in full precision, on one thread unless a layer has many ``n_weights``."""
    with _LIMIT.lock:  # Two guards would wait for each other.
        _guard_forks()
    is_held = getattr(_LIMIT.thread_local, "is_held", False)
    is_free = is_held or n_weights >= _MIN_WEIGHTS_FOR_THREADS
    with nullcontext() if is_free else _LIMIT.held(), _full_precision():
        yield


def _set_torch_threads(count: int) -> None:
    if torch.get_num_threads() != count:
        torch.set_num_threads(count)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _before_fork() -> None:
    """End GNU OpenMP's idle threads, for which a child would wait for ever."""
    _LIMIT.lock.acquire()
    for library in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        if pause := getattr(library.dynlib, "omp_pause_resource_all", None):
            pause(_OMP_PAUSE_HARD)


@cache
def _guard_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=_before_fork,
            after_in_parent=_LIMIT.lock.release,
            after_in_child=_LIMIT.lock.release,
        )
