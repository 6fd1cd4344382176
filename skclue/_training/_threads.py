"""Keep small work on one thread, and let a forked child start threads of its own."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

from ._precision import full_precision

# The weights in a network's largest layer. Below this a second thread gains little, and
# threads that spin while they wait for each other slow all other processes.
_MIN_WEIGHTS_FOR_THREADS = 2**17
_OMP_PAUSE_HARD = 2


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
    with nullcontext() if is_free else _LIMIT.held(), full_precision():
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
